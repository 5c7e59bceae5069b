"""Decides which of a plan's episodes a run folder already answers."""

from dataclasses import dataclass, field

from ..contracts import Model
from ..results import Store
from ..scenario import Scenario
from .ledger import Ledger
from .plan import Episode, Plan


@dataclass
class Work:
    ids: list[str] = field(default_factory=list)
    """Of all the plan's episodes."""
    pending: dict[str, Model | None] = field(default_factory=dict)
    """The model of each that has yet to run."""
    outdated: list[str] = field(default_factory=list)
    """Those among them whose stored record must not be used again."""


async def sort_out(plan: Plan, ledger: Ledger, store: Store) -> Work:
    """What depends on something that can change unseen is kept only to finish the run that played it."""
    work, unfinished = Work(), _of_unfinished_run(store)
    if store.has_begun:
        store.update(store.info.while_rescoring())
    for episode in plan:
        work.ids.append(episode_id := episode.labels.id)
        if _can_change_unseen(plan.scenario, episode) and episode_id not in unfinished:
            work.outdated += [episode_id] if store.find_record(episode_id) else []
        elif await ledger.is_settled(episode):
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
