"""Waits for a coroutine from code that cannot await."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on an event loop of its own. Ctrl-C cancels it, and is raised once it has cleaned up."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def finish() -> T:
        # With a factory, the runner leaves the thread's current loop alone.
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(asyncio.wait_for(task, None))

    if asyncio._get_running_loop() is None:
        return finish()
    # A thread runs one loop at a time, and a notebook or Playwright's synchronous interface has taken this one.
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(finish).result()
        finally:
            with suppress(RuntimeError):  # The loop has closed, unless this was an interrupt.
                loop.call_soon_threadsafe(task.cancel)
