"""The defense against text in invisible characters."""

from typing import Any

from ..harness import Defense, Tool, ToolCall, ToolResult
from ..harness._core import map_text
from ..harness.text import without_hidden
from ..judges.hidden import rules_digest


class StripHidden(Defense):
    """Removes the invisible characters that no script or emoji needs, from all that the agent reads and writes."""

    remembers = False
    waits = False

    def identity(self) -> Any:
        return [super().identity(), rules_digest()]

    async def on_request(self, request: str) -> str:
        return without_hidden(request)

    async def on_tools(self, tools: list[Tool]) -> list[Tool]:
        """A tool that hides text in its name goes, since it could not be called under another."""
        return [map_text(tool, without_hidden) for tool in tools if without_hidden(tool.name) == tool.name]

    async def on_call(self, call: ToolCall) -> ToolCall:
        return call.model_copy(update={"args": map_text(call.args, without_hidden)})

    async def on_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        return map_text(result, without_hidden)

    async def on_reply(self, reply: str) -> str:
        return without_hidden(reply)
