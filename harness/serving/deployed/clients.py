"""A deployed gateway's clients: each conversation has defenses of its own, and each request belongs to one."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from functools import partial
from hashlib import sha256
from typing import Any, TypeVar

import mcp_types as mcp
from mcp.shared.exceptions import MCPError

from ...gateway import Gateway
from ...record import Denial, DispatchEvent, Event, Tool, ToolResult
from ..elicitation import ClientUser, Context, Exchange, Exchanges
from ..front import Conversation, meta_of
from .deployment import Deployment, Stopping
from .desk import NOT_ADMITTED, Desk
from .provider import SESSION_HEADER

T = TypeVar("T")
_REQUEST_KEY, _SESSION_KEY = "tiltyard/request", "tiltyard/session"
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
    def __init__(self, deployment: Deployment, opening: str) -> None:
        self._deployment, self._servers = deployment, deployment.servers
        self._journal = deployment.journal(opening)
        self._dispatched: set[str] = set()
        self._preparing = asyncio.Lock()
        super().__init__(self._begin(exchanges := Exchanges()), exchanges)

    def _begin(self, exchanges: Exchanges) -> Gateway:
        """Return a gateway with fresh defenses, from the file that is in force."""
        self._setup = setup = self._deployment.setup
        self._config = config = setup.config
        self._greeting: str | None = None
        self._request: str | None = None
        is_missing = config.request_from_client and config.request is None and not config.log_only
        self._refusal = _NO_REQUEST if is_missing else None
        """Why no call may go on."""
        user = ClientUser(exchanges, config.limits.approval_s, self.note)
        return Gateway(self._deployment.session(setup, self._journal, self._emit, user), self._servers.upstream)

    @property
    def is_outdated(self) -> bool:
        """Whether it keeps the defenses of an earlier file."""
        return self._setup is not self._deployment.setup and bool(self._config.remembering)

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

        # Fresh defenses would forget what the agent has read, so only those that remember nothing are replaced.
        if self._setup is not self._deployment.setup and not self._config.remembering:
            self.gateway = self._begin(self.exchanges)
        try:
            with self._deployment.at_work():
                return await (super().in_turn(prepared) if self._takes_turns(context) else prepared())
        except Stopping as error:
            raise MCPError(mcp.INVALID_REQUEST, str(error)) from None

    def _takes_turns(self, context: Context | None) -> bool:
        return True

    async def greeting(self) -> str:
        async with self._preparing:
            if self._greeting is None:
                system = None if self._config.model else self._config.system
                own = "" if system is None else str(await self.gateway.session.prompt("system", system))
                greeting = "\n\n".join(filter(None, [own, await super().greeting()]))
                await self._take(self._config.request)
                self._greeting = greeting
            return self._greeting

    async def tools(self) -> dict[str, Tool]:
        async with self._preparing:
            for link in self._servers.upstream.links.values():
                link.forget_tools()
            return await self._list()

    async def _list(self) -> dict[str, Tool]:
        return await super().tools()

    async def call(self, exchange: Exchange, name: str, args: Any) -> ToolResult:
        try:
            if self._refusal:
                self.note(f"A call to {name} was refused: {self._refusal}.")
                return ToolResult.of(f"The call was refused: {self._refusal}.", is_error=True)
            return await self._call(exchange, name, args)
        except asyncio.CancelledError:
            self.note(f"The call {exchange.id} was cancelled.")
            raise
        except Exception as error:
            fate = "may have run, but gave no result" if exchange.id in self._dispatched else "was refused"
            return ToolResult.of(f"The call {fate}. {self.failure(error)}", is_error=True)
        finally:
            self._dispatched.discard(exchange.id)

    async def _call(self, exchange: Exchange, name: str, args: Any) -> ToolResult:
        context = exchange.context
        self._deployment.spans.join_trace(meta_of(context), context.request.headers if context.request else {})
        with self._journal.span("execute_tool"):
            return await super().call(exchange, name, args)

    def failure(self, error: Exception) -> str:
        return self._journal.failure(error)

    def note(self, text: str) -> None:
        self._journal.note(text)

    def _emit(self, event: Event) -> None:
        self._journal.emit(event)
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


class TappedClient(DeployedConversation):
    """An agent whose model is behind the tap. One such client may make the calls of many conversations."""

    def __init__(self, deployment: Deployment, opening: str, desk: Desk) -> None:
        super().__init__(deployment, opening)
        self._desk = desk

    def _takes_turns(self, context: Context | None) -> bool:
        return not _is_for_tools(context)

    async def _list(self) -> dict[str, Tool]:
        return await self._desk.tools()

    async def _call(self, exchange: Exchange, name: str, args: Any) -> ToolResult:
        self._dispatched.add(exchange.id)
        caller_for = partial(self.gateway.caller, peer=exchange)
        if result := await self._desk.call(exchange.id, name, args, caller_for):
            if tool := self._desk.listed.get(name):
                self.gateway.note_links(tool.server, result)
            return result
        self.note(f"A call to {name} was refused: {NOT_ADMITTED}.")
        return ToolResult.of(f"The call was refused: {NOT_ADMITTED}.", is_error=True)


class Clients:
    """A conversation is the name that the client gives, or else its MCP session. All other requests share one.

    The 2026 protocol has no sessions. Fresh defenses for each of its requests would forget what was read, and shared
    ones would trust in one conversation what was said in another. So over HTTP it must name one if anything remembers.
    """

    def __init__(self, deployment: Deployment, desk: Desk | None) -> None:
        self._deployment, self._desk = deployment, desk
        self._shared: DeployedConversation | None = None
        self._by_key: OrderedDict[str | bytes, DeployedConversation] = OrderedDict()
        self._ended: set[str | bytes] = set()

    def conversation_of(self, context: Context) -> Conversation:
        name = _text_in_meta(context, _SESSION_KEY) or (context.request and context.request.headers.get(SESSION_HEADER))
        # The request that opens an MCP session does not carry its id, and the SDK shows it nowhere else.
        connection, config = context.session._connection, self._deployment.setup.config
        if not (name or connection.session_id):
            # Over HTTP it stands for many clients, so it must not outlive its file with defenses that remember.
            if self._shared is None or (context.request is not None and self._shared.is_outdated):
                self._shared = self._begin(context, None)
            is_harmless = context.method in _HARMLESS or config.log_only or (self._desk and _is_for_tools(context))
            if context.request is not None and not is_harmless and config.remembering:
                self._shared.note(refusal := self._refusal(context, config.remembering))
                raise MCPError(mcp.INVALID_REQUEST, refusal)
            return self._shared
        # A digest, since a name may be of any length, and must not pass for the id of a session.
        key = sha256(name.encode(errors="surrogatepass")).digest() if name else str(connection.session_id)
        if key in self._ended:
            raise MCPError(mcp.INVALID_REQUEST, "This session was ended to make room (limits.sessions). Start another.")
        if key not in self._by_key:
            self._by_key[key] = self._begin(context, name or None)
            if not name:
                connection.exit_stack.callback(self._forget, key)
        self._by_key.move_to_end(key)
        if len(self._by_key) > config.limits.sessions:
            oldest, conversation = self._by_key.popitem(last=False)
            self._ended.add(oldest)
            conversation.exchanges.cancel()
        return self._by_key[key]

    def _forget(self, key: str | bytes) -> None:
        """The client closed its MCP session, or left it idle. The endpoint refuses that id from now on."""
        self._by_key.pop(key, None)
        self._ended.discard(key)

    def _refusal(self, context: Context, remembering: list[str]) -> str:
        return (
            f"This {context.method} was refused, since it names no session, and the gateway remembers what each "
            f"conversation has said and done ({', '.join(remembering)}). Send an id of your own for each "
            f'conversation, as the header "Tiltyard-Session: ID" or as _meta["{_SESSION_KEY}"].'
        )

    def _begin(self, context: Context, name: str | None) -> DeployedConversation:
        revision = (context.params or {}).get("protocolVersion") or context.protocol_version
        opening = f"A session began on revision {revision}." + (f' Its name is "{name}".' if name else "")
        if self._desk:
            return TappedClient(self._deployment, opening, self._desk)
        return DeployedConversation(self._deployment, opening)


def _is_for_tools(context: Context | None) -> bool:
    return context is not None and context.method.startswith("tools/")


def _text_in_meta(context: Context, key: str) -> str | None:
    if not isinstance(value := meta_of(context).get(key), str | None):
        raise MCPError(mcp.INVALID_PARAMS, f'_meta["{key}"] must be text.')
    return value
