"""Keeps one server's parent, and asks it for children."""

import asyncio
import json
import os
import re
import shutil
import socket
import sys
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..._core import BadInput, ServerError
from ..._system import Child, environment
from ...contracts import Process
from ...scenario import ServerSpec, names_in
from ...text import last_words

_PARENT = Path(__file__).with_name("parent.py")
_READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG")
_END_S = 5
_PYTHON = re.compile(r"python[\d.]*t?")
_FLAG = re.compile(r"-[bBdEIOPqsSu]+|-[WX].+")


@dataclass(frozen=True)
class Forked(Process):
    forker: "Forker" = field(kw_only=True)


@dataclass(frozen=True)
class PythonCommand:
    interpreter: list[str]
    """With its flags."""
    target: list[str]
    """`-m MODULE` or a script, and then its arguments."""

    @classmethod
    def of(cls, process: Process, path: str) -> "PythonCommand":
        """Raises `ValueError`, with the reason, for any other command."""
        program, *args = argv = _unwrapped(process, path)
        flags = 1
        while args and (_FLAG.fullmatch(args[0]) or args[0] in ("-W", "-X")):
            taken = 2 if args[0] in ("-W", "-X") else 1
            flags, args = flags + taken, args[taken:]
        if not _PYTHON.fullmatch(Path(program).name):
            raise ValueError(f'"{process.command}" is neither Python nor a script whose first line names Python')
        if not args or args == ["-m"] or (args[0].startswith("-") and args[0] != "-m"):
            raise ValueError("Python must be given a script or -m MODULE")
        return cls(argv[:flags], args)


class Forker:
    """Lasts for a run. `spec` still has its placeholders, which tell what differs between episodes."""

    def __init__(self, spec: ServerSpec, start_s: float) -> None:
        self._spec = spec
        self._start_s = start_s
        self._varying = sorted(name for name, value in spec.env.items() if _varies(value))
        self._stack = AsyncExitStack()
        self._starting = asyncio.Lock()
        self._parent: Child | None = None
        self._said = bytearray()
        self._has_forked = self._is_settled = False

    @asynccontextmanager
    async def fork(self, process: Process, on_output: Callable[[bytes], None]) -> AsyncGenerator[Child]:
        env = environment(process.env)
        command = self._command(process, env["PATH"])
        async with self._starting:
            if self._parent is None or self._parent.exit_code is not None:
                self._raise_refusal()
                await self._start_parent(command, env, process.cwd)
        request = {"target": command.target, "env": env, "cwd": str((process.cwd or Path()).absolute())}
        async with _ForkedChild.through(self._control, request, on_output) as child:
            self._has_forked = True
            yield child

    async def settle(self) -> None:
        """Once the first child has ended, wait for the parent to import what it used. Raises if that cannot be."""
        if self._parent and self._has_forked and not self._is_settled:
            self._is_settled = True
            with suppress(OSError, TimeoutError):
                self._control.send(b"?")
                async with asyncio.timeout(self._start_s):
                    while not (self._said.endswith(b"\n") or await self._parent.wait(0)):
                        await self._parent.wait(0.02)
            self._raise_refusal()

    async def aclose(self) -> None:
        await self._stack.aclose()

    def _command(self, process: Process, path: str) -> PythonCommand:
        if sys.platform != "linux":
            raise self._refusal("it needs Linux")
        try:
            command = PythonCommand.of(process, path)
        except (OSError, ValueError) as error:
            raise self._refusal(str(error)) from None
        own_args = len(command.target) - (2 if command.target[0] == "-m" else 1)
        program = [self._spec.command or "", *self._spec.args[: len(self._spec.args) - own_args]]
        is_relative = not all(Path(each).is_absolute() for each in command.target[:1] if each != "-m")
        if any(map(_varies, program)) or (is_relative and _varies(self._spec.cwd or "")):
            raise self._refusal("the program itself differs between episodes")
        if early := [name for name in self._varying if name.startswith(_READ_AT_START)]:
            raise self._refusal(f"{early[0]} differs between episodes, and Python reads it as it starts")
        return command

    async def _start_parent(self, command: PythonCommand, env: Mapping[str, str], cwd: Path | None) -> None:
        await self._stack.aclose()
        self._said.clear()
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._stack.enter_context(self._control).setblocking(False)
            argv = [*command.interpreter, str(_PARENT), str(theirs.fileno()), *self._varying]
            lasting = {name: value for name, value in env.items() if name not in self._varying}
            folder = Path("/") if _varies(self._spec.cwd or "") else cwd
            start = Child.start(argv, lasting, folder, self._said.extend, inherited=[theirs.fileno()])
            self._parent = await self._stack.enter_async_context(start)

    def _raise_refusal(self) -> None:
        if reason := self._said.decode(errors="replace").strip():
            raise self._refusal(last_words(reason))

    def _refusal(self, reason: str) -> BadInput:
        return self._spec.where("isolation").error(f"this server cannot be forked: {reason}. Use isolation: process.")


