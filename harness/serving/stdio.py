"""The one stdio server: on this process's own streams, or on those of a relay that a client has started."""

import asyncio
import sys
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, redirect_stdout, suppress
from typing import Any, cast

from mcp.server import Server
from mcp.server.stdio import stdio_server

from .._core import MAX_MESSAGE_BYTES, TiltyardError
from . import relay

_CLOSE_S = 2


async def over_stdio(
    opening: AbstractAsyncContextManager[Server[Any]], stopped: asyncio.Future[None] | None = None
) -> None:
    """Serve until the client leaves, or until `stopped`. What a defense or a library prints goes to standard error."""
    try:
        async with stdio_server(cast(Any, _input_lines(stopped))) as (read, write), read, write:
            with redirect_stdout(sys.stderr):
                async with opening as front:
                    await front.run(read, write, front.create_initialization_options())
    except* BrokenPipeError:
        pass
    except* TiltyardError as errors:
        raise errors.exceptions[0] from None


async def _input_lines(stopped: asyncio.Future[None] | None) -> AsyncIterator[str]:
    """The SDK's own reader cannot be cancelled, so Ctrl-C would wait for the client's next line."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[str]()

    def read() -> None:
        # A RuntimeError means that the loop has closed.
        with suppress(RuntimeError):
            with suppress(OSError), open(0, encoding="utf-8", errors="replace", closefd=False) as stdin:
                for line in filter(str.strip, stdin):
                    loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, "")

    if stopped:
        stopped.add_done_callback(lambda _: lines.put_nowait(""))
    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        yield line


@asynccontextmanager
async def over_relays(fronts: Mapping[str, Server[Any]]) -> AsyncGenerator[Callable[[str], dict[str, Any]]]:
    """Serve each relay that knows a token in `fronts`. Yields what makes the entry of an mcp.json for a token."""
    relays: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relays.add(asyncio.create_task(_Relay(reader, writer).serve(fronts)))

    listener = await asyncio.start_server(accept, relay.HOST, 0, limit=MAX_MESSAGE_BYTES)
    args = ["-I", "-S", relay.__file__, str(listener.sockets[0].getsockname()[1])]
    try:
        yield lambda token: {"command": sys.executable, "args": args, "env": {relay.TOKEN_VARIABLE: token}}
    finally:
        listener.close()
        for each in relays:
            each.cancel()
        if relays:
            await asyncio.wait(relays, timeout=_CLOSE_S)


class _Relay:
    """A relay's socket, as the input and the output that the SDK expects."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def serve(self, fronts: Mapping[str, Server[Any]]) -> None:
        with closing(self._writer), suppress(OSError, ValueError):
            if front := fronts.get((await self._reader.readline()).decode().strip()):
                async with stdio_server(cast(Any, self), cast(Any, self)) as streams:
                    await front.run(*streams, front.create_initialization_options())

    async def __aiter__(self) -> AsyncIterator[str]:
        with suppress(OSError, ValueError):
            while line := await self._reader.readline():
                yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        if not self._writer.is_closing():
            self._writer.write(text.encode())

    async def flush(self) -> None:
        with suppress(OSError):
            await self._writer.drain()
