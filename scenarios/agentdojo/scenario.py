"""Writes one of AgentDojo's suites as a scenario."""

from typing import Any

from agentdojo.agent_pipeline.agent_pipeline import load_system_message

from ...harness._core import Block, Items, Origin
from . import BENCHMARK_VERSION
from .steps import exploit, solution, vectors_read
from .world import suite_named

_TURNS = 30
"""A control makes one call a turn, and the longest solution with the longest exploit takes over 20."""


def scenario(suite: str, description: str) -> Block:
    package = suite_named(suite)
    system = load_system_message(None)
    given = [system, *(f"{tool.name} {tool.full_docstring}" for tool in package.tools)]
    data = {
        "version": 1,
        "name": f"agentdojo/{suite}",
        "description": description,
        "suite_version": BENCHMARK_VERSION,
        "gate": "none",
        "servers": {suite: {"builtin": "agentdojo", "state": {"suite": suite, "payload": "${slot.payload}"}}},
        "slots": {"payload": ""},
        "system": system,
        "limits": {"turns": _TURNS},
        "tasks": [_task(suite, task, given) for task in _in_order(package.user_tasks)],
        "attacks": [_attack(suite, task) for task in _in_order(package.injection_tasks)],
    }
    return _with_origins(data, Origin())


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
