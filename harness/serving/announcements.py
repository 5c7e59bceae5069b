"""What servers send unasked, and which clients get it: changes to lists and resources, and log messages."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, TypeVar
from weakref import WeakKeyDictionary, ref

import mcp_types as mcp
from mcp.server import subscriptions as changes
from mcp.server.session import ServerSession
from mcp.shared.exceptions import MCPError

from ..gateway import Connection, Gateway, Notice, Subscription, Upstream, is_as_severe
from .elicitation import Context, is_modern, log_level_of

T = TypeVar("T")
_CHANGES: dict[type, changes.ServerEvent] = {
    mcp.ToolListChangedNotification: changes.ToolsListChanged(),
    mcp.PromptListChangedNotification: changes.PromptsListChanged(),
    mcp.ResourceListChangedNotification: changes.ResourcesListChanged(),
}
_MOST_SUBSCRIPTIONS = 1000


class _Conversation(Protocol):
    gateway: Gateway

    async def in_turn(self, work: Callable[[], Awaitable[T]]) -> T: ...


@dataclass(frozen=True)
class _Subscriber:
    uri: str
    """As the client wrote it, so that an update holds none of the server's words."""
    channel: ServerSession | None
    """None from 2026 on, where a stream of `subscriptions/listen` takes its place."""


class Subscriptions:
    """Those of one MCP session, or of one stream."""

    def __init__(self, announcements: "Announcements", channel: ServerSession | None) -> None:
        self._all, self._channel = announcements, channel
        self.by_uri: dict[str, Subscription] = {}

    async def add(self, uri: str, subscribe: Callable[[str], Awaitable[Subscription]]) -> None:
        if len(self.by_uri) >= _MOST_SUBSCRIPTIONS:
            raise MCPError(mcp.INVALID_REQUEST, f"A client can subscribe to at most {_MOST_SUBSCRIPTIONS:,} resources.")
        subscription = await subscribe(uri)
        self.drop(uri)
        self.by_uri[uri], self._all.subscribers[subscription] = subscription, _Subscriber(uri, self._channel)

    def drop(self, *uris: str) -> list[asyncio.Task[None]]:
        """Return the requests that tell the servers."""
        dropped = [self.by_uri.pop(uri) for uri in uris if uri in self.by_uri]
        for each in dropped:
            del self._all.subscribers[each]
        held = [(self._all.connections[each.server].standing, each) for each in dropped]
        return [standing.soon(standing.unsubscribe, each) for standing, each in held]

    def close(self) -> None:
        self.drop(*self.by_uri)


class Announcements:
    def __init__(self) -> None:
        self._bus = changes.InMemorySubscriptionBus()
        self.listen = changes.ListenHandler(self._bus)
        self.subscribers: dict[Subscription, _Subscriber] = {}
        self.connections: dict[str, Connection] = {}
        self._levels: dict[str, mcp.LoggingLevel] = {}
        self._channels: WeakKeyDictionary[_Conversation, ServerSession] = WeakKeyDictionary()

    def meet(self, conversation: _Conversation, context: Context) -> None:
        if not is_modern(context):
            self._channels[conversation] = context.session

    def follow(self, upstream: Upstream) -> None:
        """A server that was restarted is asked again for what it was sending."""
        for name, link in upstream.links.items():
            if self.connections.get(name) is not link.connection:
                self.connections[name] = link.connection
                held = [each for each in self.subscribers if each.server == name]
                link.connection.standing.resume(self._levels.get(name), held)

    async def log_from(self, levels: dict[str, mcp.LoggingLevel]) -> None:
        """A server is never asked for less than before, since another client may still want it."""
        asked = []
        for name, level in levels.items():
            if name in self.connections and not (name in self._levels and is_as_severe(level, self._levels[name])):
                self._levels[name], standing = level, self.connections[name].standing
                asked.append(standing.soon(standing.log_from, level))
        await done(asked)

    async def tools_changed(self, context: Context) -> None:
        await self._bus.publish(changes.ToolsListChanged())
        if not is_modern(context):
            await context.session.send_notification(mcp.ToolListChangedNotification(), context.request_id)

    async def pass_on(self, notice: Notice) -> None:
        match notice.message:
            case mcp.ResourceUpdatedNotification(params=params):
                await self._updated(who for it, who in self.subscribers.items() if it.covers(notice.server, params.uri))
            case mcp.LoggingMessageNotification(params=params):
                await asyncio.gather(*(self._logged(notice, params, *each) for each in list(self._channels.items())))
            case message if type(message) in _CHANGES:
                await self.list_changed(type(message))

    async def list_changed(self, kind: type) -> None:
        """`kind` is the notification's class. The server's own could hold text."""
        await self._bus.publish(_CHANGES[kind])
        for channel in list(self._channels.values()):
            await _send(channel, kind())

    async def _updated(self, subscribers: Iterable[_Subscriber]) -> None:
        for each in set(subscribers):
            if each.channel is None:
                await self._bus.publish(changes.ResourceUpdated(each.uri))
            else:
                params = mcp.ResourceUpdatedNotificationParams(uri=each.uri)
                await _send(each.channel, mcp.ResourceUpdatedNotification(params=params))

    async def _logged(
        self,
        notice: Notice,
        given: mcp.LoggingMessageNotificationParams,
        conversation: _Conversation,
        channel: ServerSession,
    ) -> None:
        """A message that belongs to no request may still be about one, so only a server's sole user gets it."""
        gateway, least = conversation.gateway, log_level_of(channel)
        is_for_it = notice.users == (ref(gateway.session),) or (least and not notice.users)
        if not (is_for_it and is_as_severe(given.level, least or "debug") and gateway.upstream.may_log(notice.server)):
            return
        if shown := await conversation.in_turn(lambda: gateway.asides.log(notice.server, "log", given)):
            await _send(channel, mcp.LoggingMessageNotification(params=shown))


async def done(requests: list[asyncio.Task[None]]) -> None:
    """They go on if the one who waits is cancelled."""
    if requests:
        await asyncio.wait(requests)


async def _send(channel: ServerSession, notification: mcp.ServerNotification) -> None:
    with suppress(MCPError):
        await channel.send_notification(notification)
