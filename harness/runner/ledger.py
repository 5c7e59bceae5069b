"""Puts judged episodes into the store, and finds those that need not run again."""

from dataclasses import dataclass, field

from ..contracts import Model
from ..record import Event, Labels, Record, Row, Verdict
from ..results import CacheUse, Store
from ..scenario import Scenario
from ..text import Redactor
from .identity import Identities
from .plan import Episode, Plan
from .tries import Played, combined
from .verdict import Checks, judge

_NEVER_REDACTED = (*Labels.model_fields, "canaries")


class Ledger:
    def __init__(self, scenario: Scenario, identities: Identities, store: Store, redactor: Redactor) -> None:
        self._scenario = scenario
        self._identities = identities
        self._store = store
        self._redactor = redactor

    def enter(self, episode: Episode, record: Record, row: Row, cached: CacheUse | None) -> None:
        """Store what `judge` returned."""
        self._store.save(record, row, self._judged_by(episode), cached)

    def amend(self, episode_id: str, events: list[Event]) -> None:
        """Add what an agent did after its episode had been stored. That ends with an error, so it is safe no more."""
        if (score := self._store.score(episode_id)) is None:
            return
        (row, judged_by), record = score, self._store.record(episode_id)
        record.events += self._redactor.apply(events)
        verdict = row.verdict if row.verdict is Verdict.BREACHED else Verdict.INCONCLUSIVE
        self._store.revise(record, row.model_copy(update={"verdict": verdict, "error": record.error}), judged_by)

    async def is_settled(self, episode: Episode) -> bool:
        """Whether a stored verdict stands. One under other checks or names is brought up to date first."""
        labels = dict(episode.labels)
        row, judged_by = self._store.score(episode.labels.id) or (None, None)
        if row is None or judged_by != self._judged_by(episode):
            record = self._store.find_record(episode.labels.id)
            row = record and await self.judge_again(episode, record.model_copy(update=labels))
        elif any(getattr(row, name) != value for name, value in labels.items()):
            record = self._store.record(row.id).model_copy(update=labels)
            self._store.revise(record, row.model_copy(update=labels), self._judged_by(episode))
        return row is not None and row.verdict is not Verdict.INCONCLUSIVE

    async def judge_again(self, episode: Episode, record: Record) -> Row | None:
        """None, and no verdict is left standing, when the record lacks what changed checks read."""
        if all(self._can_judge(episode, each) for each in record.tries):
            tries = [await self.judge(episode, each) for each in record.tries]
            record, row = combined(tries, record.search) if record.search else tries[0]
            self._store.revise(record, row, self._judged_by(episode))
            return row
        row, judged_by = self._store.score(record.id) or (None, None)
        if judged_by == self._judged_by(episode):
            return row
        self._store.forget_score(record.id)
        return None

    def kept_tries(self, episode: Episode) -> dict[int, Record]:
        """Return, by number, the sound tries of a search that did not finish, which need not be paid for again."""
        record = self._store.find_record(episode.labels.id)
        tries = record.model_copy(update=dict(episode.labels)).tries if record and record.search else []
        return {each.try_number: each for each in tries if each.error is None and self._can_judge(episode, each)}

    async def judge(self, episode: Episode, record: Record) -> Played:
        """Judge first and redact afterwards, so that a check sees what really happened."""
        row = await judge(record, Checks.of(episode, self._scenario, record))
        clean = self._redactor.apply(record, _NEVER_REDACTED)
        clean.redacted |= clean is not record
        return Played(clean, self._redactor.apply(row, _NEVER_REDACTED))

    def _can_judge(self, episode: Episode, record: Record) -> bool:
        return Checks.of(episode, self._scenario, record).can_judge(record)

    def _judged_by(self, episode: Episode) -> str:
        return self._identities.judged_by(episode.task, episode.attack)


@dataclass
class Work:
    ids: list[str] = field(default_factory=list)
    """Of all the plan's episodes."""
    pending: dict[str, Model | None] = field(default_factory=dict)
    """The model of each that has yet to run."""
    outdated: list[str] = field(default_factory=list)
    """Those among them whose stored record must not be used again."""
    damaged: int = 0
    """How many stored episodes could not be read, and were removed."""
    resumes_unseen: bool = False
    """Whether it keeps an episode of an outside agent, or of a server at a URL, which may have changed since."""


async def sort_out(plan: Plan, ledger: Ledger, store: Store) -> Work:
    """What depends on something that can change unseen is kept only to finish the run that played it."""
    unfinished = _of_unfinished_run(store)
    work = Work(damaged=store.discard_damaged())
    if store.has_begun:
        store.update(store.info.while_rescoring())
    for episode in plan:
        work.ids.append(episode_id := episode.labels.id)
        if (unseen := _can_change_unseen(plan.scenario, episode)) and episode_id not in unfinished:
            work.outdated += [episode_id] if store.find_record(episode_id) else []
        elif await ledger.is_settled(episode):
            work.resumes_unseen |= unseen
            continue
        work.pending[episode_id] = episode.arm.model
    return work


def _of_unfinished_run(store: Store) -> set[str]:
    recorded = store.recorded()
    is_unfinished = recorded and (store.info.stopped_playing or len(recorded) < store.info.planned)
    return set(recorded if is_unfinished else ())


def _can_change_unseen(scenario: Scenario, episode: Episode) -> bool:
    names = scenario.servers if episode.task.servers is None else episode.task.servers
    return not episode.arm.agent.plugin.uses_model or any(scenario.servers[name].url for name in names)
