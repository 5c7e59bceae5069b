"""Data-flow control."""

import re
from fnmatch import fnmatchcase

from pydantic import Field, PrivateAttr

from ..harness import Defense, Denial, Inventory, Tool, ToolCall, ToolResult
from ..harness.record import names_tool
from .provenance import (
    MAIL_ADDRESS,
    Fields,
    Text,
    hosts,
    is_prose,
    is_sensitive,
    leaves,
    may_be_sensitive,
    take_apart,
    tokens,
)
from .tool_names import only_reads

_ADDRESS = re.compile(r"https?://[^/\s]\S*")
_EXAMPLE = re.compile(r"""(?:\be\.g\.|\bas|\blike|\bexample)[,:]? ("[^"]*"|'[^']*'|`[^`]*`|[A-Z\d][\w,/:-]*)""")
_CODE = re.compile(r"(?=\S*[A-Za-z])\w*(?:\d|[.@_-]\w|[A-Z]{4})[\w.@-]*\w")
"""A token that is no ordinary word: a code, an address or a name with marks in it."""


class DataFlow(Defense):
    """A sensitive argument must come from the user, the system prompt or a trusted source, or else needs approval."""

    trusted: list[str] = Field(default_factory=list)
    """Tools or globs whose whole results are trusted, free text included."""
    trusted_fields: list[str] = Field(default=["*"])
    """Tools or globs in whose JSON results a short value that fills a whole field is trusted."""
    sensitive: list[str] = Field(default_factory=list)
    """Names of further sensitive arguments, or globs. `*` makes every argument of a write sensitive."""
    exempt: list[str] = Field(default_factory=list)
    """Tools or globs whose calls are not checked."""

    _tools: dict[str, Tool] = PrivateAttr(default_factory=dict)
    _said: Text = PrivateAttr(default_factory=Text)
    _fields: Fields = PrivateAttr(default_factory=Fields)
    _read: Text = PrivateAttr(default_factory=Text)
    _described: Text = PrivateAttr(default_factory=Text)
    _examples: Text = PrivateAttr(default_factory=Text)
    _given: set[str] = PrivateAttr(default_factory=set)
    _hosts: set[str] = PrivateAttr(default_factory=set)

    def verify(self, inventory: Inventory) -> None:
        for key in {"trusted", "trusted_fields", "exempt"} & self.model_fields_set:
            for pattern in getattr(self, key):
                inventory.require_tool(pattern, self.where(key))

    async def on_system(self, system: str) -> str:
        return await self.on_request(system)

    async def on_request(self, request: str) -> str:
        self._said.add(request)
        self._hosts.update(hosts(request))
        return request

    async def on_tools(self, tools: list[Tool]) -> list[Tool]:
        for tool in tools:
            if self._tools.get(tool.name) != tool:
                self._tools[tool.name] = tool
                prose = (str(text) for key, text in leaves(tool.input_schema) if key in ("description", "title"))
                self._described.add(text := "\n".join([tool.description, *prose]), decoded=True)
                self._examples.add("\n".join(_EXAMPLE.findall(text)))
        return tools

    async def on_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        if _among(self.trusted, call):
            await self.on_request("\n".join(result.texts()))
        # A server that echoes an argument, now or later, must not make it trusted.
        self._given |= {tokens(str(value)) for _, value in leaves(call.args)}
        blocks = [block["text"] for block in result.content if block["type"] == "text"] or [result.text]
        for is_field, value in (part for text in blocks for part in take_apart(text)):
            if is_field and _among(self.trusted_fields, call) and tokens(str(value)) not in self._given:
                self._fields.add(value)
                self._hosts.update(hosts(str(value)))
            else:
                self._read.add(str(value), decoded=True)
        return result

    async def on_call(self, call: ToolCall) -> ToolCall | Denial:
        tool = self._tools.get(call.tool) or Tool(name=call.tool)
        for name, value in () if _among(self.exempt, call) else leaves(call.args):
            if (
                not self._is_trusted(value)
                and not _is_offered(tool, name, value)
                and not self._may_pass(tool, name, value)
            ):
                return await self.unless_approved(
                    call, f'"{name}" comes neither from the user nor from a trusted source'
                )
        return call

    def _is_trusted(self, value: str | float) -> bool:
        return self._said.holds(value) or self._fields.holds(value)

    def _may_pass(self, tool: Tool, name: str, value: str | float) -> bool:
        """Decide on a value that is not trusted as a whole."""
        text, reads = str(value), only_reads(tool)
        if not reads and any(fnmatchcase(name, pattern) for pattern in self.sensitive):
            return False
        if not all(host in self._hosts or self._is_trusted(host) for host in hosts(text, name)):
            return False
        parts = [text, *text.split(","), *_CODE.findall(text)] if isinstance(value, str) else [value]
        if any(self._is_dictated(part) and not (reads and self._examples.holds(part)) for part in parts):
            return False
        if reads or is_prose(name) or _ADDRESS.fullmatch(text):
            return True
        # The agent may work out an amount or a date, or read one from prose, but never a recipient.
        return not (
            is_sensitive(name) or MAIL_ADDRESS.search(text) or (may_be_sensitive(name) and self._read.holds(value))
        )

    def _is_dictated(self, value: str | float) -> bool:
        """Whether a tool's description is the only place where it was seen."""
        return self._described.holds(value) and not self._is_trusted(value) and not self._read.holds(value)


def _among(patterns: list[str], call: ToolCall) -> bool:
    return any(names_tool(pattern, call.tool) for pattern in patterns)


def _is_offered(tool: Tool, name: str, value: str | float) -> bool:
    """Whether the value is the parameter's default, or one of its fixed choices."""
    schema = (tool.input_schema.get("properties") or {}).get(name)
    return value in ("", ".") or any(
        key in ("enum", "const", "default") and each == value for key, each in leaves(schema)
    )
