"""Puts questions to the client's user, through elicitation."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import mcp_types as mcp
from mcp.server import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from ..gateway import Progress
from ..record import ToolCall
from ..session import YES_OR_NO, Form
from ..text import visible

Context = ServerRequestContext[Any, Any]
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

    @property
    def progress(self) -> Progress | None:
        """Where a server's progress goes, if the client wants it. `context` changes when an answer comes."""
        is_wanted = (self.context.meta or {}).get("progress_token") is not None
        return (lambda *report: self.context.session.report_progress(*report)) if is_wanted else None


class Exchanges:
    """One conversation's requests for calls, resources and prompts."""

    def __init__(self) -> None:
        self.open: dict[str, Exchange] = {}
        # Nine letters and digits, which even the strictest providers accept.
        self._ids = (f"call{number:05}" for number in count(1))
        self._parked: dict[str, Exchange] = {}

    async def serve(self, context: Context, params: Any, work: Callable[[Exchange], Awaitable[Any]]) -> Any:
        """Return the result of `work`, or the questions that it waits on."""
        subject = context.method, *(getattr(params, key, None) for key in ("name", "uri", "arguments"))
        if params.request_state is not None:
            return await self._attend(self._resume(context, params, subject))
        exchange = Exchange(next(self._ids), context, subject)
        if not (_is_modern(context) and _can_ask(context)):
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

    async def answer(self, call: ToolCall, question: str, form: Form) -> dict[str, Any] | None:
        exchange = self._exchanges.open.get(call.id)
        if exchange is None or not _can_ask(exchange.context):
            self._note("The client cannot ask its user, as it does not support elicitation.")
            return None
        message = visible(f"{question}\n\nArguments: {json.dumps(call.args, ensure_ascii=False)}")
        params = mcp.ElicitRequestFormParams(message=message, requested_schema=_APPROVAL if form is YES_OR_NO else form)
        try:
            async with asyncio.timeout(self._seconds):
                result = await _put(exchange, params)
        except (TimeoutError, MCPError, ValueError):
            self._note("The client gave no answer.")
            return None
        if not isinstance(result, mcp.ElicitResult) or result.action != "accept":
            return None
        fields = result.content or {}
        return None if form is YES_OR_NO and fields.get("approve") is not True else fields


async def _put(exchange: Exchange, params: mcp.ElicitRequestFormParams) -> Any:
    context = exchange.context
    if not _is_modern(context):
        return await context.session.elicit_form(params.message, params.requested_schema, context.request_id)
    key, answer = secrets.token_hex(8), asyncio.get_running_loop().create_future()
    exchange.questions[key] = params, answer
    exchange.changed.set()
    try:
        return await answer
    finally:
        exchange.questions.pop(key, None)


def _is_modern(context: Context) -> bool:
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS


def _can_ask(context: Context) -> bool:
    modes = (capabilities := context.session.client_capabilities) and capabilities.elicitation
    return modes is not None and (modes.form is not None or modes.url is None)
