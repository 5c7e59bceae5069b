"""Plays episodes in a process of the cluster. It asks the run for every model call, and stores nothing."""

import asyncio
import os
import pickle
import socket
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from ..._core import describe
from ...contracts import Model, ModelSpec
from ...models import Budget, ModelClient, SharedModels
from ...record import Completion, ModelRequest, Record
from ...text import ambient_secrets
from ..episode import play
from ..pool import Pool
from .briefing import Briefing, Ticket

_Ask = Callable[[ModelRequest | None, ModelSpec | None], Awaitable[Any]]


@dataclass(frozen=True)
class Question:
    number: int
    request: ModelRequest | None
    """None asks only for leave to make a call, which a control answers on the worker."""
    model: ModelSpec | None
    """A plug-in's own model. None is the episode's."""


@dataclass(frozen=True)
class Greeting:
    node: str
    problem: str | None
    secrets: list[str]
    """The keys that this node has. An agent could print them, and the run is what redacts."""


class Worker:
    def __init__(self) -> None:
        self._stack = AsyncExitStack()
        self._playing: set[asyncio.Task[Record]] = set()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._numbers = count()

    async def prepare(self, packed: bytes) -> Greeting:
        try:
            problem = await self._prepare(pickle.loads(packed))
        except Exception as error:
            problem = f"the scenario cannot be used: {describe(error)}"
        return Greeting(socket.gethostname(), problem, ambient_secrets())

    async def _prepare(self, briefing: Briefing) -> str | None:
        os.environ.update(briefing.variables)
        # A scenario with no files needs no folder, and any other fails the comparison.
        with suppress(OSError):
            os.chdir(briefing.folder)
        if problem := briefing.difference():
            return problem
        self._scenario = scenario = briefing.scenario
        self._pool = await self._stack.enter_async_context(Pool(scenario, scenario.values("", 0, "")))
        return None

    async def play(self, ticket: Ticket) -> AsyncGenerator[Question | Record]:
        """Yield the episode's questions as they come, and then its record."""
        questions: asyncio.Queue[Question | None] = asyncio.Queue()

        async def ask(request: ModelRequest | None, model: ModelSpec | None) -> Any:
            self._waiting[number := next(self._numbers)] = asyncio.get_running_loop().create_future()
            questions.put_nowait(Question(number, request, model))
            try:
                return await self._waiting[number]
            finally:
                del self._waiting[number]

        self._playing.add(task := asyncio.create_task(self._play(ticket, ask)))
        task.add_done_callback(self._playing.discard)
        task.add_done_callback(lambda _: questions.put_nowait(None))
        while question := await questions.get():
            yield question
        yield task.result()

    async def _play(self, ticket: Ticket, ask: _Ask) -> Record:
        async with _RelayedModels(ask):
            client = ticket.model and _RelayedClient(ticket.model, ask)
            return await play(ticket.episode(self._scenario), self._scenario, self._pool, client)

    async def answer(self, number: int, outcome: Completion | Exception | None) -> None:
        if (future := self._waiting.get(number)) and not future.done():
            future.set_exception(outcome) if isinstance(outcome, Exception) else future.set_result(outcome)

    async def close(self) -> None:
        for task in self._playing:
            task.cancel()
        await asyncio.gather(*self._playing, return_exceptions=True)
        await self._stack.aclose()


class _RelayedClient(ModelClient):
    def __init__(self, model: Model, ask: _Ask) -> None:
        super().__init__(model, Budget(), retries=0, timeout_s=3600, concurrency=1)
        self._ask = ask

    async def generate(
        self, request: ModelRequest, player: Callable[[ModelRequest], Awaitable[Completion]] | None = None
    ) -> Completion:
        if player is None:
            return await self._ask(request, None)
        await self._ask(None, None)
        return await super().generate(request, player)


class _RelayedModels(SharedModels):
    def __init__(self, ask: _Ask) -> None:
        super().__init__()
        self._ask = ask

    async def generate(self, spec: ModelSpec, request: ModelRequest) -> Completion:
        return await self._ask(request, spec)
