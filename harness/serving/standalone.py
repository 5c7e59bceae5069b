"""`tiltyard serve`: one built-in server for outside clients, without the tools that it withholds."""

import asyncio
import sys
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from pathlib import Path

from .._core import MAX_MESSAGE_BYTES, BadInput, ServerError
from .._system import temporary_folder
from ..contracts import Limits, Server
from ..gateway import Connection, Gateway, Link, Upstream
from ..scenario import ServerSpec
from ..session import Session
from .front import Conversation, Front
from .http import over_http
from .stdio import over_stdio


async def serve_alone(name: str, server: Server, port: int | None) -> None:
    """Serve over HTTP until cancelled, or with no port over stdio until the client leaves."""
    if port is None:
        await over_stdio(_opened(name, server))
        return
    async with _opened(name, server) as front, over_http(front, port) as url:
        print(f"Serving {name} at {url}", file=sys.stderr, flush=True)
        await asyncio.Event().wait()


@asynccontextmanager
async def _opened(name: str, server: Server) -> AsyncGenerator[Front]:
    connection = Connection(name, Limits())
    with temporary_folder() as workdir:
        try:
            await connection.open(server.launch(Path(workdir)))
            upstream = Upstream({name: Link(ServerSpec(builtin=name), connection, server)}, MAX_MESSAGE_BYTES)
            conversation = Conversation(Gateway(Session((), lambda _: None), upstream))
            yield Front(name, lambda _: conversation, upstream)
        except ServerError as error:
            raise BadInput(str(error)) from None
        finally:
            await connection.aclose()
