"""Keeps the real servers up for as long as the gateway runs."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from ..._core import BadInput, ServerError, TiltyardError
from ...contracts import Inventory, Limits
from ...gateway import Blanker, Connection, Keeper, Launcher, Link, Upstream
from ...models import declare
from ...scenario import ServerSpec
from .audit import Audit

_RETRY_S = 30


class Servers:
    """It has none until `replaced`. Call `aclose` at the end."""

    def __init__(self, workdir: Path, audit: Audit) -> None:
        self._links: dict[str, Link] = {}
        self.upstream = Upstream(self._links, 1, keeper=Keeper(self.mend, partial(audit.failure, None)))
        self.on_notification: Callable[[Any], Awaitable[None]] | None = None
        self._specs: dict[str, ServerSpec] = {}
        self._workdir, self._audit = workdir, audit
        self._retired: list[Connection] = []
        self._retry_at: dict[str, float] = {}
        self._mending = asyncio.Lock()

    @asynccontextmanager
    async def replaced(
        self, specs: dict[str, ServerSpec], limits: Limits, blanker: Blanker
    ) -> AsyncGenerator[Inventory]:
        """Start those that are new or changed. They take the place of the old ones only if the block ends well."""
        await self.down()
        launcher, fresh = Launcher(limits, blanker), dict[str, Link]()
        try:
            for name, spec in specs.items():
                if name not in self._links or self._specs[name].model_dump() != spec.model_dump():
                    fresh[name] = await self._start(launcher, name, spec)
            yield await _inventory({name: link for name in specs if (link := fresh.get(name) or self._links.get(name))})
            await self._mending.acquire()
        except BaseException as error:
            await asyncio.gather(*(link.connection.aclose() for link in fresh.values()))
            if isinstance(error, ServerError):
                raise BadInput(str(error)) from None
            raise
        self._retired += [
            self._links.pop(name).connection for name in [*self._links] if name in fresh or name not in specs
        ]
        self._retry_at = {name: time for name, time in self._retry_at.items() if name in specs and name not in fresh}
        self._specs, self._launcher = specs, launcher
        self.upstream = Upstream(self._links, limits.result_bytes, keeper=self.upstream.keeper)
        self._add(fresh)
        self._mending.release()
        await self.mend()

    async def aclose(self) -> None:
        connections = [*self._retired, *(link.connection for link in self._links.values())]
        await asyncio.gather(*(connection.aclose() for connection in connections))

    async def down(self) -> list[str]:
        """Ask each server for its tools, replace those that fail, and return those that are missing or still fail."""
        for link in (links := list(self._links.values())):
            link.forget_tools()
        lists = await asyncio.gather(*(link.tools() for link in links), return_exceptions=True)
        await self.mend()
        # One that refuses the gateway's credentials keeps its connection.
        failed = [link for link, tools in zip(links, lists, strict=True) if isinstance(tools, BaseException)]
        return [name for name in self._specs if (link := self._links.get(name)) is None or link in failed]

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
            self._add({name: await self._start(self._launcher, name, self._specs[name])})
        except TiltyardError as error:
            self._retry_at[name] = monotonic() + _RETRY_S
            self._audit.failure(None, error)
        else:
            del self._retry_at[name]

    async def _start(self, launcher: Launcher, name: str, spec: ServerSpec) -> Link:
        link = await launcher.start(name, spec, self._workdir)
        link.connection.on_notification = self._notified
        return link

    def _add(self, links: dict[str, Link]) -> None:
        self._links |= links
        # The order of the file decides which server a resource comes from.
        for each in filter(self._links.__contains__, self._specs):
            self._links[each] = self._links.pop(each)

    async def _notified(self, message: Any) -> None:
        if self.on_notification:
            await self.on_notification(message)


async def _inventory(links: dict[str, Link]) -> Inventory:
    tools = [tool for link in links.values() for tool in await link.tools()]
    inventory = Inventory(tools, {}, {}, declare).with_methods(links)
    inventory.instructions.update({name: link.connection.instructions for name, link in links.items()})
    for name, spec in ((name, link.spec) for name, link in links.items()):
        for pattern in spec.tools.keys() - {"*", spec.reset}:
            inventory.require_tool(f"{name}.{pattern}", spec.where("tools"))
    return inventory
