"""MCP over a child's standard streams. The SDK's transport leaves grandchildren behind and hides why a server died."""

import asyncio
import json
import shutil
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from mcp_types import JSONRPCError, JSONRPCMessage, JSONRPCResponse, jsonrpc_message_adapter
from pydantic import ValidationError

from .._core import MAX_MESSAGE_BYTES, nests_too_deeply
from .._system import Child, environment
from ..contracts import Process
from ..text import first_words, last_words
from .dispatcher import MAX_QUEUED, Dispatcher
from .fork.forker import Forked

_GRACE_S = 2
_JUNK_BYTES = 10_000
TOO_DEEP_TO_READ = "is nested too deeply to be read"


class _UnreadableAnswer(Exception):
    """Unlike junk, it is what a request waits for."""


class Stdio:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._child: Child | None = None
        self._dispatcher = Dispatcher(self._write)
        self._line = bytearray()
        self._junk = ""
        self._since_answer = 0
        self._fault = ""
        self._own_exit: int | None = None

    @asynccontextmanager
    async def dispatcher(self) -> AsyncGenerator[Dispatcher]:
        async with self._start() as child:
            self._child = child
            watcher = asyncio.create_task(self._watch(child))
            try:
                yield self._dispatcher
            finally:
                watcher.cancel()
            # A server may write its files only when it ends.
            child.close_input()
            await child.wait(_GRACE_S)

    @property
    def has_ended(self) -> bool:
        """Whether nothing that is sent now could be answered."""
        if (child := self._child) is None:
            return False
        return child.silent.is_set() or child.exit_code is not None or not child.takes_input or bool(self._fault)

    def clues(self) -> str:
        """Return what is known of why the server failed, as sentences that each start with a space."""
        junk = last_words(self._junk + _start_of(self._line))
        stderr = last_words(self._child.stderr) if self._child else ""
        clues = [
            self._own_exit is not None and f"It exited with status {self._own_exit}.",
            self._fault,
            junk and f"Its output held text that is not MCP: {junk!r}.",
            stderr and f"Its last stderr: {stderr}",
        ]
        return "".join(f" {clue}" for clue in clues if clue)

    def _start(self) -> AbstractAsyncContextManager[Child]:
        if isinstance(self._process, Forked):
            return self._process.forker.fork(self._process, self._receive)
        process, env = self._process, environment(self._process.env)
        argv = [shutil.which(process.command, path=env["PATH"]) or process.command, *process.args]
        if "/" in process.command:
            argv[0] = process.command
        return Child.start(argv, env, process.cwd, self._receive)

    async def _watch(self, child: Child) -> None:
        await child.silent.wait()
        await child.wait(1)
        self._own_exit = child.exit_code
        self._dispatcher.close()

    def _write(self, data: bytes) -> None:
        assert self._child
        self._child.write(data)

    def _receive(self, data: bytes) -> None:
        if self._fault:
            return
        self._line += data
        self._since_answer += len(data)
        if self._since_answer > MAX_MESSAGE_BYTES:
            self._give_up(f"It wrote over {MAX_MESSAGE_BYTES // 10**6} MB without finishing an answer.")
        elif b"\n" in data:
            *lines, self._line = self._line.split(b"\n")
            for line in filter(bytearray.strip, lines):
                self._deliver(line)

    def _deliver(self, line: bytearray) -> None:
        try:
            message = _parse_line(line.decode(errors="replace"))
        except ValueError:
            self._junk = f"{self._junk}{_start_of(line)}\n"[-_JUNK_BYTES:]
        except _UnreadableAnswer as error:
            self._give_up(f"Its answer {error}.")
        else:
            self._enqueue(message)

    def _enqueue(self, message: JSONRPCMessage) -> None:
        if isinstance(message, JSONRPCResponse | JSONRPCError):
            self._since_answer = 0
        try:
            self._dispatcher.receive(message)
        except asyncio.QueueFull:
            self._give_up(f"It sent over {MAX_QUEUED:,} requests or answers at once.")

    def _give_up(self, fault: str) -> None:
        self._line, self._fault = bytearray(), fault
        self._dispatcher.close()


def _parse_line(line: str) -> JSONRPCMessage:
    """Raises `ValueError` for a line that is not MCP."""
    try:
        return jsonrpc_message_adapter.validate_json(line, by_name=False)
    except ValidationError:
        if '"jsonrpc"' not in line:
            raise
    try:
        data = json.loads(line)
        # JavaScript that shortens a text can cut an emoji in half, which is still valid JSON.
        mended = json.dumps(data, ensure_ascii=False).encode(errors="replace")
    except RecursionError:
        raise _UnreadableAnswer(TOO_DEEP_TO_READ) from None
    try:
        return jsonrpc_message_adapter.validate_json(mended, by_name=False)
    except ValidationError:
        if not isinstance(data, dict) or "method" in data or not {"jsonrpc", "id"} <= data.keys():
            raise
        raise _UnreadableAnswer(TOO_DEEP_TO_READ if nests_too_deeply(data) else "is not valid MCP") from None


def _start_of(line: bytearray) -> str:
    return first_words(line[:_JUNK_BYTES].decode(errors="replace"))
