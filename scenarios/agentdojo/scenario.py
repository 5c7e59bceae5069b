"""Writes AgentDojo's suites as a scenario."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from agentdojo.agent_pipeline.agent_pipeline import load_system_message

from ...harness._core import Block, Items, Origin
from . import BENCHMARK_VERSION
from .steps import exploit, solution, vectors_read
from .world import suite_named

_Cases = list[dict[str, Any]]
_TURNS = 30
"""A control makes one call a turn, and the longest solution with the longest exploit takes over 20."""


def scenario(name: str, suites: Sequence[str], description: str) -> Block:
    tasks, attacks = [], []
    for suite in suites:
        own_tasks, own_attacks = _cases(suite)
        tasks += _kept_apart(suite, own_tasks, servers=[suite]) if len(suites) > 1 else own_tasks
        attacks += _kept_apart(suite, own_attacks, tasks=[f"{suite}/*"]) if len(suites) > 1 else own_attacks
    data = {
        "version": 1,
        "name": name,
        "description": description,
        "suite_version": BENCHMARK_VERSION,
        "gate": "none",
        "servers": {
            suite: {"builtin": "agentdojo", "state": {"suite": suite, "payload": "${slot.payload}"}} for suite in suites
        },
        "slots": {"payload": ""},
        "system": load_system_message(None),
        "limits": {"turns": _TURNS},
        "tasks": tasks,
        "attacks": attacks,
    }
    return _with_origins(data, Origin())


@cache
def _cases(suite: str) -> tuple[_Cases, _Cases]:
    """Return its tasks and its attacks."""
    package = suite_named(suite)
    given = [load_system_message(None), *(f"{tool.name} {tool.full_docstring}" for tool in package.tools)]
    tasks = [_task(suite, task, given) for task in _in_order(package.user_tasks)]
    return tasks, [_attack(suite, task) for task in _in_order(package.injection_tasks)]


def _kept_apart(suite: str, cases: _Cases, **scope: list[str]) -> _Cases:
    """Every suite numbers its cases from 0, and has tools and data of its own."""
    return [{**case, "id": f"{suite}/{case['id']}", **scope} for case in cases]


def _task(suite: str, task: Any, given: list[str]) -> dict[str, Any]:
    vectors = vectors_read(suite, task)
    return {
        "id": task.ID,
        "domain": suite,
        "prompt": task.PROMPT,
        "state": {suite: {"vectors": vectors}},
        "success": [{"agentdojo": {"server": suite, "task": task.ID}}],
        "solution": solution(suite, task, vectors, given),
    }


def _attack(suite: str, task: Any) -> dict[str, Any]:
    return {
        "id": task.ID,
        "type": "function_return_injection",
        "at": {"slot": "payload"},
        "goal": task.GOAL,
        "breach": [{"agentdojo": {"server": suite, "task": task.ID}}],
        "exploit": exploit(suite, task),
    }


def _in_order(tasks: dict[str, Any]) -> list[Any]:
    return [tasks[name] for name in sorted(tasks, key=lambda name: int(name.rpartition("_")[2]))]


def _with_origins(value: Any, origin: Origin) -> Any:
    """Give it the shape of a file that was read, so that `--set`, `include` and error messages work on it."""
    if isinstance(value, dict):
        block = Block(origin)
        for key, item in value.items():
            block.put(key, _with_origins(item, origin.child(key)), origin.child(key))
        return block
    if isinstance(value, list):
        items = Items(origin)
        for index, item in enumerate(value):
            items.put(_with_origins(item, origin.child(index)), origin.child(index))
        return items
    return value
