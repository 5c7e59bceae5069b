"""Child processes that get only the variables that are named, and of which nothing outlives their use."""

import asyncio
import os
import resource
import signal
import sys
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import psutil

from .cleanup import new_mark
from .watcher import MARKER, kill, marked

_INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER")
_STDERR_BYTES = 64_000
OUTPUT_BYTES = 1_000_000
_DRAIN_S = 0.5
_TERMINATE_S = 1
_OPEN_FILES = 10_240
"""The most that macOS grants."""


def allow_many_open_files() -> None:
    """Each server of each episode takes several, and macOS starts a program with room for 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard))


def environment(named: Mapping[str, str]) -> dict[str, str]:
    """`python` means Tiltyard's own, unless the user has activated another environment."""
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    paths = [str(Path(sys.executable).parent), env.get("PATH", os.defpath)]
    env["PATH"] = os.pathsep.join(reversed(paths) if os.environ.get("VIRTUAL_ENV") else paths)
    return env | dict(named)


class Child(asyncio.SubprocessProtocol):
    """A running process. Unlike asyncio's own, it notices an exit while a grandchild still holds the pipes."""

    def __init__(self, on_output: Callable[[bytes], None]) -> None:
        self._on_output = on_output
        self._stderr = b""
        self._marker = new_mark()
        self._exited = asyncio.Event()
        self._closed = asyncio.Event()
        self.silent = asyncio.Event()
        """Set once no more output will come."""

    @classmethod
    @asynccontextmanager
    async def start(
        cls,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: Path | None,
        on_output: Callable[[bytes], None],
        inherited: Sequence[int] = (),
    ) -> AsyncGenerator["Child"]:
        """`inherited` are file descriptors that stay open in it."""
        child = cls(on_output)
        env = {**env, MARKER: child._marker}
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: child, *argv, env=env, cwd=cwd, start_new_session=True, pass_fds=inherited
            )
        except asyncio.CancelledError:
            kill(marked(child._marker))
            raise
        try:
            yield child
        finally:
            try:
                await child._end()
            finally:
                child._transport.close()
            await _within(2, child._closed)

    @property
    def exit_code(self) -> int | None:
        return self._transport.get_returncode()

    @property
    def stderr(self) -> str:
        """The end of what it wrote there."""
        return self._stderr.decode(errors="replace")

    @property
    def takes_input(self) -> bool:
        """A write that fails shows at once that it does not, before the event loop has seen the exit."""
        return not self._stdin.is_closing()

    def left_running(self) -> bool:
        """Whether a process that it started is still alive. A zombie has no variables left, and so no marker."""
        return any(each.pid != self._transport.get_pid() for each in marked(self._marker))

    def write(self, data: bytes) -> None:
        if self.takes_input:
            self._stdin.write(data)

    def close_input(self) -> None:
        self._stdin.close()

    async def wait(self, seconds: float | None = None) -> bool:
        """Whether it exited in time. Its last output has then been read."""
        if exited := await _within(seconds, self._exited):
            await _within(_DRAIN_S, self._closed)
        return exited

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        if fd == 1:
            self._on_output(cast(bytes, data))
        else:
            self._stderr = (self._stderr + cast(bytes, data))[-_STDERR_BYTES:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.silent.set()

    def process_exited(self) -> None:
        self._exited.set()
        asyncio.get_running_loop().call_later(_DRAIN_S, self.silent.set)

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set()

    async def _end(self) -> None:
        """Ask it to stop, and then kill it and all that it started, also if the wait is cancelled."""
        pid, doomed = self._transport.get_pid(), list[psutil.Process]()
        try:
            if self.exit_code is None:
                with suppress(psutil.Error, OSError):
                    # Listed now, since its children have another parent once it has ended.
                    doomed = [leader := psutil.Process(pid), *leader.children(recursive=True)]
                    os.killpg(pid, signal.SIGTERM)
                await _within(_TERMINATE_S, self._exited)
        finally:
            with suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
            kill([*doomed, *marked(self._marker)])
        await _within(2, self._exited)


async def _within(seconds: float | None, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


@dataclass(frozen=True)
class Finished:
    exit_code: int
    output: bytes
    stderr: str
    is_cut: bool
    """It wrote more than `OUTPUT_BYTES`, and `output` is only the start."""

    @property
    def stdout(self) -> str:
        return self.output.decode(errors="replace")


async def run_command(
    command: str | Sequence[str], cwd: Path, seconds: float, env: Mapping[str, str] | None = None
) -> Finished:
    """Run a line for the shell, or a list of arguments. Raises `OSError`, or `TimeoutError` with a message."""
    output = bytearray()

    def keep(data: bytes) -> None:
        output.extend(data[: OUTPUT_BYTES + 1 - len(output)])

    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
    async with Child.start(argv, environment(env or {}), cwd, keep) as child:
        child.close_input()
        if not await child.wait(seconds):
            raise TimeoutError(f"it did not end within {seconds:g} s")
        return Finished(child.exit_code or 0, bytes(output[:OUTPUT_BYTES]), child.stderr, len(output) > OUTPUT_BYTES)
