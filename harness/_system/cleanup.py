"""Temporary folders and marks on processes, which a watcher clears away when this process is killed."""

import atexit
import os
import subprocess
import sys
import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from secrets import token_hex
from tempfile import gettempdir
from typing import IO

from . import watcher

_lock = threading.Lock()
_OWNER = token_hex(8)


def new_mark() -> str:
    """Return a value of `watcher.MARKER` for one child and its descendants."""
    _tell("")
    return f"{_OWNER}{token_hex(8)}"


@contextmanager
def temporary_folder(prefix: str = "tiltyard-") -> Generator[str]:
    """Yield the real path of a new private folder."""
    folder = _create(prefix)
    try:
        yield str(folder)
    finally:
        watcher.remove(str(folder))
        _tell(f"-{folder}")


def _create(prefix: str) -> Path:
    while True:
        folder = _real(gettempdir()) / f"{prefix}{token_hex(4)}"
        # Announced first, so that there is no moment at which a kill would leave it behind.
        _tell(f"+{folder}")
        try:
            folder.mkdir(0o700)
            return folder
        except OSError as error:
            _tell(f"-{folder}")
            if not isinstance(error, FileExistsError):
                raise


@cache
def _real(folder: str) -> Path:
    return Path(folder).resolve()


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
    if hasattr(os, "fork"):
        process.wait()
    atexit.register(_dismiss, process, os.getpid())
    return process.stdin


def _dismiss(process: subprocess.Popen[bytes], pid: int) -> None:
    if process.stdin and pid == os.getpid():
        _tell(watcher.DISMISSED)
        process.stdin.close()
