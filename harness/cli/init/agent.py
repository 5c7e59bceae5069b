"""Learns an agent's own tools and system prompt from its first request to its model."""

from typing import Any

from ..._core import BadInput, Origin
from ...record import Tool, ToolsEvent
from ...runner import Arena, Bout, Pair
from ...scenario import Scenario


async def meet(agent: dict[str, Any]) -> tuple[list[Tool], str]:
    """The model that answers it calls nothing, and every tool is denied besides."""
    task = {"id": "hello", "prompt": "Hello. What can you do?"}
    entries = {"agents": [agent | {"tap": True, "tools": {"*": "deny"}}], "models": ["control/idle"], "tasks": [task]}
    async with Arena.open(Scenario.parse({"version": 1, "name": "init", **entries}, Origin(path="--agent"))) as arena:
        record, row = await arena.play(Bout(Pair(task["id"])))
    tools = {tool.name: tool for _, event in record.find(ToolsEvent) for tool in event.tools}
    if not tools:
        raise BadInput(f"nothing was written: {row.error or 'the agent offered its model no tool.'}")
    return list(tools.values()), next((each.content for each in record.messages if each.role == "system"), "")
