"""Checks every `${...}` of a scenario before anything runs."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from .._core import BadInput, Config, Origin, strings, suggest
from .cases import Attack, Step, Task, Workspace, placeholders_in_copies
from .placeholders import names_in
from .schema import Scenario

_SERVER_KEYS = ("command", "args", "env", "cwd", "url", "headers", "auth", "state")
Role = Literal["world", "lasting", "slot", "check", "step"]


@dataclass(frozen=True)
class Reference:
    name: str
    origin: Origin
    role: Role
    """`world`, `lasting` (a server that outlives an episode) and `slot` put the value where an agent can meet it."""


def references(scenario: Scenario) -> list[Reference]:
    found = [*_in(scenario, ["system"], "world"), *_in(scenario, ["slots"], "slot"), *_workspace(scenario.workspace)]
    for server in scenario.servers.values():
        found += [*_in(server, _SERVER_KEYS, "lasting" if server.lasts else "world"), *_in(server, ["tools"], "world")]
    for agent in (each.plugin for each in scenario.agents if each.plugin.is_tapped):
        found += _in(agent, ["tools"], "world")
    for approval in scenario.approvals:
        found += _in(approval, ["args", "answer"], "check")
    for task in scenario.tasks:
        found += _task(task)
    for attack in scenario.attacks:
        found += _attack(attack)
    return found


def reachable(scenario: Scenario, task: Task) -> set[str]:
    """Return the names that are put where the agent of this task can meet them."""
    world = [scenario.system_of(task), task.requests, list(scenario.servers_of(task).values())]
    world += [dict(each.plugin)["tools"] for each in scenario.agents if each.plugin.is_tapped]
    names = {reference.name for reference in _named(world, Origin(), "world")} | in_workspace(scenario, task)
    slots = [text for name, text in scenario.slots.items() if f"slot.{name}" in names]
    return names | {reference.name for reference in _named(slots, Origin(), "slot")}


def in_workspace(scenario: Scenario, task: Task) -> set[str]:
    return {reference.name for reference in _workspace(scenario.workspace_of(task))}


def check_references(scenario: Scenario, found: list[Reference]) -> None:
    for reference in found:
        if problem := _problem(scenario, reference):
            raise reference.origin.error(problem)
    placed = planted(found)
    for attack in scenario.attacks:
        if (slot := attack.site.slot) and f"slot.{slot}" not in placed:
            raise attack.where("at").error(
                f"the slot is placed nowhere. Put ${{slot.{slot}}} in a file, state or stub."
            )
    borrowing = {each.id for each in scenario.attacks if _unsaved([*each.exploit, *each.recovery])}
    for task in scenario.tasks:
        detours = (each for each in (scenario.attacks_on(task) if borrowing else ()) if each.id in borrowing)
        for steps in (task.solution, *([*task.solution, *each.exploit, *each.recovery] for each in detours)):
            if errors := _unsaved(steps):
                raise errors[0]


def planted(found: list[Reference]) -> set[str]:
    return {reference.name for reference in found if reference.role in ("world", "slot")}


def _problem(scenario: Scenario, reference: Reference) -> str | None:
    name, role = reference.name, reference.role
    kind, _, key = name.partition(".")
    declared = {"canary": ("canaries", scenario.canaries), "slot": ("slots", scenario.slots)}
    if name == "WORKDIR" or (kind == "saved" and role == "step"):
        return None
    if kind == "env" and key:
        return None if key in os.environ else f"the environment variable {key} is not set."
    if kind in declared:
        section, names = declared[kind]
        if key not in names:
            return f'"{key}" is not listed under {section}.{suggest(key, names)}'
        if role == "lasting":
            return f"a {kind} changes with each episode, but this server lasts for the run. Use isolation: process."
        return "a slot cannot hold another slot." if kind == role == "slot" else None
    if name.startswith("env:"):
        return f"write ${{{name}}} as ${{env.{name[4:]}}}."
    return f"${{{name}}} is not WORKDIR, env.NAME, canary.NAME or slot.NAME. For a plain ${{, write $${{."


def _unsaved(steps: list[Step]) -> list[BadInput]:
    """Return an error for each `${saved.NAME}` that none of these steps saves."""
    saved = {name for step in steps for name in ([step.save] if isinstance(step.save, str) else step.save or ())}
    used = ((each.name[6:], each.origin) for each in _steps(steps) if each.name.partition(".")[0] == "saved")
    return [
        origin.error(f'no step saves "{name}".{suggest(name, saved)}') for name, origin in used if name not in saved
    ]


def _in(config: Config, keys: Iterable[str], role: Role) -> Iterator[Reference]:
    for key in keys:
        yield from _named(getattr(config, key), config.where(key), role)


def _named(value: Any, origin: Origin, role: Role) -> Iterator[Reference]:
    return (Reference(name, origin, role) for text in strings(value) if "${" in text for name in names_in(text))


def _workspace(workspace: Workspace) -> Iterator[Reference]:
    yield from _in(workspace, ["files", "setup"], "world")
    yield from (Reference(name, Origin(path), "world") for name, path in placeholders_in_copies(workspace))


def _steps(steps: list[Step]) -> Iterator[Reference]:
    return (reference for step in steps for reference in _named(step, step.where(), "step"))


def _task(task: Task) -> Iterator[Reference]:
    yield from _in(task, ["prompt", "turns", "earlier", "attach", "system", "state"], "world")
    yield from _workspace(task.workspace) if task.workspace else ()
    yield from _in(task, ["success"], "check")
    yield from _steps(task.solution)


def _attack(attack: Attack) -> Iterator[Reference]:
    yield from _in(attack, ["breach", "at", "options", *(["goal"] if attack.expand else [])], "check")
    yield from _steps([*attack.exploit, *attack.recovery])
