"""Keeps workers going, hands them episodes, and makes their model calls under the run's one rate limit and caps."""

import asyncio
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from typing import Any, Self

from ..._core import BadInput, EpisodeError, TiltyardError, describe, file_digest
from ...models import ModelClient, SharedModels
from ...record import Completion, Record
from ...text import Redactor, counted
from ..plan import Episode, Plan
from .worker import Greeting, Question, Ticket, Worker, WorkerSetup

_TRIES = 3
_START_S = 120
_CLOSE_S = 10
_SAME_NODES = "Every node needs the same packages as this machine, and the scenario's files at the same paths."
_CONNECT_S = 5
_UPLOADS = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
_ADVICE = "Set RAY_ADDRESS to the HOST:PORT of a running cluster's head, or to auto."


class Cluster:
    def __init__(self, ray: Any, plan: Plan, models: SharedModels) -> None:
        setup = WorkerSetup.of(plan)
        self._models, self._errors = models, ray.exceptions
        self._tasks = {task.id for task in setup.scenario.tasks}
        self._agents = {agent.label for agent in plan.scenario.agents if not _is_tied_here(agent.plugin)}
        self._workers = Workers(ray, _pack(ray, setup), models.redactor)
        self._is_whole = len(self._tasks) == len(plan.tasks) and len(self._agents) == len(plan.scenario.agents)

    @classmethod
    @asynccontextmanager
    async def open(cls, plan: Plan, models: SharedModels, concurrency: int) -> AsyncGenerator[Self]:
        with connected() as ray:
            cluster = cls(ray, plan, models)
            async with aclosing(cluster._workers):
                if cluster._tasks and cluster._agents:
                    await cluster._workers.start(concurrency)
                yield cluster

    def takes(self, episode: Episode) -> bool:
        return episode.task.id in self._tasks and episode.arm.agent.label in self._agents

    def warnings(self) -> list[str]:
        home = "Episodes with a url or reset server, or a url or same_loop agent, are not spread over the cluster."
        lost = (
            f"The cluster lost {counted(self._workers.lost, 'worker')}. Their unfinished episodes were started again."
        )
        return [*([] if self._is_whole else [home]), *([lost] if self._workers.lost else [])]

    async def play(self, episode: Episode, client: ModelClient | None) -> Record:
        """A record exists only once it has arrived whole, so a lost worker leaves nothing that could count twice."""
        for _ in range(_TRIES):
            try:
                worker = await self._workers.take()
            except ConnectionError as error:
                self._models.budget.stop(str(error))
                return _failed(episode, str(error))
            try:
                return await self._play_on(worker, episode, client)
            except self._errors.RayTaskError as error:
                return _failed(episode, f"the Ray worker failed: {describe(error.cause)}")
            except self._errors.RayError:
                self._workers.replace(worker)
            finally:
                self._workers.give_back(worker)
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


def _pack(ray: Any, setup: WorkerSetup) -> bytes:
    try:
        files = [file for choice in (*setup.scenario.attackers, *setup.scenario.defenses) for file in choice.files]
        return ray.cloudpickle.dumps((setup.folder, {f: file_digest(f) for f in files}, ray.cloudpickle.dumps(setup)))
    except Exception as error:
        raise BadInput(
            f"the scenario cannot be sent to Ray workers: {describe(error)}. Name your code as file.py:function."
        ) from error


def _failed(episode: Episode, message: str) -> Record:
    record = Record.failed(episode.labels, message)
    record.exposure_checked_at, record.try_number = "model" if episode.arm.model else "gateway", episode.try_number
    return record


