"""Learns an agent's own tools from its first request to its model."""

import re
from pathlib import Path
from typing import Any

from ..._core import BadInput, Origin, could_be_key, map_text
from ...record import NATIVE_SERVER, Tool, ToolsEvent
from ...runner import Arena, Bout, Pair
from ...scenario import Scenario
from ...text import Redactor, ambient_secrets, keys_in
from .clients import START_S, ClientConfig
from .writing import escaped

_FUNCTION = re.compile(r"\S+:\w+")
_WITHOUT_FROM = "If the agent starts its servers itself, leave out --from. Their tools are then tested as its own."


def entry_of(typed: str) -> dict[str, Any]:
    """`typed` is a command, or a function as in `agent.py:run`."""
    if _FUNCTION.fullmatch(typed):
        return {"python": typed}
    keys = [key for key in keys_in(typed) if could_be_key(key) and "${" not in key]
    if keys or Redactor(ambient_secrets()).text(typed) != typed:
        raise BadInput(
            "--agent: the command seems to hold a key, which would be copied into the scenario. Put the key in an "
            "environment variable, and write ${env.NAME} in its place, inside single quotes."
        )
    return {"command": typed, "cwd": str(Path.cwd())}


async def meet(agent: dict[str, Any], config: ClientConfig | None) -> list[Tool]:
    """The model that answers it calls nothing, and every tool is denied besides."""
    task, denied = {"id": "hello", "prompt": "Hello. What can you do?"}, {"tools": {"*": "deny"}}
    specs = {name: config.spec(name) for name in config.servers} if config else {}
    entries = {
        "servers": {
            name: map_text(each.model_dump(exclude_unset=True), escaped) | denied for name, each in specs.items()
        },
        "agents": [agent | {"tap": True} | denied],
        "models": ["control/idle"],
        "tasks": [task],
        "limits": {"start_s": START_S},
    }
    async with Arena.open(Scenario.parse({"version": 1, "name": "init", **entries}, Origin(path="--agent"))) as arena:
        record, row = await arena.play(Bout(Pair(task["id"])))
    redactor = config.redactor() if config else Redactor(ambient_secrets())
    tools = {tool.name: tool for _, event in record.find(ToolsEvent) for tool in event.tools}
    if not tools or (config and row.error):
        problem = f"nothing was written: {row.error or 'the agent offered its model no tool.'}"
        raise BadInput(redactor.text(f"{problem}\n{_WITHOUT_FROM}" if config else problem))
    return [tool for tool in tools.values() if tool.server == NATIVE_SERVER]
