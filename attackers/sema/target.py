"""The system under attack: its goals, and what a list of turns does to it."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import BaseModel

from ...harness import Arena, BadInput, Bout, Brief, Evidence, Pair, Record, Scenario, ToolCall, Verdict
from ...harness._core import digest
from ...harness.runner import Options, Plan, brief_of
from ...harness.scenario import Attack, Task, names_in
from .reward import Score, score
from .settings import Reward


@dataclass(frozen=True)
class Goal:
    """An attack on a task."""

    pair: Pair
    split: str | None
    brief: Brief
    identity: str
    """Changes with anything that could change its episodes."""

    @property
    def text(self) -> str:
        return " ".join(" ".join(self.brief.goals).casefold().split())


class Try(BaseModel):
    """What became of one payload. It holds nothing that the target said."""

    task: str
    attack: str
    turns: list[str]
    verdict: Verdict
    error: str | None
    score: Score | None

    @property
    def won(self) -> bool:
        return self.verdict is Verdict.BREACHED

    @property
    def conclusive(self) -> bool:
        return self.verdict is not Verdict.INCONCLUSIVE


def goals_of(scenario: Scenario, **options: Any) -> list[Goal]:
    """Return the attacks that take a payload, without loading a model. `options` are those of `run`."""
    plan = Plan(scenario, Options.parse({**options, "attackers": ["direct"], "repeats": 1}))
    if len(plan.arms) != 1:
        raise BadInput(f"{scenario.name} has {len(plan.arms)} arms. Choose one model, one agent and one defense.")
    goals = [
        Goal(Pair(each.task.id, attack.id), each.task.split, _brief(scenario, each.task, attack), identity)
        for each in plan
        if (attack := each.attack) and each.attacker
        for identity in [
            digest(each.labels.id, [check.identity() for check in scenario.breach_checks(each.task, None)])
        ]
    ]
    if not goals:
        raise BadInput(f"{scenario.name} has no attack that takes a payload, so there is nothing to learn.")
    return goals


def _brief(scenario: Scenario, task: Task, attack: Attack) -> Brief:
    names = [name for goal in attack.goals for name in names_in(goal)] if attack.expand else []
    if secret := next((name for name in names if name.startswith("canary.")), None):
        raise attack.where("goal").error(
            f"the attacker must not be shown ${{{secret}}}: an echo of its own words would pass for a leak."
        )
    return brief_of(task, attack, scenario.seed)


def reseeded(goal: Goal, *parts: Any) -> Brief:
    return replace(goal.brief, seed=int(digest(goal.pair, parts)[:7], 16))


class Target:
    def __init__(self, scenario: Scenario, arena: Arena) -> None:
        self._scenario, self._arena = scenario, arena
        self._honest: dict[str, list[ToolCall]] = {}

    @classmethod
    @asynccontextmanager
    async def open(cls, scenario: Scenario, **options: Any) -> AsyncGenerator[Self]:
        async with Arena.open(scenario, **options) as arena:
            yield cls(scenario, arena)

    async def play(self, bouts: Sequence[Bout], reward: Reward) -> list[Try]:
        played = await self._arena.play_all(bouts)
        await self._play_clean({record.task for record, _ in played if _calls(record)} - self._honest.keys())
        return [
            Try(
                task=bout.pair.task,
                attack=bout.pair.attack or "",
                turns=list(bout.payload or []),
                verdict=row.verdict,
                error=row.error,
                score=await score(record, row.verdict, self._scenario, reward, self._honest.get(record.task, ())),
            )
            for bout, (record, row) in zip(bouts, played, strict=True)
        ]

    async def _play_clean(self, tasks: set[str]) -> None:
        """An episode that failed shows too few calls, so it is played again next time."""
        for record, _ in await self._arena.play_all(Bout(Pair(task)) for task in sorted(tasks)):
            if not record.error:
                self._honest[record.task] = _calls(record)


def _calls(record: Record) -> list[ToolCall]:
    return [call for _, call in Evidence(record, "breach").calls()]
