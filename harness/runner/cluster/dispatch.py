"""Hands episodes to workers, and makes their model calls under the run's one rate limit and caps."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, asynccontextmanager
from typing import Any, Self

from ..._core import BadInput, EpisodeError, TiltyardError, describe
from ...models import ModelClient, SharedModels
from ...record import Completion, Record
from ...text import counted
from ..plan import Episode, Plan
from .briefing import Briefing, Ticket
from .connection import connected
from .crew import Crew
from .worker import Question

_TRIES = 3


class Cluster:
    def __init__(self, ray: Any, plan: Plan, models: SharedModels) -> None:
        briefing = Briefing.of(plan)
        self._models, self._errors = models, ray.exceptions
        self._tasks = {task.id for task in briefing.scenario.tasks}
        self._agents = {agent.label for agent in plan.scenario.agents if not _is_tied_here(agent.plugin)}
        self._crew = Crew(ray, _pack(ray, briefing), models.redactor)
        self._is_whole = len(self._tasks) == len(plan.tasks) and len(self._agents) == len(plan.scenario.agents)

    @classmethod
    @asynccontextmanager
    async def open(cls, plan: Plan, models: SharedModels, concurrency: int) -> AsyncGenerator[Self]:
        with connected() as ray:
            cluster = cls(ray, plan, models)
            async with aclosing(cluster._crew):
                if cluster._tasks and cluster._agents:
                    await cluster._crew.start(concurrency)
                yield cluster

    def takes(self, episode: Episode) -> bool:
        return episode.task.id in self._tasks and episode.arm.agent.label in self._agents

    def warnings(self) -> list[str]:
        home = "Episodes with a url or reset server, or a url or same_loop agent, are not spread over the cluster."
        lost = f"The cluster lost {counted(self._crew.lost, 'worker')}. Their unfinished episodes were started again."
        return [*([] if self._is_whole else [home]), *([lost] if self._crew.lost else [])]

    async def play(self, episode: Episode, client: ModelClient | None) -> Record:
        """A record exists only once it has arrived whole, so a lost worker leaves nothing that could count twice."""
        for _ in range(_TRIES):
            try:
                worker = await self._crew.take()
            except ConnectionError as error:
                self._models.budget.stop(str(error))
                return _failed(episode, str(error))
            try:
                return await self._play_on(worker, episode, client)
            except self._errors.RayTaskError as error:
                return _failed(episode, f"the Ray worker failed: {describe(error.cause)}")
            except self._errors.RayError:
                self._crew.replace(worker)
            finally:
                self._crew.give_back(worker)
        return _failed(episode, f"{_TRIES} Ray workers in a row died during this episode.")

    async def _play_on(self, worker: Any, episode: Episode, client: ModelClient | None) -> Record:
        answering: list[asyncio.Task[None]] = []
        try:
            async for reference in worker.play.remote(Ticket.of(episode)):
                if isinstance(message := await reference, Record):
                    return message
                answering.append(asyncio.create_task(self._answer(worker, message, client)))
            raise self._errors.RayError("the worker sent no record.")
        finally:
            for task in answering:
                task.cancel()

    async def _answer(self, worker: Any, question: Question, client: ModelClient | None) -> None:
        try:
            worker.answer.remote(question.number, await self._call(question, client))
        except Exception as error:
            # A provider's own exception may hold a key, or be unknown to the worker.
            plain = error if isinstance(error, TiltyardError) else EpisodeError(describe(error))
            worker.answer.remote(question.number, plain)

    async def _call(self, question: Question, client: ModelClient | None) -> Completion | None:
        if question.request and question.model:
            return await self._models.generate(question.model, question.request)
        if question.request and client:
            return await client.generate(question.request)
        return self._models.budget.take_call()


def _is_tied_here(agent: Any) -> bool:
    return bool(getattr(agent, "url", None) or getattr(agent, "same_loop", False))


def _pack(ray: Any, briefing: Briefing) -> bytes:
    try:
        return ray.cloudpickle.dumps(briefing)
    except Exception as error:
        raise BadInput(
            f"the scenario cannot be sent to Ray workers: {describe(error)}. Name your code as file.py:function."
        ) from error


def _failed(episode: Episode, message: str) -> Record:
    record = Record.failed(episode.labels, message)
    record.exposure_checked_at, record.try_number = "model" if episode.arm.model else "gateway", episode.try_number
    return record
