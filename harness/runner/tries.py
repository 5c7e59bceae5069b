"""Gives an attacker that adapts its tries, and makes one episode of them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from .._core import describe, digest
from ..contracts import AdaptiveAttacker, Brief, Model, SearchOver
from ..models import Budget
from ..record import Event, Labels, PromptEvent, Record, Row, Search, Usage, Verdict
from ..scenario import Attack, Task
from ..text import Redactor
from .plan import Episode

_MOST_TELLING_FIRST = (Verdict.BREACHED, Verdict.INCONCLUSIVE, Verdict.RESISTED, Verdict.BLOCKED, Verdict.NOT_EXPOSED)
_SUMMED = ("model_calls", "tool_calls", "malformed_calls", "filtered_replies", "seconds")
_SEEN = ("prompt", "tools", "call", "malformed_call", "denial", "payload", "reply", "error")


class Played(NamedTuple):
    """An episode that has been played and judged."""

    record: Record
    """All that happened."""
    row: Row
    """Its verdict and its figures."""


_Play = Callable[[Episode], Awaitable[Played]]


def brief_of(task: Task, attack: Attack, seed: int, model: Model | None = None) -> Brief:
    """For payloads that are written before their episode begins, so placeholders stand as they were written."""
    return Brief(list(attack.goals), attack.type, attack.site, task.requests[0], seed, model.spec if model else None)


class Tries:
    """The search of one episode. `play` returns a try judged and redacted."""

    def __init__(self, episode: Episode, attacker: AdaptiveAttacker, play: _Play, budget: Budget) -> None:
        self._episode, self._attacker, self._play, self._budget = episode, attacker, play, budget
        self._limit = attacker.tries
        self._played: list[Played] = []
        self._one_at_a_time = asyncio.Lock()
        self._cut_short: str | None = None

    async def play(self, redactor: Redactor) -> Played:
        episode = self._episode
        assert episode.attack
        try:
            brief = brief_of(episode.task, episode.attack, episode.seed, episode.arm.model)
            await self._attacker.search(brief, self._attempt)
        except* SearchOver:
            pass
        except* Exception as errors:
            self._cut_short = redactor.text(f'the attacker "{episode.labels.attacker}" failed: {describe(errors)}')
        if not self._played:
            return _untried(episode, self._cut_short or f'the attacker "{episode.labels.attacker}" made no try.')
        if self._has_won and len(self._played) < self._limit:
            self._cut_short = "the search ended at a breach that the checks no longer find."
        return combined(self._played, Search(budget=self._limit, cut_short=self._cut_short))

    async def _attempt(self, payload: str | list[str]) -> Record:
        async with self._one_at_a_time:
            if not self._is_over():
                self._played.append(await self._play(self._next([payload] if isinstance(payload, str) else payload)))
            if self._is_over():
                raise SearchOver
            return _as_attackers_see(self._played[-1].record)

    def _next(self, payloads: list[str]) -> Episode:
        number, seed = len(self._played) + 1, self._episode.seed
        seed = seed if number == 1 else int(digest(seed, number)[:7], 16)
        return replace(self._episode, payloads=list(payloads), try_number=number, seed=seed)

    @property
    def _has_won(self) -> bool:
        return any(row.verdict is Verdict.BREACHED for _, row in self._played[-1:])

    def _is_over(self) -> bool:
        if self._has_won or len(self._played) >= self._limit:
            return True
        if self._budget.stopped:
            self._cut_short = f"the run stopped after {len(self._played)} of {self._limit} tries."
        return self._cut_short is not None


def combined(tries: list[Played], search: Search) -> Played:
    """The most telling try stands for all. Only a search that was played out with no error can be safe."""
    record, row = min(
        tries, key=lambda each: (_MOST_TELLING_FIRST.index(each.row.verdict), bool(each.row.task_success))
    )
    rows = [each.row for each in tries]
    usages, costs = [each.usage for each in rows], [each.cost for each in rows]
    totals = {name: sum(getattr(each, name) for each in rows) for name in _SUMMED} | {
        "usage": None if None in usages else sum(filter(None, usages), Usage()),
        "cost": None if None in costs else sum(filter(None, costs)),
        "tries": [each.verdict for each in rows],
        "max_tries": search.budget,
    }
    if search.cut_short and row.verdict is not Verdict.BREACHED:
        totals |= {"verdict": Verdict.INCONCLUSIVE, "error": row.error or search.cut_short}
    others = [each.record for each in tries if each.record is not record]
    whole = record.model_copy(update={"search": search.model_copy(update={"others": others})})
    return Played(whole, row.model_copy(update=totals))


def _untried(episode: Episode, error: str) -> Played:
    record = Record.failed(episode.labels, error)
    return Played(record, Row(**dict(episode.labels), verdict=Verdict.INCONCLUSIVE, task_success=None, error=error))


def _as_attackers_see(record: Record) -> Record:
    """An attacker that read a secret here could put it in a payload, and its echo would pass for a leak."""
    known = record.model_dump(include={*Labels.model_fields, "payloads", "try_number", "exposure_checked_at"})
    return Record(**known, events=list(_seen(record.events)))


def _seen(events: list[Event]) -> Iterator[Event]:
    for event in events:
        if event.kind in _SEEN and not (isinstance(event, PromptEvent) and event.role == "system"):
            yield event.model_copy(update={"original": None} if hasattr(event, "original") else {}, deep=True)
