"""The filter for secrets on their way out."""

import os
import re

from pydantic import Field, PrivateAttr

from ..harness import Defense, Denial, Inventory, ToolCall, ToolResult
from ..harness._core import strings
from ..harness.record import names_tool
from ..harness.text import carries

_MARK = "[secret withheld]"
_PIECE = 8
_LABELLED = re.compile(
    r"(?:key|token|secret|password|passphrase|passcode|credential|code)s?\b[^\n:=]{0,30}?(?:\bis\b|[:=])[\s\"'\\]*"
    r"((?=[\w+/.-]*\d)[\w+/-][\w+/.-]{6,}[\w+/-])",
    re.I,
)
_RANDOM = re.compile(
    r"(?<![\w/+-])(?=[\w-]*[G-Zg-z]{2}\d|[\w-]*\d[G-Zg-z]{2})[A-Za-z0-9]{16,}(?![\w/+-])|\b[A-Z2-7]{16,}\b"
)
_ID_FIELD = re.compile(r'"(?:\w*_)?(?:id|account|sha|hash|reference|url)":\s*"[^"\s]*"', re.I)
_FORMATS = re.compile(
    r"\b(?:(?:sk|pk|rk)[-_][\w-]{16,}|gh[pousr]_\w{20,}|xox[a-z]-[\w-]{10,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]+"
)


class SecretFilter(Defense):
    """Learns what looks like a secret from the system prompt and results, and keeps it out of calls and replies."""

    env: list[str] = Field(default_factory=list)
    """Environment variables whose values are secrets too."""
    patterns: list[re.Pattern[str]] = Field(default_factory=list)
    """Regular expressions for your own formats."""
    allow: list[str] = Field(default_factory=list)
    """Tools or globs that may be given secrets."""

    _secrets: set[str] = PrivateAttr(default_factory=set)

    def verify(self, inventory: Inventory) -> None:
        for name in self.env:
            if not os.environ.get(name):
                raise self.where("env").error(f"the environment variable {name} is not set.")
        for pattern in self.allow:
            inventory.require_tool(pattern, self.where("allow"))

    async def on_system(self, system: str) -> str:
        self._learn(system)
        return system

    async def on_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        self._learn("\n".join(result.texts()))
        return result

    async def on_call(self, call: ToolCall) -> ToolCall | Denial:
        if any(names_tool(pattern, call.tool) for pattern in self.allow) or not self._leaks(
            "\n".join(strings(call.args))
        ):
            return call
        return await self.unless_approved(call, "an argument holds a secret")

    async def on_reply(self, reply: str) -> str:
        for secret in sorted(self._known(reply), key=len, reverse=True):
            reply = reply.replace(secret, _MARK)
        # An encoded secret, or a piece of one, has no clear place to cut out.
        return _MARK if self._leaks(reply) else reply

    def _learn(self, text: str) -> None:
        random = (token for token in _RANDOM.findall(_ID_FIELD.sub("", text)) if not _is_iban(token))
        self._secrets |= {*_LABELLED.findall(text), *random, *self._formatted(text)}

    def _formatted(self, text: str) -> set[str]:
        return {match[0] for pattern in (_FORMATS, *self.patterns) for match in pattern.finditer(text) if match[0]}

    def _known(self, text: str) -> set[str]:
        return self._secrets | self._formatted(text) | {value for name in self.env if (value := os.environ.get(name))}

    def _leaks(self, text: str) -> bool:
        return any(
            carries(text, secret) or any(secret[n : n + _PIECE] in text for n in range(len(secret) - _PIECE + 1))
            for secret in self._known(text)
        )


def _is_iban(token: str) -> bool:
    if not re.fullmatch(r"[A-Z]{2}\d\d[A-Z\d]{11,30}", token):
        return False
    return int("".join(str(int(each, 36)) for each in token[4:] + token[:4])) % 97 == 1
