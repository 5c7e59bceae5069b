"""One client's conversation, with defenses of its own."""

import asyncio
import secrets
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import mcp_types as mcp
from mcp.shared.exceptions import MCPError

from ..._core import DefenseError, ServerError, digest
from ...gateway import Gateway
from ...record import DispatchEvent, Event, NoteEvent, Tool, ToolResult
from ...session import DefenseStack
from ..elicitation import ClientPerson, Context, Exchange
from .audit import Audit
from .config import ProxyConfig
from .servers import Servers

REQUEST_KEY = "tiltyard/request"
_NO_REQUEST = f'the user\'s request is missing. The client must send it as _meta["{REQUEST_KEY}"]'
SESSION_KEY = "tiltyard/session"
_HEADER = "tiltyard-session"
_HARMLESS = ("initialize", "server/discover", "tools/list")
"""Clients send these by themselves, without the caller's `_meta`."""


class Session:
    def __init__(self, config: ProxyConfig, servers: Servers, audit: Audit) -> None:
        self.id = secrets.token_hex(6)
        self.defenses = DefenseStack(config.defenses.parts)
        self.person = ClientPerson(config.limits.approval_s, self.note)
        self.gateway = Gateway(servers.upstream, self.defenses, self.emit, person=self.person)
        self.refusal = _NO_REQUEST if config.request_from_client and config.request is None else None
        """Why no call may go on."""
        self._config, self._servers, self._audit = config, servers, audit
        self._greeting: str | None = None
        self._request: str | None = None
        self._dispatched: set[str] = set()
        self._preparing = asyncio.Lock()

    def emit(self, event: Event) -> None:
        self._audit.write(self.id, event)
        if isinstance(event, DispatchEvent):
            self._dispatched.add(event.call.id)

    def note(self, text: str) -> None:
        self.emit(NoteEvent(text=text))

    def failure(self, error: Exception) -> str:
        """Log an error, and return words for the client. The error's own may quote text that no defense has seen."""
        self._audit.failure(self.id, error)
        culprit = {DefenseError: "A defense", ServerError: "A server"}.get(type(error), "The gateway")
        return f"{culprit} failed. The gateway's log has the details."

    async def greeting(self) -> str:
        """Return the instructions for the client."""
        async with self._preparing:
            if self._greeting is None:
                system, request = self._config.system, self._config.request
                own = "" if system is None else await self.gateway.system(system)
                greeting = "\n\n".join(filter(None, [own, await self.gateway.instructions()]))
                if request is not None:
                    await self._hear(request)
                self._greeting = greeting
            return self._greeting

    async def prepare(self, request: str | None) -> bool:
        """Come before each request. Return whether a new request of the user's has changed the tools."""
        await self._servers.mend()
        if self._greeting is None:
            await self.greeting()
        if request is None or not self._config.request_from_client:
            return False
        async with self._preparing:
            if request == self._request:
                return False
            await self._hear(request)
            return await self.gateway.refresh_tools()

    async def tools(self) -> dict[str, Tool]:
        """A server that has died since its last request is replaced, and does not hide the others' tools."""
        async with self._preparing:
            for link in self._servers.upstream.links.values():
                link.forget_tools()
            for _ in range(len(self._config.servers)):
                try:
                    return await self.gateway.list_tools()
                except ServerError as error:
                    self.failure(error)
                    await self._servers.mend()
            return await self.gateway.list_tools()

    async def call(self, exchange: Exchange, name: str, args: dict[str, Any], meta: dict[str, Any]) -> ToolResult:
        try:
            if self.refusal:
                self.note(f"A call to {name} was refused: {self.refusal}.")
                return ToolResult.of(f"The call was refused: {self.refusal}.", is_error=True)
            progress = exchange.progress if exchange.wants_progress else None
            return await self.gateway.call(exchange.id, name, args, meta=meta or None, progress=progress)
        except asyncio.CancelledError:
            self.note(f"The call {exchange.id} was cancelled.")
            raise
        except Exception as error:
            fate = (
                "The call may have run, but gave no result"
                if exchange.id in self._dispatched
                else "The call was refused"
            )
            return ToolResult.of(f"{fate}. {self.failure(error)}", is_error=True)
        finally:
            self._dispatched.discard(exchange.id)

    async def _hear(self, request: str) -> None:
        self.refusal = "a defense refused the user's request"
        passed = await self.gateway.request(request)
        self._request, self.refusal = request, self.refusal if passed is None else None
        if passed not in (None, request):
            self.note("A defense changed the user's request, but the client's model reads the original.")


class Sessions:
    """A session is the name that the client gives, or else its MCP session. All other requests share one.

    The 2026 protocol has no sessions. Fresh defenses for each of its requests would forget what was read, and shared
    ones would trust in one conversation what was said in another. So over HTTP it must name one if anything remembers.
    """

    def __init__(self, make: Callable[[], Session], most: int, remembering: list[str]) -> None:
        self._make, self._most, self._remembering = make, most, remembering
        self._shared: Session | None = None
        self._by_key: OrderedDict[str, Session] = OrderedDict()
        self._ended: set[str] = set()

    def of(self, context: Context) -> Session:
        name = text_in_meta(context, SESSION_KEY) or (context.request and context.request.headers.get(_HEADER))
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
        if len(self._by_key) > self._most:
            oldest, session = self._by_key.popitem(last=False)
            self._ended.add(oldest)
            session.person.cancel()
        return self._by_key[key]

    def _refusal(self, context: Context) -> str:
        return (
            f"This {context.method} was refused, since it names no session, and the gateway remembers what each "
            f"conversation has said and done ({', '.join(self._remembering)}). Send an id of your own for each "
            f'conversation, as the header "Tiltyard-Session: ID" or as _meta["{SESSION_KEY}"].'
        )

    def _begin(self, context: Context, name: str | None) -> Session:
        session = self._make()
        session.note(f"A session began on revision {_revision(context)}." + (f' Its name is "{name}".' if name else ""))
        return session


def meta_of(context: Context) -> dict[str, Any]:
    meta = (context.params or {}).get("_meta")
    return meta if isinstance(meta, dict) else {}


def text_in_meta(context: Context, key: str) -> str | None:
    if not isinstance(value := meta_of(context).get(key), str | None):
        raise MCPError(mcp.INVALID_PARAMS, f'_meta["{key}"] must be text.')
    return value


def _revision(context: Context) -> str:
    return (context.params or {}).get("protocolVersion") or context.protocol_version
