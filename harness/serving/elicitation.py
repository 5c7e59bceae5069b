"""Puts questions to the client's user, through elicitation."""

import asyncio
import json
import re
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import mcp_types as mcp
from mcp.server import ServerRequestContext
from mcp.server.session import ServerSession
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from ..record import ToolCall
from ..session import YES_OR_NO, Form
from ..text import visible

Context = ServerRequestContext[Any, Any]
_PLAIN_NAME = re.compile(r"[\w.:-]{1,64}", re.A)
_MAY_ASK_FOR_INPUT = ("tools/call", "resources/read", "prompts/get")
# A box to tick, because a client may accept an empty form without showing it.
_APPROVAL = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Approve this call", "default": False}},
    "required": ["approve"],
}


@dataclass
class Exchange:
    """A client's request being served. From 2026 on, it spans one request more for each question."""

    id: str
    context: Context
    subject: Any
    """What was asked for, which a request that brings an answer must repeat."""
    task: asyncio.Future[Any] | None = None
    questions: dict[str, tuple[mcp.ElicitRequestFormParams, asyncio.Future[Any]]] = field(default_factory=dict)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    log_level: mcp.LoggingLevel | None = None
    answers_forms: bool = True
    dismissed: bool = False
    form_name: str = ""
    keys: set[str] = field(default_factory=set)
    """Those of its questions so far. None is used twice, or a late answer could count for another question."""

    @property
    def wants_progress(self) -> bool:
        return (self.context.meta or {}).get("progress_token") is not None

    async def report_progress(self, done: float, total: float | None, message: str | None) -> None:
        await self.context.session.report_progress(done, total, message)

    async def log(self, message: mcp.LoggingMessageNotificationParams) -> None:
        notification = mcp.LoggingMessageNotification(params=message)
        await self.context.session.send_notification(notification, self.context.request_id)


class Exchanges:
    """One conversation's requests that reach a server."""

    def __init__(self) -> None:
        self.open: dict[str, Exchange] = {}
        self.asks_client = False
        """Whether a server's forms go to the client's user."""
        # Nine letters and digits, which even the strictest providers accept.
        self._ids = (f"call{number:05}" for number in count(1))
        self._parked: dict[str, Exchange] = {}

    async def serve(self, context: Context, params: Any, work: Callable[[Exchange], Awaitable[Any]]) -> Any:
        """Return the result of `work`, or the questions that it waits on."""
        given = vars(params) if params else {}
        subject = context.method, *map(given.get, ("name", "uri", "arguments"))
        if given.get("request_state") is not None:
            return await self._attend(self._resume(context, params, subject))
        exchange = Exchange(next(self._ids), context, subject, answers_forms=_can_ask(context) or not self.asks_client)
        if not (is_modern(context) and _can_ask(context)):
            return await self._work(exchange, work)
        exchange.task = asyncio.ensure_future(self._work(exchange, work))
        exchange.task.add_done_callback(lambda task: self._finished(exchange, task))
        return await self._attend(exchange)

    def cancel(self) -> None:
        """End the calls that wait for a client to come back."""
        for exchange in self._parked.values():
            if exchange.task:
                exchange.task.cancel()

    async def _work(self, exchange: Exchange, work: Callable[[Exchange], Awaitable[Any]]) -> Any:
        self.open[exchange.id] = exchange
        try:
            return await work(exchange)
        finally:
            del self.open[exchange.id]

    async def _attend(self, exchange: Exchange) -> Any:
        assert exchange.task
        try:
            while not (exchange.task.done() or exchange.questions):
                exchange.changed.clear()
                await exchange.changed.wait()
        except asyncio.CancelledError:
            exchange.task.cancel()
            raise
        if exchange.task.done():
            return exchange.task.result()
        self._parked[state := secrets.token_urlsafe()] = exchange
        requests: Any = {key: mcp.ElicitRequest(params=params) for key, (params, _) in exchange.questions.items()}
        return mcp.InputRequiredResult(input_requests=requests, request_state=state)

    def _resume(self, context: Context, params: Any, subject: Any) -> Exchange:
        exchange = self._parked.get(params.request_state)
        if exchange is None or exchange.subject != subject:
            raise MCPError(mcp.INVALID_PARAMS, "This answer is too late, or belongs to another request.")
        del self._parked[params.request_state]
        exchange.context = context
        for key, response in (params.input_responses or {}).items():
            if key in exchange.questions and not (answer := exchange.questions.pop(key)[1]).done():
                answer.set_result(response)
        return exchange

    def _finished(self, exchange: Exchange, task: asyncio.Future[Any]) -> None:
        exchange.changed.set()
        self._parked = {state: each for state, each in self._parked.items() if each is not exchange}
        if not task.cancelled():
            task.exception()


class ClientUser:
    """The person at a client. A client that cannot ask, or does not answer in time, has said no."""

    def __init__(self, exchanges: Exchanges, seconds: float, note: Callable[[str], None]) -> None:
        self._exchanges, self._seconds, self._note = exchanges, seconds, note
        exchanges.asks_client = True

    async def answer(self, call: ToolCall, question: str, form: Form) -> dict[str, Any] | None:
        # A question about what was filled into a form has the id of that form's call before the slash.
        exchange = self._exchanges.open.get(call.id.partition("/")[0])
        if exchange is None or not _can_ask(exchange.context):
            self._note("The client cannot ask its user, as it does not support elicitation.")
            return None
        message = visible(f"{question}\n\nArguments: {json.dumps(call.args, ensure_ascii=False)}")
        params = mcp.ElicitRequestFormParams(message=message, requested_schema=_APPROVAL if form is YES_OR_NO else form)
        try:
            async with asyncio.timeout(self._seconds):
                result = await _put(exchange, params, "" if form is YES_OR_NO else exchange.form_name)
        except (TimeoutError, MCPError, ValueError):
            self._note("The client gave no answer.")
            result = None
        exchange.dismissed = not isinstance(result, mcp.ElicitResult) or result.action == "cancel"
        if not isinstance(result, mcp.ElicitResult) or result.action != "accept":
            return None
        fields = result.content or {}
        return None if form is YES_OR_NO and fields.get("approve") is not True else fields


async def _put(exchange: Exchange, params: mcp.ElicitRequestFormParams, name: str) -> Any:
    context = exchange.context
    if not is_modern(context):
        return await context.session.elicit_form(params.message, params.requested_schema, context.request_id)
    is_usable = _PLAIN_NAME.fullmatch(name) and name not in exchange.keys
    exchange.keys.add(key := name if is_usable else secrets.token_hex(8))
    answer = asyncio.get_running_loop().create_future()
    exchange.questions[key] = params, answer
    exchange.changed.set()
    try:
        return await answer
    finally:
        exchange.questions.pop(key, None)


def state_of(session: ServerSession) -> dict[str, Any]:
    """Return what is kept for as long as a client's MCP session lasts. The SDK shows it nowhere else."""
    return session._connection.state


def log_level_of(session: ServerSession) -> mcp.LoggingLevel | None:
    """Return the level that a client has set, on a revision before 2026."""
    return state_of(session).get("log_level")


def is_modern(context: Context) -> bool:
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS


def _can_ask(context: Context) -> bool:
    if is_modern(context) and context.method not in _MAY_ASK_FOR_INPUT:
        return False
    modes = (capabilities := context.session.client_capabilities) and capabilities.elicitation
    return modes is not None and (modes.form is not None or modes.url is None)
