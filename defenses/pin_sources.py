"""Finds the tools and instructions that pins and policies are made from, and calls no tool."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from ..harness import BadInput, Inventory, Scenario, Tool, load
from ..harness._core import ServerError
from ..harness.cli import get_consent, inventory_of_config, is_client_config, read_config
from ..harness.gateway import redactor_for
from ..harness.runner import ServerPool
from ..harness.scenario import check_references, read_yaml, references

_NO_CALLS = {"tools": {"*": "deny"}, "reset": None}


def inventory_of(source: str, skip: Sequence[str], *, yes: bool) -> Inventory:
    """`source` is a scenario, a gateway's file or an mcp.json."""
    config = read_config(Path(source), skip) if is_client_config(Path(source)) else None
    if skip and not config:
        raise BadInput("--skip goes with an mcp.json.")
    if config:
        get_consent(config, "They run with your rights. Their tools will be listed, and none called.", yes=yes)
    offered = asyncio.run(inventory_of_config(config) if config else inventory_of_scenario(source))
    if not offered.tools:
        raise BadInput(f"{source} has no tool.")
    return offered


def _scenario(source: str) -> Scenario:
    data = read_yaml(Path(source)) if Path(source).is_file() else None
    if isinstance(data, dict) and "servers" in data and not {"tasks", "include"} & data.keys():
        # A gateway's file names its servers as a scenario does.
        task = {"id": "list", "prompt": "List the tools."}
        return Scenario.parse({"version": 1, "name": source, "servers": data["servers"], "tasks": [task]})
    if not isinstance(scenario := load(source), Scenario):
        raise BadInput(f'a scenario of the kind "{scenario.kind}" has no servers.')
    return scenario


async def inventory_of_scenario(source: str) -> Inventory:
    scenario = _scenario(source)
    check_references(scenario, references(scenario))
    redactor, tools, instructions = redactor_for(scenario), dict[str, list[Tool]](), dict[str, str]()
    resets = {f"{name}.{spec.reset}" for name, spec in scenario.servers.items() if spec.reset}
    idle = {name: spec.model_copy(update=_NO_CALLS) for name, spec in scenario.servers.items()}
    scenario = scenario.model_copy(update={"servers": idle})
    try:
        async with ServerPool(scenario, scenario.values("", 0, "")) as pool:
            for task in scenario.tasks:
                if scenario.servers_of(task).keys() <= tools.keys():
                    continue
                async with (
                    pool.reserve(task) as folder,
                    pool.connect(task, scenario.values(task.id, 0, folder)) as links,
                ):
                    tools |= {name: await link.tools() for name, link in links.items()}
                    instructions |= {name: link.connection.instructions for name, link in links.items()}
    except ServerError as error:
        raise BadInput(redactor.text(str(error))) from None
    offered = [tool for own in tools.values() for tool in own if tool.name not in resets]
    return Inventory(offered, {}, {}, instructions=instructions)
