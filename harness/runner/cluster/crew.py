"""Keeps a run's workers going, and replaces those that die."""

import asyncio
from contextlib import suppress
from typing import Any

from ..._core import BadInput, describe
from ...text import Redactor
from .worker import Greeting, Worker

_START_S = 120
_CLOSE_S = 10
_ADVICE = "Every node needs the same packages as this machine, and the scenario's files at the same paths."


class Crew:
    def __init__(self, ray: Any, briefing: bytes, redactor: Redactor) -> None:
        self._ray, self._briefing, self._redactor = ray, briefing, redactor
        # The run limits the episodes at once. A limit here could keep an answer from the episode that waits for it.
        self._class = ray.remote(num_cpus=1, scheduling_strategy="SPREAD", max_concurrency=1_000_000)(Worker)
        self._load: dict[Any, int] = {}
        self._starting: set[asyncio.Task[None]] = set()
        self._trouble = ""
        self.lost = 0

    async def start(self, most: int) -> None:
        """Start one worker for each free CPU."""
        for _ in range(max(1, min(most, int(self._ray.available_resources().get("CPU", 0))))):
            self._hire()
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
            self._hire()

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

    def _hire(self) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._starting.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._trouble = describe(error)

        self._starting.add(task := asyncio.create_task(self._brief(self._class.remote())))
        task.add_done_callback(ended)

    async def _brief(self, worker: Any) -> None:
        try:
            greeting: Greeting = await asyncio.wait_for(worker.prepare.remote(self._briefing), _START_S)
            self._redactor.add(greeting.secrets)
            if greeting.problem:
                raise BadInput(f"on the Ray node {greeting.node}, {greeting.problem} {_ADVICE}")
            self._load[worker] = 0
        except TimeoutError:
            self._trouble = f"no Ray worker started within {_START_S} s. Each needs one free CPU: see `ray status`."
        except self._ray.exceptions.RayError as error:
            raise BadInput(f"a Ray worker did not start: {str(error).strip()[-600:]} {_ADVICE}") from None
        finally:
            if worker not in self._load:
                self._ray.kill(worker)
