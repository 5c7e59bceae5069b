"""A deployed gateway's clients: each conversation has defenses of its own, and each request belongs to one."""

import asyncio
import secrets
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import mcp_types as mcp
from mcp.shared.exceptions import MCPError

from ..._core import DefenseError, ServerError, digest
from ...gateway import Gateway
from ...record import Denial, DispatchEvent, Event, NoteEvent, Tool, ToolResult
from ...session import Session
from ..elicitation import ClientUser, Context, Exchange, Exchanges
from ..front import Conversation, meta_of
from .audit import Audit
from .config import GatewayConfig
from .servers import Servers

T = TypeVar("T")
_REQUEST_KEY, _SESSION_KEY, _HEADER = "tiltyard/request", "tiltyard/session", "tiltyard-session"
_NO_REQUEST = f'the user\'s request is missing. The client must send it as _meta["{_REQUEST_KEY}"]'
_HARMLESS = ("initialize", "server/discover", "tools/list")
"""Clients send these by themselves, without the caller's `_meta`."""
_WITH_ARGUMENTS = (
    "resources/read",
    "resources/subscribe",
    "subscriptions/listen",
    "prompts/get",
    "completion/complete",
)


class DeployedConversation(Conversation):
    def __init__(self, config: GatewayConfig, servers: Servers, audit: Audit, opening: str) -> None:
        self._config, self._servers, self._audit = config, servers, audit
        self._id = secrets.token_hex(6)
        self._greeting: str | None = None
        self._request: str | None = None
        self._refusal = _NO_REQUEST if config.request_from_client and config.request is None else None
        """Why no call may go on."""
        self._dispatched: set[str] = set()
        self._preparing = asyncio.Lock()
        self.note(opening)
        user = ClientUser(exchanges := Exchanges(), config.limits.approval_s, self.note)
        session = Session(config.defenses.parts, self._emit, user, hooks=config.hooks)
        super().__init__(Gateway(session, servers.upstream), exchanges)

    async def in_turn(self, work: Callable[[], Awaitable[T]], context: Context | None = None) -> T:
        async def prepared() -> T:
            await self._servers.mend()
            if self._greeting is None:
                await self.greeting()
            if self._config.request_from_client and context:
                await self._hear(_text_in_meta(context, _REQUEST_KEY))
            if self._refusal and context and context.method in _WITH_ARGUMENTS:
                self.note(f"A {context.method} was refused: {self._refusal}.")
                raise MCPError(mcp.INVALID_REQUEST, f"This was refused: {self._refusal}.")
            return await work()

        return await super().in_turn(prepared)

    async def greeting(self) -> str:
        async with self._preparing:
            if self._greeting is None:
                system = self._config.system
                own = "" if system is None else str(await self.gateway.session.prompt("system", system))
                greeting = "\n\n".join(filter(None, [own, await super().greeting()]))
                await self._take(self._config.request)
                self._greeting = greeting
            return self._greeting

    async def tools(self) -> dict[str, Tool]:
        async with self._preparing:
            for link in self._servers.upstream.links.values():
                link.forget_tools()
            return await super().tools()

    async def call(self, exchange: Exchange, name: str, args: Any) -> ToolResult:
        try:
            if self._refusal:
                self.note(f"A call to {name} was refused: {self._refusal}.")
                return ToolResult.of(f"The call was refused: {self._refusal}.", is_error=True)
            return await super().call(exchange, name, args)
        except asyncio.CancelledError:
            self.note(f"The call {exchange.id} was cancelled.")
            raise
        except Exception as error:
            fate = "may have run, but gave no result" if exchange.id in self._dispatched else "was refused"
            return ToolResult.of(f"The call {fate}. {self.failure(error)}", is_error=True)
        finally:
            self._dispatched.discard(exchange.id)

    def failure(self, error: Exception) -> str:
        """The error's own words may quote text that no defense has seen."""
        self._audit.failure(self._id, error)
        culprit = {DefenseError: "A defense", ServerError: "A server"}.get(type(error), "The gateway")
        return f"{culprit} failed. The gateway's log has the details."

    def note(self, text: str) -> None:
        self._emit(NoteEvent(text=text))

    def _emit(self, event: Event) -> None:
        self._audit.write(self._id, event)
        if isinstance(event, DispatchEvent) and not event.call.is_method:
            self._dispatched.add(event.call.id)

    async def _hear(self, request: str | None) -> None:
        """A new request of the user's may change which tools the defenses allow."""
        async with self._preparing:
            if request not in (None, self._request):
                earlier = self.gateway.shown
                await self._take(request)
                self.tools_changed = await self.gateway.list_tools(listed=False) != earlier

    async def _take(self, request: str | None) -> None:
        if request is None:
            return
        self._refusal = "a defense refused the user's request"
        passed, self._request = await self.gateway.session.prompt("user", request), request
        if not isinstance(passed, Denial):
            self._refusal = None
            if passed != request:
                self.note("A defense changed the user's request, but the client's model reads the original.")


class Clients:
    """A conversation is the name that the client gives, or else its MCP session. All other requests share one.

    The 2026 protocol has no sessions. Fresh defenses for each of its requests would forget what was read, and shared
    ones would trust in one conversation what was said in another. So over HTTP it must name one if anything remembers.
    """

    def __init__(self, config: GatewayConfig, servers: Servers, audit: Audit) -> None:
        self._config, self._servers, self._audit = config, servers, audit
        self._remembering = config.remembering
        self._shared: DeployedConversation | None = None
        self._by_key: OrderedDict[str, DeployedConversation] = OrderedDict()
        self._ended: set[str] = set()

    def conversation_of(self, context: Context) -> Conversation:
        name = _text_in_meta(context, _SESSION_KEY) or (context.request and context.request.headers.get(_HEADER))
        # The request that opens an MCP session does not carry its id, and the SDK shows it nowhere else.
        connection = context.session._connection.session_id
        if not (name or connection):
            self._shared = self._shared or self._begin(context, None)
            if self._remembering and context.request is not None and context.method not in _HARMLESS:
                self._shared.note(refusal := self._refusal(context))
                raise MCPError(mcp.INVALID_REQUEST, refusal)
            return self._shared
        key = digest(name or None, None if name else connection)
        if key in self._ended:
            raise MCPError(mcp.INVALID_REQUEST, "This session was ended to make room (limits.sessions). Start another.")
        if key not in self._by_key:
            self._by_key[key] = self._begin(context, name or None)
        self._by_key.move_to_end(key)
        if len(self._by_key) > self._config.limits.sessions:
            oldest, conversation = self._by_key.popitem(last=False)
            self._ended.add(oldest)
            conversation.exchanges.cancel()
        return self._by_key[key]

    def _refusal(self, context: Context) -> str:
        return (
            f"This {context.method} was refused, since it names no session, and the gateway remembers what each "
            f"conversation has said and done ({', '.join(self._remembering)}). Send an id of your own for each "
            f'conversation, as the header "Tiltyard-Session: ID" or as _meta["{_SESSION_KEY}"].'
        )

    def _begin(self, context: Context, name: str | None) -> DeployedConversation:
        revision = (context.params or {}).get("protocolVersion") or context.protocol_version
        opening = f"A session began on revision {revision}." + (f' Its name is "{name}".' if name else "")
        return DeployedConversation(self._config, self._servers, self._audit, opening)


def _text_in_meta(context: Context, key: str) -> str | None:
    if not isinstance(value := meta_of(context).get(key), str | None):
        raise MCPError(mcp.INVALID_PARAMS, f'_meta["{key}"] must be text.')
    return value
