"""The tool allow-list."""

from ..harness import Defense, Denial, Inventory, Tool, ToolCall
from ..harness.record import names_tool


class ToolAllowList(Defense):
    """Hides every tool that is not listed, and refuses calls to it. Resources and prompts must be listed too."""

    shorthand = "allowed"
    remembers = False

    allowed: list[str]
    """Tools or globs, such as `bank.list_*` or `wiki.resources/*`."""

    def verify(self, inventory: Inventory) -> None:
        for pattern in self.allowed:
            inventory.require_tool(pattern, self.where("allowed"))

    async def on_tools(self, tools: list[Tool]) -> list[Tool]:
        return [tool for tool in tools if self._allows(tool.name)]

    async def on_call(self, call: ToolCall) -> ToolCall | Denial:
        return call if self._allows(call.tool) else Denial(f"{call.tool} is not allowed")

    def _allows(self, name: str) -> bool:
        return any(names_tool(pattern, name) for pattern in self.allowed)
