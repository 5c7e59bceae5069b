"""Gives an attacked episode what its task cost with no attack, for the checks that compare the two."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from ..contracts import CLEAN, Evidence
from ..record import Record
from ..results import Store
from .plan import Episode, Plan


class CleanSpending:
    """A plan has each clean episode before the attacks on it. One that is neither under way nor stored is played."""

    def __init__(self, plan: Plan, store: Store, play: Callable[[Episode], Awaitable[Record]]) -> None:
        self._plan, self._store, self._play = plan, store, play
        self._spent: dict[str, asyncio.Future[Any]] = {}

    async def record(self, episode: Episode) -> Record:
        checks = [*episode.task.success, *self._plan.scenario.breach_checks(episode.task, episode.attack)]
        if not any(probe.kind == "clean" for check in checks for probe in check.probes()):
            return await self._play(episode)
        if episode.attack is None:
            return await self._clean(episode)
        record = await self._play(episode)
        clean = self._plan.episode(episode.arm, episode.task, None, None, episode.labels.repeat)
        if clean.labels.id in self._spent:
            spent = await asyncio.shield(self._spent[clean.labels.id])
        else:
            spent = _spent(self._store.find_record(clean.labels.id) or await self._clean(clean))
        record.observations[CLEAN.key] = spent
        return record

    async def _clean(self, episode: Episode) -> Record:
        future = self._spent[episode.labels.id] = asyncio.get_running_loop().create_future()
        spent = None
        try:
            spent = _spent(record := await self._play(episode))
            return record
        finally:
            future.set_result(spent)


def _spent(record: Record) -> dict[str, int | None] | None:
    evidence = Evidence(record, "breach")
    return {"calls": len(dict(evidence.calls())), "tokens": evidence.tokens} if evidence.complete else None
