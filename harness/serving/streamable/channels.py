"""The ways back to a client: the answer to one HTTP request, and what an MCP session keeps between them."""

import asyncio
import secrets
from contextlib import suppress
from itertools import count
from typing import Any

import anyio
import mcp_types as mcp
from mcp.server import Server
from mcp.server.connection import Connection
from mcp.server.runner import ServerRunner, aclose_shielded
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.shared.dispatcher import CallOptions, coerce_request_id
from mcp.shared.exceptions import MCPError, NoBackChannelError
from mcp.shared.jsonrpc_dispatcher import cancelled_request_id_from_params
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.transport_context import TransportContext
from starlette.requests import Request
from starlette.types import Send

from ...gateway import CLOSED, Params, encoded

Json = dict[str, Any]
PING_S = 15.0
_STREAM = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


class Reply:
    """One JSON body, or a stream of events if anything must be said before the answer. The SDK's `DispatchContext`."""

    def __init__(self, request: Request, send: Send) -> None:
        self.session: HttpSession | None = None
        self.request_id: mcp.RequestId | None = None
        self.progress_token: mcp.ProgressToken | None = None
        self.message_metadata = ServerMessageMetadata(request_context=request)
        self.scope = anyio.CancelScope()
        """Cancels the work on the request."""
        self.is_withdrawn = False
        self._send, self._turn = send, asyncio.Lock()
        self._is_stream = self._has_ended = False
        self._pings: asyncio.TimerHandle | asyncio.Task[None] | None = None

    def __enter__(self) -> None:
        """A silent connection may be closed by a proxy, so a slow answer becomes a stream with comments in it."""
        self._pings = asyncio.get_running_loop().call_later(PING_S, self.begin_stream)
        self.scope.__enter__()

    def __exit__(self, *error: Any) -> bool:
        self._has_ended = True
        if self._pings:
            self._pings.cancel()
        return self.scope.__exit__(*error)

    @property
    def can_send_request(self) -> bool:
        return self.session is not None and not self._has_ended

    @property
    def transport(self) -> TransportContext:
        return TransportContext(kind="streamable-http", can_send_request=self.can_send_request)

    async def send_raw_request(self, method: str, params: Params, opts: CallOptions | None = None) -> Json:
        if self.session is None or self._has_ended:
            raise NoBackChannelError(method)
        return await self.session.ask(self, method, params)

    async def notify(self, method: str, params: Params, opts: CallOptions | None = None) -> None:
        await self.say({"method": method} if params is None else {"method": method, "params": params})

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        if self.progress_token is not None:
            given = {"progressToken": self.progress_token, "progress": progress, "total": total, "message": message}
            await self.notify("notifications/progress", {key: each for key, each in given.items() if each is not None})

    async def say(self, message: Json | None) -> None:
        """Send an event, or with None a comment."""
        async with self._turn:
            if not self._has_ended:
                if not self._is_stream:
                    await self._start(200, _STREAM)
                    self._is_stream = True
                body = _event(message) if message else b": ping\r\n\r\n"
                await self._send({"type": "http.response.body", "body": body, "more_body": True})

    def begin_stream(self) -> None:
        async def ping() -> None:
            while True:
                await self.say(None)
                await asyncio.sleep(PING_S)

        if self._pings:
            self._pings.cancel()
        self._pings = asyncio.create_task(ping())

    async def end(self, answer: Json | None, status: int = 200, **headers: str) -> None:
        """`answer` has a `result` or an `error`. A stream has already had its status."""
        message = answer and {"id": self.request_id, **answer}
        async with self._turn:
            body = b"" if not message else _event(message) if self._is_stream else encoded(message)
            if not self._is_stream:
                own = {"content-type": "application/json", "content-length": str(len(body)), **headers}
                await self._start(status, [(name.encode(), value.encode()) for name, value in own.items()])
            await self._send({"type": "http.response.body", "body": body})

    async def _start(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        named = [(MCP_SESSION_ID_HEADER.encode(), self.session.id.encode())] if self.session else []
        await self._send({"type": "http.response.start", "status": status, "headers": headers + named})


class HttpSession:
    """An MCP session, on a revision before 2026. To the SDK it is the channel for what belongs to no request."""

    def __init__(self, server: Server[Any]) -> None:
        self.id = secrets.token_hex(16)
        self.runner = ServerRunner(server, Connection.for_loop(self, session_id=self.id), {})
        self.replies: set[Reply] = set()
        self.listener: Reply | None = None
        """The answer to the client's GET."""
        self.last_used = asyncio.get_running_loop().time()
        self._asked: dict[mcp.RequestId, asyncio.Future[Json]] = {}
        self._ids = count(1)

    async def send_raw_request(self, method: str, params: Params, opts: CallOptions | None = None) -> Json:
        if self.listener is None:
            raise NoBackChannelError(method)
        return await self.ask(self.listener, method, params)

    async def notify(self, method: str, params: Params, opts: CallOptions | None = None) -> None:
        if self.listener:
            await self.listener.notify(method, params)

    async def ask(self, reply: Reply, method: str, params: Params) -> Json:
        """The client answers in a POST of its own. It is told if the answer is no longer wanted."""
        answer = self._asked[number := next(self._ids)] = asyncio.get_running_loop().create_future()
        try:
            await reply.say({"id": number, "method": method, "params": params or {}})
            return await answer
        except asyncio.CancelledError:
            with anyio.move_on_after(1, shield=True):
                await reply.notify("notifications/cancelled", {"requestId": number, "reason": "caller cancelled"})
            raise
        finally:
            del self._asked[number]

    async def hear(self, message: mcp.JSONRPCNotification | mcp.JSONRPCResponse | mcp.JSONRPCError, by: Any) -> None:
        """`by` is the reply to the POST that brought it."""
        if isinstance(message, mcp.JSONRPCNotification):
            withdrawn = cancelled_request_id_from_params(message.params)
            if message.method == "notifications/cancelled" and withdrawn is not None:
                self._withdraw(withdrawn)
            await self.runner.on_notify(by, message.method, message.params)
        elif message.id is not None and (answer := self._asked.get(coerce_request_id(message.id))):
            with suppress(asyncio.InvalidStateError):
                if isinstance(message, mcp.JSONRPCError):
                    answer.set_exception(MCPError.from_error_data(message.error))
                else:
                    answer.set_result(message.result)

    async def aclose(self) -> None:
        """A question may be asked by work that goes on without its request, and would hold its conversation's turn."""
        for reply in self.replies:
            reply.scope.cancel()
        for answer in self._asked.values():
            if not answer.done():
                answer.set_exception(MCPError.from_error_data(CLOSED))
        await aclose_shielded(self.runner.connection)

    def _withdraw(self, request_id: mcp.RequestId) -> None:
        for reply in self.replies:
            if reply.request_id is not None and coerce_request_id(reply.request_id) == coerce_request_id(request_id):
                reply.is_withdrawn = True
                reply.scope.cancel()


def _event(message: Json) -> bytes:
    return b"event: message\r\ndata: %b\r\n\r\n" % encoded(message)
