"""Keeps the hooks of a conversation with large values from holding up all the others."""

import asyncio
import contextvars
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

import anyio

from ...record import Denial, ToolCall, ToolResult
from ...session import Form, Session

T = TypeVar("T")
_LARGE = 16_000
"""Characters. Below this, a hook takes about as long as the rest of a call."""
# A thread is made only when none is free, and one may wait for a person.
_THREADS = ThreadPoolExecutor(sys.maxsize, "hooks")


@dataclass
class Habits:
    """What all sessions have seen of one stack of defenses."""

    waits: bool = False
    """A hook has waited for something other than a person. Its client may belong to the event loop."""


class ThreadedSession(Session):
    """From its first large value on, its hooks run in a thread: they may look at that value again at any call."""

    def __init__(self, habits: Habits, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._habits, self._loop = habits, asyncio.get_running_loop()
        self._is_heavy = False
        self._questions = 0

    async def prompt(self, role: Literal["system", "user"], text: str) -> str | Denial:
        return await self._run(partial(super().prompt, role, text), text)

    async def admit(self, call: ToolCall, **options: Any) -> ToolCall | Denial:
        return await self._run(partial(super().admit, call, **options), call.args)

    async def deliver(self, call: ToolCall, result: ToolResult, site: str | None = None) -> ToolResult:
        return await self._run(partial(super().deliver, call, result, site), [result.content, result.structured])

    async def reply(self, text: str, **options: Any) -> str:
        return await self._run(partial(super().reply, text, **options), text)

    async def ask(self, asker: str, call: ToolCall, question: str, form: Form) -> dict[str, Any] | None:
        self._questions += 1
        asking = super().ask(asker, call, question, form)
        if asyncio.get_running_loop() is self._loop:
            return await asking
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asking, self._loop))

    async def _run(self, work: Callable[[], Coroutine[Any, Any, T]], value: object) -> T:
        self._is_heavy = self._is_heavy or len(str(value)) > _LARGE
        if self._is_heavy and not self._habits.waits:
            return await _in_thread(partial(self._watched, work))
        return await self._watched(work)

    async def _watched(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        questions, turns_of_the_loop = self._questions, []
        marker = asyncio.get_running_loop().call_soon(turns_of_the_loop.append, 1)
        try:
            return await work()
        finally:
            marker.cancel()
            if turns_of_the_loop and questions == self._questions:
                self._habits.waits = True


async def _in_thread(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """If it is cancelled it still waits for the thread, so that the session's next request has the defenses alone."""
    stop: Future[None] = Future()

    async def until_stopped() -> T:
        task = asyncio.ensure_future(work())
        asyncio.wrap_future(stop).add_done_callback(lambda _: task.cancel())
        return await task

    done = asyncio.wrap_future(_THREADS.submit(contextvars.copy_context().run, asyncio.run, until_stopped()))
    try:
        return await asyncio.shield(done)
    except asyncio.CancelledError:
        stop.set_result(None)
        with anyio.CancelScope(shield=True), suppress(Exception, asyncio.CancelledError):
            await done
        raise
