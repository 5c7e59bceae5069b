"""Serves one client over standard streams. The SDK's transport changes threads for each message and ignores Ctrl-C."""

import asyncio
import math
import os
import sys
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from typing import Any

import anyio
from mcp.server import Server
from mcp.shared.message import SessionMessage

from ..gateway import LineWriter, parse_line

Write = Callable[[bytes], None]
_CHUNK = 1 << 16
_UNREADABLE = b'{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"This line is not MCP."}}\n'


@contextmanager
def claimed_output() -> Generator[Write]:
    """Keep standard output for MCP. What a defense or a library prints goes to standard error."""
    sys.stdout.flush()
    with suppress(BrokenPipeError), os.fdopen(os.dup(1), "wb") as file:

        def write(data: bytes) -> None:
            # A client that has left also ends the input, and with it the gateway.
            with suppress(BrokenPipeError):
                file.write(data)
                file.flush()

        os.dup2(2, 1)
        try:
            yield write
        finally:
            sys.stdout.flush()
            os.dup2(file.fileno(), 1)


async def over_stdio(front: Server[Any], write: Write) -> None:
    """Serve until the client leaves."""
    incoming, read = anyio.create_memory_object_stream[SessionMessage | Exception](math.inf)
    pending = bytearray()

    def receive(data: bytes) -> None:
        pending.extend(data)
        if not data:
            incoming.close()
        elif b"\n" in data:
            *lines, pending[:] = pending.split(b"\n")
            for line in filter(bytearray.strip, lines):
                try:
                    incoming.send_nowait(SessionMessage(parse_line(line.decode(errors="replace"))))
                except ValueError:
                    write(_UNREADABLE)
                except (anyio.ClosedResourceError, anyio.BrokenResourceError):
                    return

    with incoming, read, _reading(receive):
        await front.run(read, LineWriter(write), front.create_initialization_options())


@contextmanager
def _reading(receive: Write) -> Generator[None]:
    """Hand over the input as it comes, and at its end nothing."""
    loop = asyncio.get_running_loop()

    def ready() -> None:
        if not (data := _read()):
            loop.remove_reader(0)
        receive(data)

    def in_thread() -> None:
        # A RuntimeError means that the loop has closed.
        with suppress(RuntimeError):
            while data := _read():
                loop.call_soon_threadsafe(receive, data)
            loop.call_soon_threadsafe(receive, b"")

    try:
        loop.add_reader(0, ready)
    except (NotImplementedError, OSError):
        # Windows cannot wait on a pipe, and Linux cannot wait on a file.
        threading.Thread(target=in_thread, daemon=True).start()
    try:
        yield
    finally:
        with suppress(NotImplementedError):
            loop.remove_reader(0)


def _read() -> bytes:
    try:
        return os.read(0, _CHUNK)
    except OSError:
        return b""
