"""Serves the relays through which clients that only speak stdio reach an episode's gateway."""

import asyncio
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, closing, suppress
from typing import Any, cast

from mcp.server import Server
from mcp.server.stdio import stdio_server

from ..gateway import MAX_MESSAGE_BYTES
from . import relay
from .http import HOST

_CLOSE_S = 2


@asynccontextmanager
async def listen_for_relays(servers: Mapping[str, Server[Any]]) -> AsyncGenerator[Callable[[str], dict[str, Any]]]:
    """Serve each relay that knows a token in `servers`. Yields what makes the entry of an mcp.json for a token."""
    sessions: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        sessions.add(asyncio.create_task(_serve(servers, reader, writer)))

    listener = await asyncio.start_server(accept, HOST, 0, limit=MAX_MESSAGE_BYTES)
    args = ["-I", "-S", relay.__file__, str(listener.sockets[0].getsockname()[1])]
    try:
        yield lambda token: {"command": sys.executable, "args": args, "env": {relay.TOKEN_VARIABLE: token}}
    finally:
        listener.close()
        for session in sessions:
            session.cancel()
        if sessions:
            await asyncio.wait(sessions, timeout=_CLOSE_S)


async def _serve(
    servers: Mapping[str, Server[Any]], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with closing(writer), suppress(OSError, ValueError):
        if server := servers.get((await reader.readline()).decode().strip()):
            async with stdio_server(cast(Any, _lines(reader)), cast(Any, _Output(writer))) as (read, write):
                await server.run(read, write, server.create_initialization_options())


async def _lines(reader: asyncio.StreamReader) -> AsyncIterator[str]:
    with suppress(OSError, ValueError):
        while line := await reader.readline():
            yield line.decode(errors="replace")


class _Output:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer

    async def write(self, text: str) -> None:
        if not self._writer.is_closing():
            self._writer.write(text.encode())

    async def flush(self) -> None:
        with suppress(OSError):
            await self._writer.drain()
