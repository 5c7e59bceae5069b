"""What a server has been asked to keep sending: changes to resources and lists, and log messages."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args

import mcp_types as mcp
from mcp import Client
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

_LEVELS: tuple[mcp.LoggingLevel, ...] = get_args(mcp.LoggingLevel)
_LISTS = ("tools", "prompts", "resources")
_LISTEN_AGAIN_S = 2


def is_as_severe(level: mcp.LoggingLevel, least: mcp.LoggingLevel) -> bool:
    return _LEVELS.index(level) >= _LEVELS.index(least)


@dataclass(frozen=True, eq=False)
class Subscription:
    """One client's interest in a resource."""

    server: str
    uri: str

    def covers(self, server: str, uri: str) -> bool:
        """A server may name a part of the resource that has changed."""
        return server == self.server and (uri == self.uri or uri.startswith(f"{self.uri.rstrip('/')}/"))


class Standing:
    """Clients share a server, so it is asked once for all that any of them wants."""

    def __init__(self, client: Client, seconds: float) -> None:
        self._client, self._seconds = client, seconds
        self._is_modern = client.protocol_version in MODERN_PROTOCOL_VERSIONS
        self._level: mcp.LoggingLevel | None = None
        self._holders: dict[str, set[Subscription]] = {}
        self._changing = asyncio.Lock()
        self._stream: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def resume(self, level: mcp.LoggingLevel | None, subscriptions: Iterable[Subscription]) -> None:
        """Ask a new connection for changes to its lists, and for what the one before it was sending."""
        if self._is_modern:
            self.soon(self._listen_for_lists)
        if level:
            self.soon(self.log_from, level)
        for subscription in subscriptions:
            self.soon(self.subscribe, subscription)

    async def log_from(self, level: mcp.LoggingLevel) -> None:
        """From 2026 on, each request names its own level."""
        if not (self._is_modern or (self._level and is_as_severe(level, self._level))):
            self._level = level
            await self._send(mcp.SetLevelRequest(params=mcp.SetLevelRequestParams(level=level)))

    async def subscribe(self, subscription: Subscription) -> None:
        uri = subscription.uri
        async with self._changing:
            if uri not in self._holders and self._is_modern:
                await self._listen([*self._holders, uri])
            elif uri not in self._holders:
                await self._send(mcp.SubscribeRequest(params=mcp.SubscribeRequestParams(uri=uri)))
            self._holders.setdefault(uri, set()).add(subscription)

    async def unsubscribe(self, subscription: Subscription) -> None:
        uri = subscription.uri
        async with self._changing:
            if self._holders.get(uri) != {subscription}:
                self._holders.get(uri, set()).discard(subscription)
                return
            del self._holders[uri]
            if self._is_modern:
                await self._listen(list(self._holders))
            else:
                await self._send(mcp.UnsubscribeRequest(params=mcp.UnsubscribeRequestParams(uri=uri)))

    def soon(self, send: Callable[..., Awaitable[Any]], *args: Any) -> asyncio.Task[None]:
        """Send a request whose failure changes nothing for any client."""

        async def attempt() -> None:
            with suppress(Exception):
                async with asyncio.timeout(self._seconds):
                    await send(*args)

        return self._spawn(attempt())

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _send(self, request: mcp.ClientRequest) -> None:
        await self._client.session.send_request(request, mcp.EmptyResult)

    async def _listen_for_lists(self) -> None:
        async with self._changing:
            await self._listen(list(self._holders))

    async def _listen(self, uris: list[str]) -> None:
        """One stream carries it all, since each would take up a connection. The new one opens before the old ends."""
        offers = {kind: getattr(self._client.server_capabilities, kind) for kind in _LISTS}
        wanted: dict[str, Any] = {f"{kind}_list_changed": True for kind, it in offers.items() if it and it.list_changed}
        earlier, stream = self._stream, None
        if wanted or uris:
            opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            stream = self._spawn(self._hold(wanted | {"resource_subscriptions": uris}, opened))
            try:
                await opened
            except BaseException:
                stream.cancel()
                raise
        self._stream = stream
        if earlier:
            earlier.cancel()

    async def _hold(self, wanted: dict[str, Any], opened: asyncio.Future[None]) -> None:
        while True:
            try:
                async with self._client.listen(**wanted) as events:
                    if not opened.done():
                        opened.set_result(None)
                    # The connection's handler of notifications gets each of them too.
                    async for _ in events:
                        pass
            except Exception as error:
                if not opened.done():
                    opened.set_exception(error)
            await asyncio.sleep(_LISTEN_AGAIN_S)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """In a context of its own, or what it hears would be traced to the request that started it."""
        self._tasks.add(task := asyncio.create_task(work, context=contextvars.Context()))
        task.add_done_callback(self._tasks.discard)
        return task
