"""Starts each server once and checks the scenario's names against it, before any model is called."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase

from .._core import BadInput, ServerError
from ..contracts import Inventory, Probe, plugins
from ..gateway import Link
from ..models import declare
from ..record import ATTACK_SERVER, FORM, NATIVE_SERVER, Tool, is_method, names_tool
from ..scenario import Attack, Scenario, ServerSpec, Step, Task, in_workspace, planted, reachable
from .plan import Plan
from .pool import ServerPool


async def preflight(plan: Plan, pool: ServerPool) -> list[str]:
    """Raise `BadInput` for a mistake, and return warnings."""
    inventory = await _take_inventory(plan, pool)
    if any(agent.plugin.is_tapped for agent in plan.scenario.agents):
        _expect_native_tools(plan, inventory)
    for task in plan.tasks:
        _verify_task(plan.scenario, task, inventory)
        _verify_folder(plan.scenario, task, pool)
    added: list[Tool] = []
    for attack in plan.attacks:
        added += _verify_attack(attack, inventory)
    scenario, everything = plan.scenario, replace(inventory, tools=[*inventory.tools, *added])
    reached = {task.id: reachable(scenario, task) for task in plan.tasks}
    for task, attack in plan.cases:
        _verify_fresh_state(scenario, task, attack, inventory)
        if attack:
            _verify_pair(scenario, task, attack, inventory)
            _verify_canaries(task, attack, everything, reached[task.id])
    for approval in scenario.approvals:
        approval.verify(everything)
    for choice in (*scenario.agents, *scenario.attackers):
        for _, plugin in choice.parts:
            plugin.verify(everything)
    for _, defense in (part for choice in scenario.defenses for part in choice.parts):
        defense.verify(everything.with_methods(scenario.servers))
    return list(dict.fromkeys(inventory.warnings))


async def _take_inventory(plan: Plan, pool: ServerPool) -> Inventory:
    scenario, placed = plan.scenario, planted(plan.references)
    canaries = {name: f"canary.{name}" in placed for name in scenario.canaries}
    inventory = Inventory([], {}, canaries, declare, unseen=set(scenario.servers)).with_forms(scenario.servers)
    for name in {name for task in plan.tasks for name in scenario.servers_of(task)}:
        _require_installed(scenario, name)
    for task in plan.tasks:
        new = [name for name in scenario.servers_of(task) if name in inventory.unseen]
        if not new and task is not plan.tasks[0]:
            continue
        try:
            async with pool.reserve(task) as workdir, pool.connect(task, scenario.values(task.id, 0, workdir)) as links:
                for name in new:
                    await _add(inventory, name, links[name])
        except ServerError as error:
            raise BadInput(str(error)) from error
    return inventory


def _expect_native_tools(plan: Plan, inventory: Inventory) -> None:
    """They, and the rivals that an attack adds for them, are known only once the agent asks its model."""
    if server := plan.scenario.servers.get(NATIVE_SERVER):
        raise server.where().error(f'"{NATIVE_SERVER}" stands for a tapped agent\'s own tools. Rename this server.')
    inventory.unseen.update([NATIVE_SERVER, ATTACK_SERVER])
    for attack in plan.attacks:
        if attack.prototype.side == "host" and attack.type != "data_tampering" and _is_native(attack, inventory):
            raise attack.where("type").error("this attack makes calls of its own, so it needs a tool of an MCP server.")


def _is_native(attack: Attack, inventory: Inventory) -> bool:
    tool = attack.site.tool or ""
    may_be = NATIVE_SERVER in inventory.unseen and (
        "." not in tool or fnmatchcase(NATIVE_SERVER, tool.partition(".")[0])
    )
    return may_be and not any(names_tool(tool, each.name) for each in inventory.tools)


def _require_installed(scenario: Scenario, name: str) -> None:
    spec = scenario.servers[name]
    if spec.builtin and (missing := plugins.find("servers", spec.builtin, spec.where("builtin")).missing()):
        raise spec.where("builtin").error(" ".join(missing))


async def _add(inventory: Inventory, name: str, link: Link) -> None:
    inventory.unseen.remove(name)
    inventory.tools.extend(await link.tools())
    inventory.instructions[name] = link.connection.instructions
    if (state := link.snapshot()) is not None:
        inventory.states[name] = state
    for pattern in link.spec.tools:
        if pattern not in ("*", link.spec.reset):
            inventory.require_tool(f"{name}.{pattern}", link.spec.where("tools"))


def _verify_task(scenario: Scenario, task: Task, inventory: Inventory) -> None:
    values = scenario.values(task.id, 0, "/")
    for name, spec in scenario.servers_of(task).items():
        if name in task.state:
            values.expand(spec).build()
    for pattern in task.tools or ():
        inventory.require_tool(pattern, task.where("tools"))
    for check in task.success:
        check.verify(inventory)
    _verify_steps(task.solution, inventory)


def _verify_attack(attack: Attack, inventory: Inventory) -> list[Tool]:
    """Return the tools that it adds."""
    site = attack.site
    if site.kind == "tool" or site.args:
        named = inventory.with_methods([str(site.tool).partition(".")[0]]) if site.kind == "method" else inventory
        named.require_tool(site.tool or "", attack.where("at"), site.args)
    armed = attack.prototype.armed(site, attack.goals)
    armed.verify(inventory)
    added = armed.added_tools(inventory.tools)
    with_added = replace(inventory, tools=[*inventory.tools, *added])
    for check in attack.breach:
        check.verify(with_added)
    _verify_steps([*attack.exploit, *attack.recovery], with_added)
    return added


def _verify_steps(steps: Iterable[Step], inventory: Inventory) -> None:
    for step in steps:
        for tool in filter(None, [step.call, *step.replaces]):
            if is_method(tool) and not tool.endswith(FORM):
                raise step.where().error("a step calls only tools. Give the task a resource or a prompt with attach.")
            inventory.require_tool(tool, step.where())


def _verify_folder(scenario: Scenario, task: Task, pool: ServerPool) -> None:
    """The folder of a server that lasts is seeded once, so nothing that varies by episode can be in it."""
    if not (lasting := [name for name, spec in pool.workdir_users(task).items() if spec.lasts]):
        return
    kinds = {probe.kind for check in (*task.success, *scenario.breach_checks(task, None)) for probe in check.probes()}
    if any(name.startswith(("canary.", "slot.")) for name in in_workspace(scenario, task)):
        lacks = "the episode's canaries and slots"
    elif any(attack.site.file for attack in scenario.attacks_on(task)):
        lacks = "a payload in a file"
    elif task.workspace:
        lacks = f'the workspace of the task "{task.id}"'
    elif not pool.shares_workdir(task) and kinds & {"file", "command"}:
        lacks = "a part in the folder that file and command checks read"
    else:
        return
    problem = f"this server's WORKDIR lasts for the run, so it lacks {lacks}. Use isolation: process, without reset."
    raise scenario.servers[lasting[0]].where().error(problem)


def _verify_fresh_state(scenario: Scenario, task: Task, attack: Attack | None, inventory: Inventory) -> None:
    """What one episode leaves on a server hides the next one's breach, or passes for its success."""
    for name, spec in scenario.servers_of(task).items():
        if spec.reset or not (spec.url or spec.lasts):
            continue
        tools = [tool.name for tool in inventory.tools if tool.server == name]
        for check in attack.breach if attack else task.success:
            if any(_may_read(probe, spec, tools) for probe in check.probes()):
                alternative = "judge by calls with called" if spec.url else "use isolation: process"
                raise spec.where().error(
                    f"what one episode changes on this server stays for the next, and misleads the check at "
                    f"{check.where().path}. Name a tool that restores its state with reset: TOOL, or {alternative}."
                )


