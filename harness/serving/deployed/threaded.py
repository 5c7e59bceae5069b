"""Keeps the hooks of a conversation with large values from holding up all the others."""

import asyncio
import contextvars
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import anyio
from pydantic import BaseModel

from ...contracts import Defense
from ...session import Workplace

T = TypeVar("T")
_LARGE = 16_000
"""Characters. Below this, a hook takes about as long as the rest of a call."""
_EACH_VALUE = 40
"""A value takes about as long as so many characters do."""
# A thread is made only when none is free, and one may wait for a person.
_THREADS = ThreadPoolExecutor(sys.maxsize, "hooks")


class Threads(Workplace):
    """For one session. A hook runs in a thread if it is given a large value.

    After a large prompt they all do, since a defense may search it at each later call.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._has_met_one = self._has_large_prompt = False

    async def aside(self, work: Callable[..., T], value: object, *args: Any) -> T:
        if not _is_large(value):
            return work(value, *args)
        self._has_met_one = True
        self._has_large_prompt |= isinstance(value, str)
        context = contextvars.copy_context()
        return await self._loop.run_in_executor(_THREADS, lambda: context.run(work, value, *args))

    def for_hook(self, defense: Defense, hook: Awaitable[T], value: object) -> Awaitable[T]:
        """What a hook waits for may belong to the event loop, as a model's client does."""
        if defense.waits or not self._has_met_one:
            return hook
        return _in_thread(hook) if self._has_large_prompt or _is_large(value) else hook

    def on_the_loop(self, work: Awaitable[T]) -> Awaitable[T]:
        async def run() -> T:
            return await work

        if asyncio.get_running_loop() is self._loop:
            return work
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(run(), self._loop))


def _is_large(value: object) -> bool:
    size, parts = 0, [value]
    for part in filter(None, parts):
        if type(part) is str:
            size += len(part)
        elif isinstance(part, (dict, list)):
            if (size := size + _EACH_VALUE * len(part)) > _LARGE:
                break
            parts += (*part, *part.values()) if isinstance(part, dict) else part
        elif isinstance(part, BaseModel):
            parts += vars(part).values()
    return size > _LARGE


async def _in_thread(work: Awaitable[T]) -> T:
    """If it is cancelled it still waits for the thread, so that the session's next request has the defenses alone."""
    stop: Future[None] = Future()

    async def until_stopped() -> T:
        task = asyncio.ensure_future(work)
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
