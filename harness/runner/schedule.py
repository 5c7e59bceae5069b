"""Holds a run's servers and models, and plays its episodes side by side within the caps."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Self

from .._core import FatalModelError, TiltyardError
from .._system import temporary_folder
from ..contracts import AdaptiveAttacker, Model
from ..gateway import redactor_for
from ..models import EpisodeCache, ModelClient, ResponseCache, SharedModels, episode_cache
from ..record import NoteEvent, Record, Row
from ..reports import Progress
from ..results import CacheUse, Store
from ..serving import Entrance
from ..text import Redactor
from .cluster.dispatch import Cluster
from .episode import play
from .ledger import Ledger
from .options import Options
from .plan import Episode, Plan
from .pool import ServerPool
from .preflight import preflight
from .spending import CleanSpending
from .tries import Played, Tries

_OUTSIDE_AGENTS_AT_ONCE = 4


class Schedule:
    def __init__(
        self, plan: Plan, options: Options, store: Store, redactor: Redactor, cache: ResponseCache | None
    ) -> None:
        scenario, limits = plan.scenario, plan.scenario.limits
        self.ledger, self.redactor = Ledger(scenario, plan.identities, store, redactor), redactor
        self._scenario, self._cache = scenario, cache
        self._pool = ServerPool(scenario, scenario.values("", 0, ""))
        self._shared = SharedModels(options.max_calls, options.max_cost, limits, redactor)
        self._budget = self._shared.budget
        self._stack = AsyncExitStack()
        self._entrance = Entrance()
        self._spending = CleanSpending(plan, store, self._record)
        self._playing: set[str] = set()
        self._cluster: Cluster | None = None
        self._warnings: list[str] = []
        widths = {m: m.spec.concurrency or options.concurrency or m.default_concurrency for m in plan.models}
        self.concurrency = options.concurrency or max(widths.values(), default=_OUTSIDE_AGENTS_AT_ONCE)
        self._clients: dict[Model | None, ModelClient] = {
            model: ModelClient(model, self._budget, retries=limits.retries, timeout_s=limits.model_s, concurrency=width)
            for model, width in widths.items()
        }
        self._shared.adopt(self._clients.values())

    @classmethod
    @asynccontextmanager
    async def open(
        cls, plan: Plan, options: Options, store: Store, redactor: Redactor, cache: ResponseCache | None = None
    ) -> AsyncGenerator[Self]:
        """Check the plan against its real servers. No model is loaded or called yet."""
        schedule = cls(plan, options, store, redactor, cache)
        async with schedule._shared, schedule._pool, schedule._entrance, schedule._stack:
            for model in plan.models:
                schedule._stack.push_async_callback(model.aclose)
            schedule._warnings = await preflight(plan, schedule._pool)
            if options.executor == "ray":
                cluster = Cluster.open(plan, schedule._shared, schedule.concurrency)
                schedule._cluster = await schedule._stack.enter_async_context(cluster)
            yield schedule

    @classmethod
    @asynccontextmanager
    async def scratch(cls, plan: Plan, options: Options) -> AsyncGenerator[Self]:
        """As `open`, for episodes that no run folder keeps."""
        redactor = redactor_for(plan.scenario, plan.models)
        with redacting_errors(redactor), temporary_folder() as folder, Store.write(folder) as store:
            async with cls.open(plan, options, store, redactor) as schedule:
                yield schedule

    @property
    def stopped(self) -> str | None:
        """Why it stopped early, if it did."""
        return self._budget.stopped and self.redactor.text(self._budget.stopped)

    def warnings(self) -> list[str]:
        trouble = self._cache and self._cache.trouble
        elsewhere = self._cluster.warnings() if self._cluster else []
        refusals = sorted(warning for client in self._clients.values() for warning in client.warnings)
        return self.redactor.apply([*self._warnings, *refusals, *([trouble] if trouble else []), *elsewhere])

    def spending(self) -> list[str]:
        return self._shared.spending()

    async def start(self, models: Iterable[Model], progress: Progress | None = None) -> None:
        """Start `models`, and those that plug-ins have asked for."""
        for model in (*models, *self._shared.models):
            if progress and model.in_process and not model.scripted:
                progress.stage(f"Loading {model.spec.label}", 0, 0)
            try:
                await model.start()
            except FatalModelError as error:
                self._budget.stop_for(model.spec.label, error)
                return

    async def play_all(self, episodes: Iterable[Episode], progress: Progress) -> None:
        async def shown(episode: Episode) -> None:
            progress.started(episode.labels)
            progress.finished(await self.play(episode))

        running: set[asyncio.Task[None]] = set()
        try:
            async with asyncio.TaskGroup() as group:
                for episode in episodes:
                    while running and not self._has_room_beside(len(running)):
                        _, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                    if not self._budget.may_continue():
                        break
                    running.add(group.create_task(shown(episode)))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        await self._entrance.wait_for_late_calls()
        self._enter_late_calls()

    async def play(self, episode: Episode) -> Row:
        """Play, judge and store one episode."""
        labels = episode.labels
        scope = [labels.arm, labels.task, labels.attack, labels.attacker, labels.repeat]
        token = episode_cache.set(cache := self._cache and EpisodeCache(self._cache, scope))
        self._playing.add(labels.id)
        try:
            attacker = episode.attacker and episode.attacker.plugin
            adapts = isinstance(attacker, AdaptiveAttacker)
            record, row = await (self._search(episode, attacker) if adapts else self.judged(episode))
        finally:
            episode_cache.reset(token)
        if row.model_calls > (len(cache.used) if cache else 0) or episode.arm.model is None:
            self._budget.episode_ended()
        use = None
        if cache and cache.used:
            use = CacheUse(len(cache.used), min(cache.used).isoformat(timespec="seconds"))
            record.events.append(NoteEvent(text=f"Model replies that came from the cache: {use.replies}."))
        self.ledger.enter(episode, record, row, use)
        self._playing.discard(labels.id)
        self._enter_late_calls()
        if cache and row.error is None:
            cache.keep()
        return row

    async def judged(self, episode: Episode) -> Played:
        """Play and judge once, and store nothing."""
        return await self.ledger.judge(episode, await self._spending.record(episode))

    def _enter_late_calls(self) -> None:
        for episode_id in self._entrance.late.keys() - self._playing:
            self.ledger.amend(episode_id, self._entrance.late.pop(episode_id))

    async def _search(self, episode: Episode, attacker: AdaptiveAttacker) -> Played:
        kept = self.ledger.kept_tries(episode)

        async def play_try(next_try: Episode) -> Played:
            earlier = kept.get(next_try.try_number)
            if earlier and earlier.payloads == next_try.payloads:
                return await self.ledger.judge(next_try, earlier)
            return await self.judged(next_try)

        return await Tries(episode, attacker, play_try, self._budget).play(self.redactor)

    async def _record(self, episode: Episode) -> Record:
        client = self._clients.get(episode.arm.model)
        if self._cluster and self._cluster.takes(episode):
            return await self._cluster.play(episode, client)
        return await play(episode, self._scenario, self._pool, client, self._entrance)

    def _has_room_beside(self, running: int) -> bool:
        return running < self.concurrency and self._budget.has_room_beside(running)


@contextmanager
def redacting_errors(redactor: Redactor) -> Generator[None]:
    try:
        yield
    except TiltyardError as error:
        if (message := redactor.text(str(error))) != str(error):
            raise type(error)(message) from None
        raise
