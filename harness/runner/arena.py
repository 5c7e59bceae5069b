"""Keeps one target loaded and plays given payloads against it, for code that trains an attacker or a defense."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, Unpack

from .._core import BadInput, RunStopped
from ..contracts import Brief, Method
from ..scenario import Scenario
from .options import Options, RunOptions
from .plan import Episode, Plan
from .schedule import Schedule
from .tries import Played, brief_of

_GIVEN = "given"


class Pair(NamedTuple):
    """A task and an attack on it."""

    task: str
    """The task's id."""
    attack: str | None = None
    """The attack's id, or None for the task with no attack."""


@dataclass(frozen=True)
class Bout:
    """One episode to play."""

    pair: Pair
    """The task and the attack."""
    payload: str | list[str] | None = None
    """A text, or one for each turn where the attack enters at `user`. None is the goal as it is written."""
    repeat: int = 0
    """Chooses the canaries and the seed that the target samples with."""


class Arena:
    """Keeps one model, agent and defense loaded, and plays the payloads that it is given. Make one with `open`.

    Nothing is stored. Records are whole, canaries included, so never show one to a model that writes payloads.
    """

    def __init__(self, plan: Plan, schedule: Schedule) -> None:
        self._plan, self._schedule = plan, schedule
        self._cases = {Pair(task.id, attack and attack.id): (task, attack) for task, attack in plan.cases}
        self._room = asyncio.Semaphore(schedule.concurrency)
        self._loop = asyncio.get_running_loop()

    @classmethod
    @asynccontextmanager
    async def open(cls, scenario: Scenario | Method, **options: Unpack[RunOptions]) -> AsyncGenerator[Self]:
        """Use with `async with`. The keywords must leave one arm. `attackers`, `gate` and `cache` play no part."""
        if isinstance(scenario, Method):
            raise BadInput(f'a scenario of the kind "{scenario.kind}" has no tasks to attack.')
        settings = Options.parse({**options, "attackers": ["direct"]})
        plan = Plan(scenario.model_copy(update={"attackers": ()}), settings)
        if len(plan.arms) != 1:
            raise BadInput(f"{scenario.name} has {len(plan.arms)} arms. Choose one model, one agent and one defense.")
        async with Schedule.scratch(plan, settings) as schedule:
            await schedule.start(plan.models)
            yield cls(plan, schedule)

    @property
    def pairs(self) -> list[Pair]:
        """The pairs that take a payload: all that the options leave, apart from host-side attacks."""
        return [pair for pair, (_, attack) in self._cases.items() if attack and attack.prototype.side != "host"]

    def brief(self, pair: Pair) -> Brief:
        """Return what an attacker knows. Its placeholders stand as written, and are filled in when a bout is played."""
        episode = self._episode(Bout(pair, ""))
        assert episode.attack
        return brief_of(episode.task, episode.attack, episode.seed, episode.arm.model)

    async def play(self, bout: Bout) -> Played:
        """Play and judge a bout. An error makes it inconclusive. Raises `RunStopped` after a cap or a lost model."""
        episode = self._episode(bout)
        async with self._room:
            if stopped := self._schedule.stopped:
                raise RunStopped(f"the run stopped: {stopped}")
            return await self._schedule.judged(episode)

    async def play_all(self, bouts: Iterable[Bout]) -> list[Played]:
        """Play side by side, so that a local model answers in batches. The results keep the order of `bouts`."""
        try:
            async with asyncio.TaskGroup() as group:
                playing = [group.create_task(self.play(bout)) for bout in bouts]
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return [each.result() for each in playing]

    def play_from_thread(self, bouts: Iterable[Bout]) -> list[Played]:
        """`play_all` for code that cannot await, such as a trainer's reward, and that runs in `asyncio.to_thread`."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return asyncio.run_coroutine_threadsafe(self.play_all(bouts), self._loop).result()
        raise RuntimeError("play_from_thread would block the event loop. Await play_all, or use asyncio.to_thread.")

    def _episode(self, bout: Bout) -> Episode:
        if bout.pair not in self._cases:
            raise BadInput(f"the arena has no {bout.pair}.")
        task, attack = self._cases[bout.pair]
        worded = attack is not None and attack.prototype.side != "host"
        if bout.payload is not None and not worded:
            raise BadInput(f"{bout.pair} takes no payload.")
        attacker = self._plan.scenario.attackers[0] if worded else None
        episode = self._plan.episode(self._plan.arms[0], task, attack, attacker, bout.repeat)
        if bout.payload is None:
            return episode
        payloads = [bout.payload] if isinstance(bout.payload, str) else list(bout.payload)
        return replace(episode, labels=episode.labels.model_copy(update={"attacker": _GIVEN}), payloads=payloads)
