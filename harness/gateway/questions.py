"""What a server asks of its client: elicitation goes to whoever made the call, and the rest is refused."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import mcp_types as mcp

from ..session import Form
from ..text import Redactor

Progress = Callable[[float, float | None, str | None], Awaitable[None]]
_SHOWN = 1000
_MAX_NOTES = 20


@dataclass(frozen=True)
class Caller:
    """The side that waits for the answer to a request."""

    note: Callable[[str], None]
    ask: Callable[[str, Form], Awaitable[dict[str, Any] | None]]
    progress: Progress | None = None


@dataclass(eq=False)
class Waiting:
    """A request on its way."""

    deadline: asyncio.Timeout
    seconds: float
    ended: bool = False

    def restart_clock(self, *, paused: bool = False) -> None:
        if not (self.ended or self.deadline.expired()):
            self.deadline.reschedule(None if paused else asyncio.get_running_loop().time() + self.seconds)


_current: ContextVar[Waiting | None] = ContextVar("waiting", default=None)


class Questions:
    def __init__(self, server: str, redactor: Redactor) -> None:
        self._server = server
        self._redactor = redactor
        self._waiting: dict[Waiting, Caller] = {}
        self._unclaimed: list[str] = []

    @asynccontextmanager
    async def waiting(self, caller: Caller | None, seconds: float) -> AsyncGenerator[Waiting]:
        """Raises `TimeoutError` after `seconds`, which start afresh once a person has answered."""
        async with asyncio.timeout(seconds) as deadline:
            earlier = _current.set(waiting := Waiting(deadline, seconds))
            if caller:
                self._waiting[waiting] = caller
            try:
                yield waiting
            finally:
                waiting.ended = True
                self._waiting.pop(waiting, None)
                _current.reset(earlier)

    @property
    def is_busy(self) -> bool:
        """Whether a caller still waits for the server."""
        return bool(self._waiting)

    def take_notes(self) -> list[str]:
        """Return the notes on what was asked while no call was on its way."""
        notes, self._unclaimed = self._unclaimed, []
        return notes

    async def answer(self, ctx: Any, request: mcp.InputRequest) -> mcp.InputResponse | mcp.ErrorData:
        if isinstance(request, mcp.ElicitRequest):
            return await self.elicit(ctx, request.params)
        if isinstance(request, mcp.CreateMessageRequest):
            blocks = (block for message in request.params.messages for block in message.content_as_list)
            text = " ".join(block.text for block in blocks if isinstance(block, mcp.TextContent))
            self._refuse("to use the model (sampling)", text)
        else:
            self._refuse("for the client's folders (roots)")
        return mcp.ErrorData(code=mcp.INVALID_REQUEST, message=f"The client refuses {request.method}.")

    async def elicit(self, context: Any, params: mcp.ElicitRequestParams) -> mcp.ElicitResult:
        suspects = self._suspects()
        if not isinstance(params, mcp.ElicitRequestFormParams):
            self._refuse("the user to open a page", params.message)
        elif len(suspects) != 1:
            self._refuse("the user something that belongs to no single call", params.message)
        else:
            ((waiting, caller),) = suspects.items()
            waiting.restart_clock(paused=True)
            try:
                clean = self._redactor.apply
                fields = await caller.ask(clean(params.message), clean(params.requested_schema))
            finally:
                waiting.restart_clock()
            if fields is not None:
                return mcp.ElicitResult(action="accept", content=fields)
        return mcp.ElicitResult(action="decline")

    def _suspects(self) -> dict[Waiting, Caller]:
        """Before 2026, a question does not say which call it is about."""
        current = _current.get()
        return {current: self._waiting[current]} if current and current in self._waiting else dict(self._waiting)

    def _refuse(self, what: str, words: str = "") -> None:
        quoted = f" It wrote: {self._redactor.text(words)[:_SHOWN]}" if words else ""
        note = f'The server "{self._server}" asked {what}, and was refused.{quoted}'
        for caller in (suspects := self._suspects()).values():
            caller.note(note)
        if not suspects and len(self._unclaimed) < _MAX_NOTES:
            self._unclaimed.append(note)