def _varies(text: str) -> bool:
    return any(not name.startswith("env.") for name in names_in(text))


class _ForkedChild(Child):
    """The parent ends it and all that it started once its line is closed, and then writes its exit status there."""

    _status: int | None = None

    @classmethod
    @asynccontextmanager
    async def through(
        cls, control: socket.socket, request: object, on_output: Callable[[bytes], None]
    ) -> AsyncGenerator[Child]:
        loop, child = asyncio.get_running_loop(), cls(on_output)
        with ExitStack() as stack:
            with ExitStack() as handed_over:
                line, their_line = socket.socketpair()
                stack.enter_context(line).setblocking(False)
                pipes = [os.pipe() for _ in range(3)]
                theirs = [pipes[0][0], pipes[1][1], pipes[2][1], their_line.detach()]
                stdin = stack.enter_context(os.fdopen(pipes[0][1], "wb", 0))
                outputs = [stack.enter_context(os.fdopen(read, "rb", 0)) for read, _ in pipes[1:]]
                for each in theirs:
                    handed_over.callback(os.close, each)
                await _send(control, theirs)
            child._stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, stdin)
            stack.callback(child._drop_input)
            for number, pipe in enumerate(outputs, 1):
                transport, _ = await loop.connect_read_pipe(lambda n=number: _Output(child, n), pipe)
                stack.callback(transport.close)
            watcher = asyncio.create_task(child._await_exit(line))
            try:
                await loop.sock_sendall(line, json.dumps(request).encode() + b"\n")
                yield child
            finally:
                with suppress(OSError):
                    line.shutdown(socket.SHUT_WR)
                try:
                    await asyncio.wait([watcher], timeout=_END_S)
                finally:
                    watcher.cancel()
                    loop.remove_reader(line)

    @property
    def exit_code(self) -> int | None:
        return self._status

    async def _await_exit(self, line: socket.socket) -> None:
        status = b""
        with suppress(OSError):
            status = await asyncio.get_running_loop().sock_recv(line, 100)
        # With no word from the parent, it has died, and its children die with it.
        self._status = int(status or -9)
        self.process_exited()

    def _drop_input(self) -> None:
        if not self._stdin.is_closing() or self._stdin.get_write_buffer_size():
            self._stdin.abort()


class _Output(asyncio.Protocol):
    def __init__(self, child: Child, number: int) -> None:
        self._child, self._number = child, number

    def data_received(self, data: bytes) -> None:
        self._child.pipe_data_received(self._number, data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._child.pipe_connection_lost(self._number, exc)
        if self._number == 2:
            self._child.connection_lost(exc)


async def _send(control: socket.socket, descriptors: list[int]) -> None:
    while True:
        try:
            socket.send_fds(control, [b"+"], descriptors)
        except BlockingIOError:
            await asyncio.sleep(0.01)
        except OSError:
            raise ServerError("the parent that it is forked from has ended") from None
        else:
            return


def _unwrapped(process: Process, path: str) -> list[str]:
    """Return the arguments as the kernel starts them, which for a script begin with its interpreter."""
    program = _found(process.command, process.cwd, path)
    if _PYTHON.fullmatch(Path(program).name):
        return [program, *process.args]
    with Path(program).open("rb") as file:
        line = file.readline(1000).decode(errors="replace")
    words = line[2:].split() if line.startswith("#!") else []
    if words[1:] and Path(words[0]).name == "env" and _PYTHON.fullmatch(words[1]):
        words = [_found(words[1], process.cwd, path), *words[2:]]
    return [*words, program, *process.args]


def _found(command: str, cwd: Path | None, path: str) -> str:
    if program := shutil.which((cwd or Path()).absolute() / command if "/" in command else command, path=path):
        return str(program)
    raise ValueError(f'there is no program "{command}"')
