"""Keeps the real servers up for as long as the gateway runs."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from ..._core import BadInput, ServerError, TiltyardError
from ...contracts import Inventory, Limits
from ...gateway import Blanker, Connection, Keeper, Launcher, Upstream
from ...models import declare
from ...scenario import ServerSpec
from .audit import Audit

_RETRY_S = 30


class Servers:
    def __init__(
        self, specs: dict[str, ServerSpec], limits: Limits, workdir: Path, audit: Audit, blanker: Blanker
    ) -> None:
        self.upstream = Upstream({}, limits.result_bytes, keeper=Keeper(self.mend, partial(audit.failure, None)))
        self.on_notification: Callable[[Any], Awaitable[None]] | None = None
        self._specs, self._workdir, self._audit = specs, workdir, audit
        self._links = self.upstream.links
        self._launcher = Launcher(limits, blanker)
        self._retired: list[Connection] = []
        self._retry_at: dict[str, float] = {}
        self._mending = asyncio.Lock()

    async def start(self) -> Inventory:
        """Call `aclose` afterwards, also when this fails."""
        try:
            for name in self._specs:
                await self._start(name)
            inventory = Inventory(await self.upstream.tools(), {}, {}, declare).with_methods(self._specs)
            inventory.instructions.update({name: link.connection.instructions for name, link in self._links.items()})
        except ServerError as error:
            raise BadInput(str(error)) from None
        for name, spec in self._specs.items():
            for pattern in spec.tools.keys() - {"*", spec.reset}:
                inventory.require_tool(f"{name}.{pattern}", spec.where("tools"))
        return inventory

    async def aclose(self) -> None:
        connections = [*self._retired, *(link.connection for link in self._links.values())]
        await asyncio.gather(*(connection.aclose() for connection in connections))

    async def mend(self) -> None:
        """Replace the servers that have failed. One that will not start is left out, and tried again later."""
        if not (self._retired or self._retry_at or any(link.connection.broken for link in self._links.values())):
            return
        async with self._mending:
            for name in [name for name, link in self._links.items() if link.connection.broken]:
                self._retired.append(self._links.pop(name).connection)
                self._retry_at[name] = 0
            for connection in [each for each in self._retired if not each.questions.is_busy]:
                await connection.aclose()
                self._retired.remove(connection)
            for name in [name for name, time in self._retry_at.items() if time <= monotonic()]:
                await self._restart(name)

    async def _restart(self, name: str) -> None:
        try:
            await self._start(name)
        except TiltyardError as error:
            self._retry_at[name] = monotonic() + _RETRY_S
            self._audit.failure(None, error)
        else:
            del self._retry_at[name]

    async def _start(self, name: str) -> None:
        link = await self._launcher.start(name, self._specs[name], self._workdir)
        link.connection.on_notification = self._notified
        self._links[name] = link
        # The order of the file decides which server a resource comes from.
        for each in filter(self._links.__contains__, self._specs):
            self._links[each] = self._links.pop(each)

    async def _notified(self, message: Any) -> None:
        if self.on_notification:
            await self.on_notification(message)
