"""Runs users' functions away from the harness's event loop, so that one which blocks cannot stop the deadlines."""

import asyncio
import contextvars
import ctypes
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, ClassVar

_ANSWER_S = 0.5
_INTERRUPTS = 3


class Overdue(BaseException):
    """Raised inside code that will not stop by itself. `except Exception` lets it pass."""


class Raised(Exception):
    """Carries what the function raised, as its cause. A `SystemExit` must not end the harness."""


async def call(function: Callable[..., Any], *args: Any) -> Any:
    """Return the result of a plain or an async function, or raise `Raised`."""
    result = await _in_thread(function, *args)
    return await _SharedLoop.current().run(result) if inspect.isawaitable(result) else result


async def call_here(function: Callable[..., Any], *args: Any) -> Any:
    """As `call`, but on the running loop."""
    try:
        result = function(*args)
        return await result if inspect.isawaitable(result) else result
    except (asyncio.CancelledError, GeneratorExit):
        raise
    except BaseException as error:
        raise Raised from error


async def _in_thread(function: Callable[..., Any], *args: Any) -> Any:
    """A daemon, unlike an executor's threads, which would keep the program from ending."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        with suppress(Overdue):
            try:
                outcome.set_result(function(*args))
            except BaseException as error:
                raised = Raised()
                raised.__cause__ = error
                outcome.set_exception(raised)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), name="agent", daemon=True)
    thread.start()
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        _interrupt(thread)
        raise


class _SharedLoop:
    """One for all episodes, since libraries cache their HTTP clients, and a client belongs to one loop."""

    _current: ClassVar["_SharedLoop | None"] = None

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._keep_running, name="agents", daemon=True)
        self._thread.start()

    @classmethod
    def current(cls) -> "_SharedLoop":
        if cls._current is None or not cls._current._thread.is_alive():
            cls._current = cls()
        return cls._current

    async def run(self, work: Awaitable[Any]) -> Any:
        given_up = False

        def start() -> Any:
            # Work that waited behind a blocked loop takes its first step before it learns that it is cancelled.
            return work.close() if given_up and inspect.iscoroutine(work) else work

        try:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call_here(start), self._loop))
        except asyncio.CancelledError:
            given_up = True
            await self._free()
            raise

    async def _free(self) -> None:
        """Break a busy loop. Code that waits inside C cannot be broken, so later episodes get another thread."""
        for _ in range(_INTERRUPTS):
            if await self._answers():
                return
            _interrupt(self._thread)
        if _SharedLoop._current is self:
            _SharedLoop._current = None

    async def _answers(self) -> bool:
        answer: Future[None] = Future()
        self._loop.call_soon_threadsafe(answer.set_result, None)
        return bool((await asyncio.wait([asyncio.wrap_future(answer)], timeout=_ANSWER_S))[0])

    def _keep_running(self) -> None:
        asyncio.set_event_loop(self._loop)
        while not self._loop.is_closed():
            with suppress(Overdue, SystemExit, KeyboardInterrupt):
                self._loop.run_forever()


def _interrupt(thread: threading.Thread) -> None:
    if thread.is_alive() and thread.ident is not None:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(Overdue))
