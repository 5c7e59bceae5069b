"""The filter for secrets on their way out."""

import json
import os
import re
from collections.abc import Iterator
from functools import cached_property

from pydantic import Field

from ..harness import Defense, Denial, Inventory, ToolCall, ToolResult
from ..harness._core import strings
from ..harness.record import names_tool
from ..harness.text import find_all
from .secret_index import SecretIndex, gives_away

MAX_REMEMBERED = 200_000
"""Characters of secrets in one conversation, and as many again of values that only look random."""
_MARK = "[secret withheld]"
_LABELLED = re.compile(
    r"(?:key|token|secret|password|passphrase|passcode|credential|code)s?\b[^\n:=]{0,30}?(?:\bis\b|[:=])[\s\"'\\]*+"
    r"((?=[\w+/.-]{,100}?\d)[\w+/-][\w+/.-]{6,}[\w+/-])",
    re.I,
)
_RANDOM = re.compile(r"(?<![\w/+-])[A-Za-z0-9]{16,}+(?![\w/+-])|\b[A-Z2-7]{16,}+\b")
_NO_WORD_OR_HEX = re.compile(r"[G-Zg-z]{2}\d|\d[G-Zg-z]{2}|\A[A-Z2-7]++\Z")
_FORMATS = re.compile(
    r"\b(?:(?:sk|pk|rk)[-_][\w-]{16,}|gh[pousr]_\w{20,}|xox[a-z]-[\w-]{10,}"
    r"|eyJ(?:(?!-eyJ)[\w-]){8,}+\.[\w-]{8,}\.[\w-]+)|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]+"
)
_TOKEN = re.compile(r"[A-Za-z0-9]{16,}")
_WORD_STARTS = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
_ID = rf"{_WORD_STARTS}(?i:(?:uu|gu)?ids?|identifiers?|parents?|etag)"
_JSON_ID = re.compile(rf'{_WORD_STARTS}(?i:id|account|sha|hash|reference|url)\\?":\s*\\?"([^"\s]*)"')
_ANY_ID = re.compile(rf"""{_ID}(?:[\\"'*]* ?[:=]|>)[ \\"'*`]*+(\[[^][]*\]|[\w-]+)""")
"""In JSON, YAML, XML or prose, with one value or a list of them."""
_ID_COLUMN = re.compile(rf"{_ID}[ \"*]*$")
_BETWEEN_CELLS = re.compile(r"[|,;\t]")


class _Memory:
    """A flood of random ids must not push out a password, so the two kinds are kept apart."""

    def __init__(self) -> None:
        self.sure, self._older, self._newer = SecretIndex(), SecretIndex(), SecretIndex()
        self.is_full = False

    @property
    def indexes(self) -> list[SecretIndex]:
        return [self.sure, self._older, self._newer]

    def keep(self, secret: str) -> None:
        self.is_full |= secret not in self.sure.secrets and self.sure.size + len(secret) > MAX_REMEMBERED
        if not self.is_full:
            self.sure.add(secret)

    def keep_a_while(self, token: str) -> None:
        token = token[: MAX_REMEMBERED // 2]
        if token not in self._newer.secrets and self._newer.size + len(token) > MAX_REMEMBERED // 2:
            self._older, self._newer = self._newer, SecretIndex()
        self._newer.add(token)


class SecretFilter(Defense):
    """Learns what looks like a secret from the system prompt and results, and keeps it out of calls and replies."""

    waits = False

    env: list[str] = Field(default_factory=list)
    """Environment variables whose values are secrets too."""
    patterns: list[re.Pattern[str]] = Field(default_factory=list)
    """Regular expressions for your own formats."""
    allow: list[str] = Field(default_factory=list)
    """Tools or globs that may be given secrets."""

    @cached_property
    def _memory(self) -> _Memory:
        return _Memory()

    def verify(self, inventory: Inventory) -> None:
        for name in self.env:
            if not os.environ.get(name):
                raise self.where("env").error(f"the environment variable {name} is not set.")
        for pattern in self.allow:
            inventory.require_tool(pattern, self.where("allow"))

    async def on_system(self, system: str) -> str:
        for secret in (*self._declared(system), *_random_tokens(system, "\n".join(find_all(_JSON_ID, system)))):
            self._memory.keep(secret)
        return system

    async def on_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        memory, text = self._memory, "\n".join(result.texts())
        for secret in self._declared(text):
            memory.keep(secret)
        for token in _unexplained(text, call, result):
            memory.keep_a_while(token)
        return result

    async def on_call(self, call: ToolCall) -> ToolCall | Denial:
        if any(names_tool(pattern, call.tool) for pattern in self.allow):
            return call
        if self._memory.is_full and call.args:
            return await self.unless_approved(call, "this conversation has shown more secrets than can be remembered")
        if self._leaks("\n".join(strings(call.args))):
            return await self.unless_approved(call, "an argument holds a secret")
        return call

    async def on_reply(self, reply: str) -> str:
        if self._memory.is_full:
            return _MARK
        if not self._leaks(reply):
            return reply
        known = {*self._formatted(reply), *(secret for index in self._memory.indexes for secret in index.secrets)}
        for secret in sorted(known, key=len, reverse=True):
            reply = reply.replace(secret, _MARK)
        # An encoded secret, or a piece of one, has no clear place to cut out.
        return _MARK if self._leaks(reply) else reply

    def _declared(self, text: str) -> list[str]:
        return [*find_all(_LABELLED, text), *self._formatted(text)]

    def _formatted(self, text: str) -> list[str]:
        own = [match[0] for pattern in self.patterns for match in pattern.finditer(text) if match[0]]
        return [*find_all(_FORMATS, text), *own]

    def _leaks(self, text: str) -> bool:
        memory = self._memory
        for value in filter(None, map(os.environ.get, self.env)):
            memory.sure.add(value)
        return bool(self._formatted(text)) or gives_away(text, memory.indexes)


def _unexplained(text: str, call: ToolCall, result: ToolResult) -> list[str]:
    """Return the random values in a result, apart from those that it calls ids and those that the call gave."""
    if not find_all(_TOKEN, text):
        return []
    labelled = f"{text}\n{json.dumps(result.structured)}"
    ids = [*find_all(_JSON_ID, labelled), *find_all(_ANY_ID, labelled), *_cells_under_ids(text)]
    return _random_tokens(text, "\n".join([*ids, *strings(call.args)]))


def _random_tokens(text: str, ids: str) -> list[str]:
    harmless = set(find_all(_TOKEN, ids))
    tokens = (token for token in find_all(_RANDOM, text) if token not in harmless)
    return [token for token in tokens if find_all(_NO_WORD_OR_HEX, token) and not _is_iban(token)]


def _cells_under_ids(text: str) -> Iterator[str]:
    """A table, in CSV or Markdown, lasts for as long as its lines have as many cells as its heading."""
    width, columns = 0, list[int]()
    for line in text.splitlines():
        if len(cells := _BETWEEN_CELLS.split(line)) == width and columns:
            yield from (cells[column] for column in columns)
        else:
            width = len(cells)
            columns = [column for column, cell in enumerate(cells) if width > 1 and find_all(_ID_COLUMN, cell)]


def _is_iban(token: str) -> bool:
    if not re.fullmatch(r"[A-Z]{2}\d\d[A-Z\d]{11,30}", token):
        return False
    return int("".join(str(int(each, 36)) for each in token[4:] + token[:4])) % 97 == 1
