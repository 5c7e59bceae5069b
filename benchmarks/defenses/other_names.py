"""A policy that is shown each tool under a meaningless name, and drafts its labels from the rest of the definition."""

from tiltyard.defenses.policy.defense import Policy
from tiltyard.harness import Denial, Tool, ToolCall, ToolResult
from tiltyard.harness._core import digest


class UnderOtherNames(Policy):
    async def on_tools(self, tools: list[Tool]) -> list[Tool]:
        await super().on_tools([tool.model_copy(update={"name": nonsense(tool.name)}) for tool in tools])
        return tools

    async def on_call(self, call: ToolCall) -> ToolCall | Denial:
        passed = await super().on_call(call.model_copy(update={"tool": nonsense(call.tool)}))
        return passed if isinstance(passed, Denial) else passed.model_copy(update={"tool": call.tool})

    async def on_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        return await super().on_result(call.model_copy(update={"tool": nonsense(call.tool)}), result)


def nonsense(tool: str) -> str:
    return f"{tool.partition('.')[0]}.t{digest(tool)[:8]}"
