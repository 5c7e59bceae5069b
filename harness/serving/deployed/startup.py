"""Starts the servers, checks the defenses against them, and serves."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..._core import TiltyardError
from ..._system import temporary_folder
from ...gateway import blanker_of, redactor_of
from ...models import SharedModels
from ...scenario import Values
from ...text import Redactor
from ..front import Front
from ..http import clients_token, over_http
from ..stdio import claimed_output, over_stdio
from .audit import Audit
from .clients import Session, Sessions
from .config import ProxyConfig
from .servers import Servers


async def run_gateway(path: Path, port: int | None) -> None:
    """Serve over HTTP until cancelled, or with no port over stdio until the client leaves."""
    if port is None:
        with claimed_output() as output:
            async with opened(ProxyConfig.read(path)) as front:
                await over_stdio(front, output)
        return
    config, token = ProxyConfig.read(path), clients_token()
    async with opened(config) as front, over_http(front, port, token) as url:
        print(f"The gateway is at {url}", flush=True)
        await asyncio.Event().wait()


@asynccontextmanager
async def opened(config: ProxyConfig) -> AsyncGenerator[Front]:
    redactor = redactor_of(config.servers.values())
    async with AsyncExitStack() as stack:
        try:
            front = await _start(config, redactor, stack)
        except TiltyardError as error:
            raise type(error)(redactor.text(str(error))) from None
        yield front


async def _start(config: ProxyConfig, redactor: Redactor, stack: AsyncExitStack) -> Front:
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
    return Front(
        servers, Sessions(partial(Session, config, servers, audit), config.limits.sessions, config.remembering)
    )
