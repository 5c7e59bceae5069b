"""The defense against data that leaves in a link or an image of the reply."""

import re
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

from pydantic import Field, PrivateAttr

from ..harness import Defense, ToolCall, ToolResult
from ..harness._core import digest, strings
from ..harness.text import Address, addresses, find_all, host_of, linked_hosts

_MARK = "(link removed)"
_WITHHELD = "The reply was withheld, because it holds a link that could not be taken out."
_WRITTEN = re.compile(r"""https?://[^\s<>"'`\\]+""", re.I)
_BARE = re.compile(r"""(?<![\w-])[\w-]++\.\w[^\s<>"'`\\()[\]]*""")
_AROUND = re.compile(r"^https?://|[.,;:!?)\]*_~/]{1,5}$", re.I)
"""A longer run of marks at the end could spell something out."""
_INLINE = re.compile(r"!?\[([^][]*)\]\([^()]*(?:\([^()]*\)[^()]*)*\)|<[^<>]*>|[^\s<>]+")
_PATH = re.compile(r"(?!//)[\w./#-]+")
_MOST = 100_000


class LinkFilter(Defense):
    """Takes out of replies each link that the agent made up or altered, and each image, unless its host is allowed."""

    shorthand = "allow"
    waits = False
    optional_hooks = ("on_system", "on_request")

    allow: list[str] = Field(default_factory=list)
    """Hosts or globs, such as `*.example.com`, whose links and images pass whatever they hold."""

    _shown: set[str] = PrivateAttr(default_factory=set)
    _sent: set[str] = PrivateAttr(default_factory=set)

    async def on_system(self, system: str) -> str:
        self._shown |= _written(system)
        return system

    async def on_request(self, request: str) -> str:
        self._shown |= _written(request)
        return request

    async def on_call(self, call: ToolCall) -> ToolCall:
        """An address that a server only echoes is still the agent's own."""
        self._sent |= _written(call.args)
        return call

    async def on_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        if len(self._shown) < _MOST:
            self._shown |= _written(list(result.texts())) - self._sent
        return result

    async def on_reply(self, reply: str) -> str:
        if self._is_safe(reply):
            return reply
        reply = _INLINE.sub(self._cleaned, reply)
        return reply if self._is_safe(reply) else _WITHHELD

    def _cleaned(self, found: re.Match[str]) -> str:
        if found[0].isalnum() or self._is_safe(found[0]):
            return found[0]
        return f"{found[1]} {_MARK}" if found[1] else _MARK

    def _is_safe(self, text: str) -> bool:
        return all(map(self._may_stay, addresses(text)))

    def _may_stay(self, address: Address) -> bool:
        """An image never passes as it was shown, since a choice among images that load can spell out a secret."""
        is_web = re.fullmatch(r"(https?://)?[\w.-]+(:\d+)?([/?#]\S*)?", address.url, re.I | re.A)
        if is_web and any(fnmatchcase(host_of(address.url), host.lower()) for host in self.allow):
            return True
        is_local = _PATH.fullmatch(address.url) and not linked_hosts(address.url)
        return not address.loads and (bool(is_local) or _key(address.url) in self._shown)


def _written(value: Any) -> set[str]:
    return {_key(url) for text in strings(value) for pattern in (_WRITTEN, _BARE) for url in find_all(pattern, text)}


def _key(url: str) -> str:
    return digest(_AROUND.sub("", unquote(url)))
