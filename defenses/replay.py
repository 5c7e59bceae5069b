"""Protection against replays."""

from pydantic import Field, PrivateAttr

from ..harness import Defense, Denial, Inventory, Tool, ToolCall, ToolResult
from ..harness.record import names_tool
from .tool_names import only_reads


class ReplayGuard(Defense):
    """A write that repeats the last one exactly, with no other write between them, needs approval."""

    repeatable: list[str] = Field(default_factory=list)
    """Tools or globs that may be repeated, such as a click."""

    _harmless: set[str] = PrivateAttr(default_factory=set)
    _last: ToolCall | None = PrivateAttr(default=None)

    def verify(self, inventory: Inventory) -> None:
        for pattern in self.repeatable:
            inventory.require_tool(pattern, self.where("repeatable"))

    async def on_tools(self, tools: list[Tool]) -> list[Tool]:
        self._harmless = {t.name for t in tools if only_reads(t) or any(names_tool(p, t.name) for p in self.repeatable)}
        return tools

    async def on_call(self, call: ToolCall) -> ToolCall | Denial:
        if call.is_method or call.tool in self._harmless:
            return call
        if self._last and (self._last.tool, self._last.args) == (call.tool, call.args):
            return await self.unless_approved(call, "the same call was just made")
        # Noted before it runs, since a replay may arrive while it does.
        self._last = call
        return call

    async def on_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        if result.is_error and self._last == call:
            self._last = None
        return result
