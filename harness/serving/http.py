"""The one HTTP server: MCP over streamable HTTP, on loopback only."""

import asyncio
import os
import socket
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import uvicorn
from mcp.server import Server
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from .._core import BadInput
from .protocol import Protocol
from .relay import HOST
from .streamable.endpoint import Endpoint

Route = Callable[[Request], Awaitable[Response]]
_LOOPBACK = [name + port for name in (HOST, "localhost", "[::1]") for port in ("", ":*")]
_SECURITY = TransportSecuritySettings(allowed_hosts=_LOOPBACK, allowed_origins=[f"http://{h}" for h in _LOOPBACK])
_CLOSE_S = 2


@asynccontextmanager
async def over_http(front: Server[Any], port: int = 0) -> AsyncGenerator[str]:
    """Yield the address. By default the port is a free one."""
    async with mcp_app(front) as app, serve(by_path({"/mcp": app}), port) as address:
        yield f"{address}/mcp"


@asynccontextmanager
async def serve(app: ASGIApp, port: int = 0, advice: str = "Choose another --port.") -> AsyncGenerator[str]:
    """Yield the address, with no path. `advice` is for a port that is taken."""
    with _bind(port, advice) as listener:
        async with _serving(app, listener):
            yield f"http://{HOST}:{listener.getsockname()[1]}"


def _bind(port: int, advice: str) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        advice = f" {advice}" if port else ""
        raise BadInput(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}.{advice}") from None
    # Connections inherit it. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def by_path(apps: Mapping[str, ASGIApp], *, below: bool = False) -> ASGIApp:
    """`apps` may change while it serves. With `below`, an app at a path of one part also gets what is below it."""

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].removesuffix("/")
        found = apps.get(path) or (below and apps.get("/".join(path.split("/")[:2]))) or Response("Not found", 404)
        await found(scope, receive, send)

    return app


def from_loopback(route: Route) -> ASGIApp:
    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await (await route(Request(scope, receive)))(scope, receive, send)

    return _only_loopback(app)


def _only_loopback(app: ASGIApp) -> ASGIApp:
    """Refuses a request whose Origin or Host is not loopback."""
    security = TransportSecurityMiddleware(_SECURITY)

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        await (await security.validate_request(Request(scope)) or app)(scope, receive, send)

    return guard


def posted(route: Route) -> ASGIApp:
    async def only_posts(request: Request) -> Response:
        is_post = request.method == "POST"
        return await route(request) if is_post else Response("Method not allowed", 405, {"Allow": "POST"})

    return from_loopback(only_posts)


@asynccontextmanager
async def mcp_app(server: Server[Any]) -> AsyncGenerator[ASGIApp]:
    """Its sessions end with the block. It still answers afterwards, each request alone."""
    async with (endpoint := Endpoint(server)).open():
        yield _only_loopback(endpoint)


@asynccontextmanager
async def _serving(app: ASGIApp, listener: socket.socket) -> AsyncGenerator[None]:
    """Uvicorn's own `serve` would take over Ctrl-C, and needs 0.2 s to stop."""

    async def quietly(scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(asyncio.CancelledError):
            await app(scope, receive, send)

    config = uvicorn.Config(
        quietly, http=Protocol, lifespan="off", ws="none", log_config=None, access_log=False, proxy_headers=False
    )
    # A client may pause for a long model call, and must not then race with the closing of its connection.
    config.timeout_keep_alive = 3600
    config.load()
    web = uvicorn.Server(config)
    web.lifespan = config.lifespan_class(config)
    await web.startup([listener])
    try:
        yield
    finally:
        for each in web.servers:
            each.close()
        for connection in list(web.server_state.connections):
            connection.transport.abort()
        # Requests must learn that their client is gone before they are cancelled, or uvicorn logs an error.
        await asyncio.sleep(0)
        if requests := list(web.server_state.tasks):
            for request in requests:
                request.cancel()
            await asyncio.wait(requests, timeout=_CLOSE_S)


def guarded(app: ASGIApp, is_right: Callable[[str], bool]) -> ASGIApp:
    """Every request must show a token: as a bearer, or where Anthropic's clients put their key."""
    refusal = Response("The token is missing or wrong.", 401, {"WWW-Authenticate": "Bearer"})

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        shown = [scheme.lower() == "bearer" and bearer, headers.get("x-api-key")]
        await (app if any(each and is_right(each) for each in shown) else refusal)(scope, receive, send)

    return guard