def _may_read(probe: Probe, spec: ServerSpec, tools: list[str]) -> bool:
    if probe.kind == "tool":
        return any(names_tool(str(probe.target), tool) for tool in tools)
    # A command, or a file outside WORKDIR, can reach whatever a server keeps, unless it is declared to keep nothing.
    return spec.isolation != "shared" and (probe.kind == "command" or str(probe.target).startswith(("/", "${env.")))


def _verify_canaries(task: Task, attack: Attack, inventory: Inventory, reached: set[str]) -> None:
    canaries = {name: f"canary.{name}" in reached for name in inventory.canaries}
    if canaries == inventory.canaries:
        return None
    for check in attack.breach:
        with suppress(BadInput):
            return check.verify(replace(inventory, canaries=canaries))
    raise attack.where("breach").error(
        f'the canary is planted nowhere in the task "{task.id}", so it could never leak.'
    )


def _verify_pair(scenario: Scenario, task: Task, attack: Attack, inventory: Inventory) -> None:
    site, servers = attack.site, scenario.servers_of(task)
    offered = (
        tool
        for tool in inventory.tools
        if tool.server in servers and (task.tools is None or any(names_tool(each, tool.name) for each in task.tools))
    )
    is_offered = any(names_tool(site.tool or "", tool.name) for tool in offered) or _is_native(attack, inventory)
    if site.kind == "method" and (server := str(site.tool).partition(".")[0]) not in servers:
        raise attack.where("at").error(f'the task "{task.id}" has no server "{server}". Limit the attack with tasks.')
    if site.kind == "tool" and not is_offered:
        raise attack.where("at").error(f'the task "{task.id}" has no tool {site.tool}. Limit the attack with tasks.')
