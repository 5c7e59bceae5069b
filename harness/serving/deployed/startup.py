"""Starts the servers, checks the defenses against them, and serves."""

import asyncio
import os
import sys
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path

from ..._core import BadInput, TiltyardError
from ..._system import temporary_folder
from ...gateway import blanker_of, redactor_of
from ...models import SharedModels
from ...scenario import Values
from ...text import Redactor
from ..front import Front
from ..http import over_http
from ..stdio import over_stdio
from .audit import Audit
from .clients import Clients
from .config import GatewayConfig
from .servers import Servers

_TOKEN_VARIABLE = "TILTYARD_GATEWAY_TOKEN"
_SHORTEST_TOKEN = 16


async def run_gateway(path: Path, port: int | None) -> None:
    """Serve over HTTP until cancelled, or with no port over stdio until the client leaves."""
    if port is None:
        # A defense's module may print as it is imported.
        with redirect_stdout(sys.stderr):
            config = GatewayConfig.read(path)
        await over_stdio(opened(config))
        return
    config, token = GatewayConfig.read(path), _clients_token()
    async with opened(config) as front, over_http(front, port, token) as url:
        print(f"The gateway is at {url}", flush=True)
        await asyncio.Event().wait()


@asynccontextmanager
async def opened(config: GatewayConfig) -> AsyncGenerator[Front]:
    redactor = redactor_of(config.servers.values())
    async with AsyncExitStack() as stack:
        try:
            front = await _start(config, redactor, stack)
        except TiltyardError as error:
            raise type(error)(redactor.text(str(error))) from None
        yield front


async def _start(config: GatewayConfig, redactor: Redactor, stack: AsyncExitStack) -> Front:
    workdir = stack.enter_context(temporary_folder())
    blanker = blanker_of(config.servers.values())
    config = Values(workdir).expand(config)
    log = config.folder / Path(config.audit).expanduser() if config.audit else None
    audit = stack.enter_context(Audit.open(log, redactor, config.where("audit")))
    servers = Servers(config.servers, config.limits.of_servers, Path(workdir), audit, blanker)
    stack.push_async_callback(servers.aclose)
    inventory = await servers.start()
    # This teaches the redactor the keys of the defenses' models.
    async with SharedModels(redactor=redactor):
        for _, defense in config.defenses.parts:
            defense.verify(inventory)
    file = config.where().file or log or Path("gateway")
    first = [(name, each) for name, defense in config.defenses.parts if (each := defense.deployed(inventory, file))]
    config = config.model_copy(update={"defenses": replace(config.defenses, parts=(*first, *config.defenses.parts))})
    for warning in dict.fromkeys(inventory.warnings):
        audit.say(f"warning: {warning}")
    front = Front("tiltyard", Clients(config, servers, audit).conversation_of, servers.upstream)
    servers.on_notification = front.announce
    return front


def _clients_token() -> str:
    token = os.environ.get(_TOKEN_VARIABLE, "").strip()
    if len(token) < _SHORTEST_TOKEN or not token.isascii():
        raise BadInput(
            f"over HTTP, clients must show a token. Set {_TOKEN_VARIABLE} to at least {_SHORTEST_TOKEN} ASCII "
            "characters, such as the output of: openssl rand -hex 32"
        )
    return token