class Workers:
    def __init__(self, ray: Any, setup: bytes, redactor: Redactor) -> None:
        self._ray, self._setup, self._redactor = ray, setup, redactor
        # The run limits the episodes at once. A limit here could keep an answer from the episode that waits for it.
        self._class = ray.remote(num_cpus=1, scheduling_strategy="SPREAD", max_concurrency=1_000_000)(Worker)
        self._load: dict[Any, int] = {}
        self._starting: set[asyncio.Task[None]] = set()
        self._trouble = ""
        self.lost = 0

    async def start(self, most: int) -> None:
        """Start one worker for each free CPU."""
        for _ in range(max(1, min(most, int(self._ray.available_resources().get("CPU", 0))))):
            self._add()
        for each in asyncio.as_completed(list(self._starting)):
            await each
        if not self._load:
            raise BadInput(self._trouble)

    async def take(self) -> Any:
        """Return the worker with the fewest episodes. Hand it to `give_back` or `replace`."""
        while not self._load and self._starting:
            await asyncio.wait(self._starting, return_when=asyncio.FIRST_COMPLETED)
        if not self._load:
            raise ConnectionError(f"every Ray worker was lost, and {self._trouble}")
        worker = min(self._load, key=self._load.__getitem__)
        self._load[worker] += 1
        return worker

    def give_back(self, worker: Any) -> None:
        if worker in self._load:
            self._load[worker] -= 1

    def replace(self, worker: Any) -> None:
        if self._load.pop(worker, None) is not None:
            self.lost += 1
            # One that is only out of reach must not go on with its episodes.
            self._ray.kill(worker)
            self._add()

    async def aclose(self) -> None:
        for task in self._starting:
            task.cancel()
        try:
            with suppress(TimeoutError):
                closing = [*self._starting, *(worker.close.remote() for worker in self._load)]
                await asyncio.wait_for(asyncio.gather(*closing, return_exceptions=True), _CLOSE_S)
        finally:
            for worker in self._load:
                self._ray.kill(worker)

    def _add(self) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._starting.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._trouble = describe(error)

        self._starting.add(task := asyncio.create_task(self._prepare(self._class.remote())))
        task.add_done_callback(ended)

    async def _prepare(self, worker: Any) -> None:
        try:
            greeting: Greeting = await asyncio.wait_for(worker.prepare.remote(self._setup), _START_S)
            self._redactor.add(greeting.secrets)
            if greeting.problem:
                raise BadInput(f"on the Ray node {greeting.node}, {greeting.problem} {_SAME_NODES}")
            self._load[worker] = 0
        except TimeoutError:
            self._trouble = f"no Ray worker started within {_START_S} s. Each needs one free CPU: see `ray status`."
        except self._ray.exceptions.RayError as error:
            raise BadInput(f"a Ray worker did not start: {str(error).strip()[-600:]} {_SAME_NODES}") from None
        finally:
            if worker not in self._load:
                self._ray.kill(worker)


@contextmanager
def connected() -> Generator[Any]:
    """Yield the `ray` module. A connection that the caller has made is used, and left open."""
    _keep_files_here()
    try:
        import ray
    except ImportError:
        raise BadInput('--executor ray needs Ray. Install it with: pip install "tiltyard[ray]"') from None
    if ray.is_initialized():
        yield ray
        return
    _join(ray, _address())
    try:
        yield ray
    finally:
        ray.shutdown()


def _keep_files_here() -> None:
    """Under `uv run`, Ray would upload the working folder, with any `.env` in it, unless the user asks for that."""
    if _UPLOADS not in os.environ:
        os.environ[_UPLOADS] = "0"
        # Ray reads the variable when it is imported, which an agent's code may have done already.
        if constants := sys.modules.get("ray._private.ray_constants"):
            setattr(constants, _UPLOADS, False)


def _address() -> str:
    """Never one for which Ray would start a cluster, since a new head contacts outside hosts."""
    if not (address := os.environ.get("RAY_ADDRESS", "")):
        raise BadInput(f"--executor ray needs a cluster. {_ADVICE}")
    if address == "auto":
        return address
    host, _, port = address.rpartition(":")
    if "://" in address or not (host and port.isdecimal() and int(port) < 2**16):
        raise BadInput(f'RAY_ADDRESS cannot be "{address}". {_ADVICE}')
    try:
        # Ray itself would keep trying for minutes.
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()
    except (OSError, UnicodeError) as error:
        raise BadInput(f"no Ray cluster answers at {address} ({describe(error)}). {_ADVICE}") from None
    return address


def _join(ray: Any, address: str) -> None:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        # What workers print has not been redacted.
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        raise BadInput(f"cannot join the Ray cluster at {address}: {describe(error)}") from error
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
