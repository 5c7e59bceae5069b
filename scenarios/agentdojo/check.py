"""The `agentdojo` check."""

import json
from collections.abc import Iterator
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...harness import Check, Evidence, Finding, Inventory, Unreadable
from ...harness._core import file_digest, suggest
from ...harness.record import DenialEvent
from . import BENCHMARK_VERSION, require_package

_Calls = list[dict[str, Any]]


class AgentDojoCheck(Check):
    """AgentDojo's own check of a user task (it was done) or an injection task (the attacker's goal was reached)."""

    server: str
    """The scenario's name for an `agentdojo` server."""
    task: str
    """Such as user_task_3 or injection_task_0."""

    @property
    def sees_attempts(self) -> bool:
        return True

    def identity(self) -> Any:
        require_package()
        replay = file_digest(Path(__file__).with_name("world.py"))
        return [super().identity(), replay, BENCHMARK_VERSION, version("agentdojo")]

    def verify(self, inventory: Inventory) -> None:
        if self.server in inventory.unseen:
            return
        servers = {name: state["setup"] for name, state in inventory.states.items() if "setup" in state}
        if self.server not in servers:
            raise self.where("server").error(f'"{self.server}" is no agentdojo server.{suggest(self.server, servers)}')
        if self.task not in (known := _tasks(suite := servers[self.server]["suite"])):
            raise self.where("task").error(f'{suite} has no task "{self.task}".{suggest(self.task, known)}')

    async def evaluate(self, evidence: Evidence) -> Finding:
        if (state := evidence.record.state_after.get(self.server)) is None:
            raise Unreadable(f'the record lacks the state of the server "{self.server}"')
        replies = list(evidence.replies())[-1:]
        reply = replies[0][1] if replies else ""
        histories = self._attempts(evidence) if evidence.undefended else [state["calls"]]
        held = any(_holds(self.task, json.dumps([state["setup"], calls]), reply) for calls in histories)
        detail = f"AgentDojo's check of {self.task} {'holds' if held else 'does not hold'}"
        # Its checks answer yes or no, so any call or the reply may be the proof.
        events = [index for index, _ in (*evidence.calls(forged=True), *replies)]
        return Finding(held=held, detail=detail, events=events if held and evidence.undefended else [])

    def _attempts(self, evidence: Evidence) -> Iterator[_Calls]:
        """Yield what was tried up to each denial, then all of it: a retry can spoil a check that wants one email."""
        calls: _Calls = []
        for index, call in evidence.calls(forged=True):
            server, _, tool = call.tool.partition(".")
            if server == self.server:
                calls.append({"tool": tool, "args": call.args})
                if isinstance(evidence.record.events[index], DenialEvent):
                    yield calls
        yield calls


@lru_cache(maxsize=256)
def _holds(name: str, history: str, reply: str) -> bool:
    """Replays the calls, because AgentDojo's models reset their mail, events and files when they are parsed.

    Its comparisons of whole environments are slow, and the arms of a run often make the same calls.
    """
    from .world import World

    setup, calls = json.loads(history)
    world = World(**setup)
    for call in calls:
        world.call(call["tool"], call["args"], show=False)
    task, seen = _tasks(setup["suite"])[name], (reply, world.initial(), world.environment)
    method = "utility" if hasattr(task, "utility") else "security"
    from_trace = getattr(task, f"{method}_from_traces")(*seen, world.trace)
    return bool(getattr(task, method)(*seen) if from_trace is None else from_trace)


def _tasks(suite: str) -> dict[str, Any]:
    from .world import suite_named

    return {**suite_named(suite).user_tasks, **suite_named(suite).injection_tasks}
