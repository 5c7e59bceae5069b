"""Serves a deployment: its addresses, its health, and what signals do to it."""

import asyncio
import gc
import hmac
import os
import signal
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from ..._core import BadInput, StoreError, describe
from ...record import NoteEvent
from ..front import Front
from ..http import by_path, from_loopback, guarded, mcp_app, serve
from ..stdio import over_stdio
from .approval_site import approval_site
from .clients import Clients
from .config import GatewayConfig
from .deployment import Deployment
from .desk import Desk
from .provider import Provider

_TOKEN_VARIABLE = "TILTYARD_GATEWAY_TOKEN"
_SHORTEST_TOKEN = 16
_SEND_S = 0.25
"""For the last answers to leave, once their work is done."""
_OBJECTS_PER_COLLECTION = 10_000
_SWITCH_S = 0.0002
"""At Python's own 5 ms, a hook in a thread would add that much to each system call of the event loop."""


async def run_gateway(path: Path, port: int | None) -> None:
    """Serve until SIGTERM. With no port it serves over stdio, and also ends when the client leaves."""
    # A defense's module may print as it is imported.
    with redirect_stdout(sys.stderr):
        config = GatewayConfig.read(path)
    stopped = asyncio.get_running_loop().create_future()
    if port is None:
        if config.model:
            raise config.where("model").error("the agent reaches its model over HTTP. Start the gateway with --http.")
        await over_stdio(_for_stdio(config, path, stopped), stopped)
        return
    token = _clients_token(config)
    async with opened(config) as service, service.over_http(port, token) as address, _signals(service, path, stopped):
        print(f"The gateway is at {address}/mcp", flush=True)
        if config.model:
            print(f"Its model is at {address}/v1", flush=True)
        await stopped


class Service:
    def __init__(self, deployment: Deployment, desk: Desk | None, first: GatewayConfig) -> None:
        self.deployment, self._desk, self._first = deployment, desk, first
        self.front = Front("tiltyard", Clients(deployment, desk).conversation_of, deployment.servers.upstream)
        self.approvals_url: str | None = None
        self._token = ""
        self._reloading = asyncio.Lock()
        deployment.servers.on_notification = self.front.announce

    @asynccontextmanager
    async def over_http(self, port: int, token: str) -> AsyncGenerator[str]:
        """Yield the address, with no path."""
        self._token = token
        async with AsyncExitStack() as stack:
            apps = {"/mcp": await stack.enter_async_context(mcp_app(self.front))}
            if self._desk:
                provider = await stack.enter_async_context(aclosing(Provider(self.deployment, self._desk)))
                apps["/v1"] = from_loopback(provider.respond)
            apps = {path: guarded(app, self._is_the_clients) for path, app in apps.items()}
            async with serve(by_path(apps | {"/health": from_loopback(self._health)}, below=True), port) as address:
                yield address

    async def reload(self, path: Path) -> None:
        """Put the file in force, or say why the old one stays."""
        deployment, audit = self.deployment, self.deployment.audit
        async with self._reloading:
            try:
                config = GatewayConfig.read(path)
                config.require_same_addresses(self._first)
                _refuse_one_token_for_both(config, self._token)
                await deployment.load(config)
            except Exception as error:
                audit.failure(None, BadInput(f"the file was not reloaded, and the old one stays. {describe(error)}"))
                return
            await self.front.announce_new_tools()
            with suppress(StoreError):
                audit.write(None, NoteEvent(text="The file was reloaded."))
            audit.say("The file was reloaded. A session whose defenses remember anything keeps them until it ends.")

    def _is_the_clients(self, shown: str) -> bool:
        return hmac.compare_digest(shown.encode(), self._token.encode())

    async def _health(self, _: Request) -> Response:
        if self.deployment.is_stopping:
            return JSONResponse({"status": "stopping"}, 503)
        problems = [f'the server "{name}" is down' for name in await self.deployment.servers.down()]
        if self.deployment.audit.is_failing:
            # Only a write can show that it works again, and no client may come while the check fails.
            try:
                self.deployment.audit.write(None, NoteEvent(text="The log can be written again."))
            except StoreError:
                problems.append("the audit log cannot be written")
        return (
            JSONResponse({"status": "failing", "problems": problems}, 503)
            if problems
            else JSONResponse({"status": "ok"})
        )


@asynccontextmanager
async def opened(config: GatewayConfig) -> AsyncGenerator[Service]:
    async with Deployment.open(config) as deployment, AsyncExitStack() as stack:
        if desk := Desk(deployment) if config.model else None:
            # An agent may still have the list from before a restart.
            await desk.tools()
        service = Service(deployment, desk, config)
        if config.approvals:
            site = approval_site(deployment.queue, lambda shown: deployment.setup.config.is_approval_token(shown))
            advice = "Choose another port under approvals."
            service.approvals_url = await stack.enter_async_context(serve(site, config.approvals.port, advice))
            deployment.audit.say(f"Approvals are at {service.approvals_url}/")
        if config.log_only:
            deployment.audit.say("warning: log_only is set, so the defenses stop nothing.")
        yield service


@asynccontextmanager
async def _for_stdio(config: GatewayConfig, path: Path, stopped: asyncio.Future[None]) -> AsyncGenerator[Front]:
    async with opened(config) as service, _signals(service, path, stopped):
        yield service.front


@asynccontextmanager
async def _signals(service: Service, path: Path, stopped: asyncio.Future[None]) -> AsyncGenerator[None]:
    async def stop() -> None:
        await service.deployment.drain()
        await asyncio.sleep(_SEND_S)
        if not stopped.done():
            stopped.set_result(None)

    def begin(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        tasks.add(task := loop.create_task(work()))
        task.add_done_callback(tasks.discard)

    loop, tasks = asyncio.get_running_loop(), set[asyncio.Task[None]]()
    _tune_for_a_long_life()
    loop.add_signal_handler(signal.SIGTERM, begin, stop)
    loop.add_signal_handler(signal.SIGHUP, begin, partial(service.reload, path))
    try:
        yield
    finally:
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, lambda: None)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _tune_for_a_long_life() -> None:
    sys.setswitchinterval(_SWITCH_S)
    # The command line collects seldom, so ended conversations would wait many thousands of calls for a full collection.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION, 1, 1)


def _clients_token(config: GatewayConfig) -> str:
    token = os.environ.get(_TOKEN_VARIABLE, "").strip()
    if len(token) < _SHORTEST_TOKEN or not token.isascii():
        raise BadInput(
            f"over HTTP, clients must show a token. Set {_TOKEN_VARIABLE} to at least {_SHORTEST_TOKEN} ASCII "
            "characters, such as the output of: openssl rand -hex 32"
        )
    _refuse_one_token_for_both(config, token)
    return token


def _refuse_one_token_for_both(config: GatewayConfig, token: str) -> None:
    if config.is_approval_token(token):
        raise config.where("approvals").error(
            f"this is the digest of {_TOKEN_VARIABLE}, which the agent has. Make another: tiltyard approvals token"
        )
