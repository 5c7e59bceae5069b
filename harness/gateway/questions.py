"""Traces what a server sends during a request to whoever made it. Forms go there, and other questions are refused."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol
from weakref import ref

import httpx2
import mcp_types as mcp
from mcp.shared.exceptions import MCPError

from ..session import Form, Session
from ..text import Redactor

MOST_DEADLINES = 10
"""Progress can stretch a request to so many times its deadline."""
_SHOWN = 1000
_MAX_NOTES = 20


class Peer(Protocol):
    """The MCP client that made a request."""

    log_level: mcp.LoggingLevel | None
    """The least severe log message that it wants, if any."""
    answers_forms: bool
    dismissed: bool
    """Its user left the latest form without a yes or a no."""
    form_name: str
    """What the server calls its latest form, from 2026 on."""

    @property
    def wants_progress(self) -> bool: ...

    async def report_progress(self, done: float, total: float | None, message: str | None) -> None: ...

    async def log(self, message: mcp.LoggingMessageNotificationParams) -> None: ...


@dataclass(frozen=True)
class Caller:
    """The side that waits for the answer to a request."""

    session: Session
    ask: Callable[[str, Form], Awaitable[dict[str, Any] | None]]
    peer: Peer | None = None
    progress: Callable[[float, float | None, str | None], Awaitable[None]] | None = None
    log: Callable[[mcp.LoggingMessageNotificationParams], Awaitable[None]] | None = None


class Waiting:
    """A request on its way."""

    def __init__(self, caller: Caller | None, seconds: float) -> None:
        self.caller = caller
        self.accepted = False
        """An HTTP server has taken it, or a step of it."""
        self.reply: httpx2.Response | None = None
        """An HTTP server's latest reply."""
        self._seconds, self._now = seconds, asyncio.get_running_loop().time
        self._latest = self._now() + MOST_DEADLINES * seconds
        self._deadline: asyncio.Timeout | None = None
        self._pauses = 0
        self._order = asyncio.Lock()
        self._was_spoken_to = self._has_ended = False

    @staticmethod
    def current() -> "Waiting | None":
        """Return the request for which this task works, where the transport shows that."""
        return _current.get()

    @property
    def is_overlong(self) -> bool:
        return self._now() >= self._latest

    @asynccontextmanager
    async def timed(self) -> AsyncGenerator[None]:
        """Raises `TimeoutError`. What the server said before its answer is passed on before this ends."""
        try:
            async with asyncio.timeout(self._seconds) as self._deadline:
                yield
        except MCPError:
            await self._pass_on_the_rest()
            raise
        else:
            await self._pass_on_the_rest()
        finally:
            self._deadline, self._has_ended = None, True

    async def _pass_on_the_rest(self) -> None:
        self._deadline = None
        if self._was_spoken_to and self.caller and self.caller.peer:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._seconds), self._order:
                    pass

    def restart_clock(self) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(None if self._pauses else min(self._now() + self._seconds, self._latest))

    @contextmanager
    def paused(self) -> Generator[None]:
        """The time that a person takes does not count."""
        began, self._pauses = self._now(), self._pauses + 1
        self.restart_clock()
        try:
            yield
        finally:
            self._pauses, self._latest = self._pauses - 1, self._latest + self._now() - began
            self.restart_clock()

    async def in_order(self, listener: Callable[..., Awaitable[None]], *message: Any) -> None:
        self._was_spoken_to = True
        async with self._order:
            if not self._has_ended:
                await listener(*message)


_current: ContextVar[Waiting | None] = ContextVar("waiting", default=None)


class Questions:
    def __init__(self, server: str, redactor: Redactor) -> None:
        self._server = server
        self._redactor = redactor
        self._waiting: list[Waiting] = []
        self._unclaimed: list[str] = []
        self.users: tuple[ref[Session], ...] = ()
        """The first two sessions that have used the server, which tell whether it has only one."""

    @asynccontextmanager
    async def during(self, waiting: Waiting) -> AsyncGenerator[None]:
        earlier = _current.set(waiting)
        self._waiting.append(waiting)
        if waiting.caller and len(self.users) < 2 and (user := ref(waiting.caller.session)) not in self.users:
            self.users += (user,)
        try:
            async with waiting.timed():
                yield
        finally:
            self._waiting.remove(waiting)
            _current.reset(earlier)

    @property
    def is_busy(self) -> bool:
        """Whether a request still waits for the server."""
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

    async def elicit(self, context: Any, params: mcp.ElicitRequestParams) -> mcp.ElicitResult | mcp.ErrorData:
        suspects = self._suspects()
        if not isinstance(params, mcp.ElicitRequestFormParams):
            self._refuse("the user to open a page", params.message)
        elif len(suspects) != 1:
            self._refuse("the user something that belongs to no single call", params.message)
        else:
            ((waiting, caller),) = suspects.items()
            clean = self._redactor.apply
            if caller.peer and isinstance(context.request_id, str):
                caller.peer.form_name = context.request_id
            with waiting.paused():
                fields = await caller.ask(clean(params.message), clean(params.requested_schema))
            if fields is not None:
                return mcp.ElicitResult(action="accept", content=fields)
            if caller.peer and not caller.peer.answers_forms:
                return mcp.ErrorData(code=mcp.METHOD_NOT_FOUND, message="The client does not support elicitation.")
            if caller.peer and caller.peer.dismissed:
                return mcp.ElicitResult(action="cancel")
        return mcp.ElicitResult(action="decline")

    def of_one_session(self) -> Waiting | None:
        """Return a request that a server's message may be about, if all such requests are one session's."""
        suspects = self._suspects()
        return next(iter(suspects)) if len({caller.session for caller in suspects.values()}) == 1 else None

    def _suspects(self) -> dict[Waiting, Caller]:
        """Return the requests that a server's message may be about. Over stdio, and before 2026, it does not say."""
        current = _current.get()
        possible = self._waiting if current is None else [current] if current in self._waiting else []
        return {each: each.caller for each in possible if each.caller}

    def note(self, text: str) -> None:
        """Keep a note for the next session that lists the tools."""
        if len(self._unclaimed) < _MAX_NOTES:
            self._unclaimed.append(text)

    def _refuse(self, what: str, words: str = "") -> None:
        quoted = f" It wrote: {self._redactor.text(words)[:_SHOWN]}" if words else ""
        note = f'The server "{self._server}" asked {what}, and was refused.{quoted}'
        for caller in (suspects := self._suspects()).values():
            caller.session.note(note)
        if not suspects:
            self.note(note)
