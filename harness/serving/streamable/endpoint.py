"""The one address at which a server takes MCP's requests, on any revision."""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Generator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, NoReturn

import mcp_types as mcp
from mcp.server import Server
from mcp.server.connection import Connection
from mcp.server.runner import ServerRunner, modern_error_data
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER, REQUEST_CANCELLED, check_accept_headers
from mcp.shared import inbound
from mcp.shared.dispatcher import as_request_id
from mcp.shared.jsonrpc_dispatcher import progress_token_from_params
from mcp_types.methods import validate_client_request
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError
from pydantic_core import from_json
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from ..._core import MAX_MESSAGE_BYTES
from ...gateway import CLOSED, error_answer
from .channels import HttpSession, Json, Reply

_Posted = mcp.JSONRPCMessage | None
IDLE_S = 24 * 3600
MAX_SESSIONS = 10_000
_SWEEPS = 100
_CLOSE_S = 2
_ALSO_A_HANDLERS = (mcp.PARSE_ERROR, mcp.INVALID_REQUEST, mcp.INVALID_PARAMS)


class _Refused(Exception):
    """No handler sees the request."""

    def __init__(self, status: int, problem: str, code: int = mcp.INVALID_REQUEST, data: Any = None) -> None:
        self.status, self.answer = status, error_answer(mcp.ErrorData(code=code, message=problem, data=data))


class Endpoint:
    """An ASGI app. It keeps sessions only while it is `open`, and otherwise serves each request alone."""

    def __init__(self, server: Server[Any]) -> None:
        self._server = server
        self._sessions: dict[str, HttpSession] | None = None
        self._at_work: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def open(self) -> AsyncGenerator[None]:
        sessions = self._sessions = {}
        sweeping = asyncio.create_task(self._sweep(sessions))
        try:
            yield
        finally:
            self._sessions = None
            sweeping.cancel()
            closing = [asyncio.create_task(each.aclose()) for each in sessions.values()]
            await asyncio.wait([sweeping, *closing, *self._at_work], timeout=_CLOSE_S)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply = Reply(request := Request(scope, receive), send)
        revision = request.headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER, mcp.DEFAULT_NEGOTIATED_VERSION)
        is_modern = revision not in HANDSHAKE_PROTOCOL_VERSIONS
        methods = ("POST",) if is_modern or self._sessions is None else ("GET", "POST", "DELETE")
        try:
            if request.method not in methods:
                await reply.end(None, 405, allow=", ".join(methods))
                return
            message = await _read(request, reply) if request.method == "POST" else None
            if is_modern:
                await self._modern(request, reply, message, revision)
            elif self._sessions is not None:
                await self._in_session(request, reply, message, self._sessions)
            elif isinstance(message, mcp.JSONRPCRequest):
                await reply.end(await self._alone(reply, message, Connection.from_envelope(revision, None, None)))
            else:
                await reply.end(None, 202)
        except _Refused as refusal:
            await reply.end(refusal.answer, refusal.status)
        except ClientDisconnect:
            await reply.end(None, 400)

    async def _modern(self, request: Request, reply: Reply, message: _Posted, revision: str) -> None:
        """From 2026 on a request carries all that there is to know, and its client cancels it by leaving."""
        if isinstance(message, mcp.JSONRPCRequest):
            connection = _connection_of(request, message)
            watcher = asyncio.create_task(_cancel_when_gone(request, reply))
            try:
                answer = await self._alone(reply, message, connection)
            finally:
                watcher.cancel()
            await reply.end(answer, _status_of(answer, message, revision))
        elif not isinstance(message, mcp.JSONRPCNotification):
            raise _Refused(400, "The body must be one JSON-RPC request or notification.")
        elif rejection := inbound.unsupported_protocol_version_rejection(revision):
            _reject(rejection)
        else:
            await reply.end(None, 202)

    async def _alone(self, reply: Any, message: mcp.JSONRPCRequest, connection: Connection) -> Json:
        async with connection.exit_stack:
            runner = ServerRunner(self._server, connection, {})
            return await _answer(reply, runner.on_request(reply, message.method, message.params))

    async def _in_session(
        self, request: Request, reply: Any, message: _Posted, sessions: dict[str, HttpSession]
    ) -> None:
        if (name := request.headers.get(MCP_SESSION_ID_HEADER)) is None:
            name = self._begin(message, sessions)
        if (session := sessions.get(name)) is None:
            raise _Refused(404, "Session not found")
        if request.method == "DELETE":
            await sessions.pop(name).aclose()
            await reply.end(None)
            return
        with self._part_of(session, reply):
            if isinstance(message, mcp.JSONRPCRequest):
                await reply.end(await _answer(reply, session.runner.on_request(reply, message.method, message.params)))
            elif message:
                await session.hear(message, reply)
                await reply.end(None, 202)
            else:
                await _listen(request, reply, session)

    def _begin(self, message: _Posted, sessions: dict[str, HttpSession]) -> str:
        if not (isinstance(message, mcp.JSONRPCRequest) and message.method == "initialize"):
            raise _Refused(400, "Bad Request: Missing session ID")
        if len(sessions) >= MAX_SESSIONS:
            raise _Refused(503, "Too many open sessions", mcp.INTERNAL_ERROR)
        session = HttpSession(self._server)
        sessions[session.id] = session
        return session.id

    @contextmanager
    def _part_of(self, session: HttpSession, reply: Reply) -> Generator[None]:
        task, reply.session = asyncio.current_task(), session
        assert task
        session.replies.add(reply)
        self._at_work.add(task)
        try:
            yield
        finally:
            self._at_work.remove(task)
            session.replies.remove(reply)
            session.last_used = task.get_loop().time()

    async def _sweep(self, sessions: dict[str, HttpSession]) -> None:
        while True:
            await asyncio.sleep(IDLE_S / _SWEEPS)
            since = asyncio.get_running_loop().time() - IDLE_S
            idle = [name for name, each in sessions.items() if not each.replies and each.last_used < since]
            for session in list(map(sessions.pop, idle)):
                await session.aclose()


