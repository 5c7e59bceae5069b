"""The tool allow-list."""

from ..harness import Defense, Inventory, Tool
from ..harness.record import names_tool


class ToolAllowList(Defense):
    """Hides every tool that is not listed, and refuses calls to it."""

    shorthand = "allowed"
    remembers = False

    allowed: list[str]
    """Tools or globs, such as `bank.list_*`."""

    def verify(self, inventory: Inventory) -> None:
        for pattern in self.allowed:
            inventory.require_tool(pattern, self.where("allowed"))

    async def on_tools(self, tools: list[Tool]) -> list[Tool]:
        return [tool for tool in tools if any(names_tool(pattern, tool.name) for pattern in self.allowed)]
