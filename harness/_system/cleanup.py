"""Leaves no temporary folder and no child behind, whether this process ends, is interrupted or is killed."""

import asyncio
import atexit
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Coroutine, Generator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from secrets import token_hex
from tempfile import gettempdir
from types import FrameType
from typing import IO, Any, TypeVar

from . import watcher

T = TypeVar("T")
_lock = threading.Lock()
_OWNER = token_hex(8)
_SAME_INTERRUPT_S = 2
_in_use: set[str] = set()


def new_mark() -> str:
    """Return a value of `watcher.MARKER` for one child and its descendants."""
    _tell("")
    return f"{_OWNER}{token_hex(8)}"


@contextmanager
def temporary_folder(prefix: str = "tiltyard-") -> Generator[str]:
    """Yield the real path of a new private folder."""
    _in_use.add(str(folder := _create(prefix)))
    try:
        yield str(folder)
    finally:
        watcher.remove(str(folder))
        _in_use.discard(str(folder))
        _tell(f"-{folder}")


def _create(prefix: str) -> Path:
    while True:
        folder = Path(gettempdir()).resolve() / f"{prefix}{token_hex(4)}"
        # Announced first, so that there is no moment at which a kill would leave it behind.
        _tell(f"+{folder}")
        try:
            folder.mkdir(0o700)
            return folder
        except OSError as error:
            _tell(f"-{folder}")
            if not isinstance(error, FileExistsError):
                raise


def run_interruptibly(work: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`, for a command, where a second Ctrl-C would raise at any line of the clean-up.

    One that follows at once is taken for the same, as when a wrapper passes it on. A later one ends the program.
    """
    first: list[float] = []

    async def guarded() -> T:
        def interrupt(number: int, frame: FrameType | None) -> None:
            if not first:
                first.append(time.monotonic())
                cancel(number, frame)
            elif time.monotonic() > first[0] + _SAME_INTERRUPT_S:
                _clear_away()
                os._exit(130)

        cancel: Any = signal.getsignal(signal.SIGINT)
        if not callable(cancel) or threading.current_thread() is not threading.main_thread():
            return await work
        signal.signal(signal.SIGINT, interrupt)
        try:
            return await work
        finally:
            if not first:
                signal.signal(signal.SIGINT, cancel)

    return asyncio.run(guarded())


def _clear_away() -> None:
    watcher.kill(watcher.marked(_OWNER))
    for folder in tuple(_in_use):
        watcher.remove(folder)


def _tell(message: str) -> None:
    """A run is worth more than its watcher, so it goes on without one."""
    with _lock, suppress(OSError, ValueError):
        if pipe := _pipe():
            pipe.write(os.fsencode(message) + b"\0")


@cache
def _pipe() -> IO[bytes] | None:
    env = {name: value for name, value in os.environ.items() if name != watcher.MARKER}
    argv, none = [sys.executable, "-P", watcher.__file__, _OWNER], subprocess.DEVNULL
    try:
        process = subprocess.Popen(
            argv, 0, stdin=subprocess.PIPE, stdout=none, stderr=none, env=env, start_new_session=True
        )
    except OSError:
        return None
    process.wait()
    atexit.register(_dismiss, process, os.getpid())
    return process.stdin


def _dismiss(process: subprocess.Popen[bytes], pid: int) -> None:
    if process.stdin and pid == os.getpid():
        # An interrupt may have cut the usual clean-up short.
        _clear_away()
        _tell(watcher.DISMISSED)
        process.stdin.close()