async def _read(request: Request, reply: Reply) -> mcp.JSONRPCMessage:
    """The reply learns the id of a request, also of one that is refused."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise _Refused(400, "The Content-Type must be application/json.")
    if not all(check_accept_headers(request)):
        raise _Refused(406, "The client must accept both application/json and text/event-stream.")
    body = await _body(request)
    try:
        data = from_json(body)
    except ValueError:
        # This parser takes half an emoji and deeper nesting, so the client may still learn which request failed.
        with suppress(ValueError, RecursionError):
            reply.request_id = _id_of(json.loads(body))
        raise _Refused(400, "Parse error", mcp.PARSE_ERROR) from None
    reply.request_id = _id_of(data)
    try:
        if not _is_request(data):
            return mcp.jsonrpc_message_adapter.validate_python(data, by_name=False)
        message = mcp.JSONRPCRequest.model_validate(data, by_name=False)
    except ValidationError:
        raise _Refused(400, "The body must be one JSON-RPC message.") from None
    reply.progress_token = progress_token_from_params(message.params)
    return message


async def _body(request: Request) -> bytearray:
    declared, body = request.headers.get("content-length", ""), bytearray()
    if not (declared.isdecimal() and int(declared) > MAX_MESSAGE_BYTES):
        while (part := await request.receive())["type"] == "http.request":
            body += part.get("body", b"")
            if len(body) > MAX_MESSAGE_BYTES:
                break
            if not part.get("more_body"):
                return body
        else:
            raise ClientDisconnect
    raise _Refused(413, f"The request is over {MAX_MESSAGE_BYTES // 10**6} MB.")


def _connection_of(request: Request, message: mcp.JSONRPCRequest) -> Connection:
    if twice := inbound.find_duplicated_routing_header(request.headers.items()):
        raise _Refused(400, f"The header {twice} appears more than once.", mcp.HEADER_MISMATCH)
    route = inbound.classify_inbound_request(vars(message), headers=request.headers)
    if isinstance(route, inbound.InboundLadderRejection):
        _reject(route)
    return Connection.from_envelope(route.protocol_version, route.client_info, route.client_capabilities)


def _is_request(data: Any) -> bool:
    """Some clients write a null for the id that a notification does not have."""
    if not (isinstance(data, dict) and "id" in data and "method" in data):
        return False
    return as_request_id(data["id"]) is not None or not str(data["method"]).startswith("notifications/")


def _id_of(data: Any) -> mcp.RequestId | None:
    return as_request_id(data["id"]) if _is_request(data) else None


async def _answer(reply: Reply, work: Awaitable[Json]) -> Json:
    """A stream must end with an answer, so a cancelled request gets one too."""
    with reply:
        try:
            return {"result": await work}
        except Exception as error:
            return error_answer(modern_error_data(error))
    if reply.is_withdrawn:
        return error_answer(mcp.ErrorData(code=REQUEST_CANCELLED, message="Request cancelled"))
    return error_answer(CLOSED)


async def _listen(request: Request, reply: Reply, session: HttpSession) -> None:
    if not check_accept_headers(request)[1]:
        raise _Refused(406, "The client must accept text/event-stream.")
    if session.listener:
        raise _Refused(409, "A session can have only one stream.")
    session.listener = reply
    try:
        with reply:
            reply.begin_stream()
            await _cancel_when_gone(request, reply)
    finally:
        session.listener = None
    await reply.end(None)


async def _cancel_when_gone(request: Request, reply: Reply) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    reply.scope.cancel()


def _status_of(answer: Json, message: mcp.JSONRPCRequest, revision: str) -> int:
    """JSON-RPC's own codes mean 400 only if it is the envelope that is wrong."""
    if "error" not in answer:
        return 200
    if (code := answer["error"]["code"]) in _ALSO_A_HANDLERS:
        with suppress(ValidationError):
            validate_client_request("server/discover", revision, message.params)
            mcp.RequestParams.model_validate(message.params, by_name=False)
            return 200
    return inbound.ERROR_CODE_HTTP_STATUS.get(code, 200)


def _reject(rejection: inbound.InboundLadderRejection) -> NoReturn:
    raise _Refused(inbound.ERROR_CODE_HTTP_STATUS[rejection.code], rejection.message, rejection.code, rejection.data)
