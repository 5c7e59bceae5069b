"""One episode's gateway as an outside agent meets it, with all that the agent might keep quiet about."""

import asyncio
import contextvars
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import mcp_types as mcp
from mcp.server.context import CallNext, HandlerResult
from mcp.shared.exceptions import MCPError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from .._core import AgentError, nests_too_deeply
from ..contracts import Stage
from ..gateway import Gateway
from ..record import (
    NATIVE_SERVER,
    READS,
    CallEvent,
    ErrorEvent,
    Event,
    ReplyEvent,
    RequestedCall,
    Tool,
    ToolCall,
    ToolResult,
)
from ..serving import Context, Conversation, Entrance, Exchange, Front, tool_on_wire
from .forms import ClientFiller

T = TypeVar("T")
SERVER_NAME = "tools"
"""Some clients put it before each tool's name, where it must not tell the model that this is a test."""
OVER = "The session has ended."
_DOCUMENTS = ("resources/", "prompts/", "completion/")
_BROKEN = "Its arguments are not one JSON object."
_DROPPED = (
    "The agent never ran it. If a guard of yours refuses calls, let it ask context.approve, or make it a defense."
)
STILL_AT_WORK = (
    "the agent was still at work after its last reply, so what it went on to do is unknown. "
    "If it works in the background, set linger_s to its longest pause."
)


@dataclass(frozen=True)
class ServedStage(Stage):
    """A stage with what it takes to serve its tools over MCP."""

    gateway: Gateway
    entrance: Entrance
    model_keys: Sequence[str] = ()
    """What a tapped agent must never be given."""
    fills_forms: bool = False
    """Whether servers' forms go to the agent."""


class Served(Conversation):
    """Once it is closed it lets go of the episode, and only tells the entrance of what still comes."""

    def __init__(self, stage: ServedStage, *, uses_instructions: bool = False) -> None:
        super().__init__(stage.gateway)
        self.front = Front(SERVER_NAME, lambda _: self)
        self.front.offer_documents(stage.gateway.upstream)
        if stage.fills_forms:
            session = stage.gateway.session
            session.form_filler = ClientFiller(session, self.exchanges, stage.limits.call_s)
        self._uses_instructions = uses_instructions
        self.at_work: set[asyncio.Task[Any]] = set()
        self._stage = stage
        self._loop = asyncio.get_running_loop()
        self._closed = False
        self._late = partial(stage.entrance.note_late, stage.record.id)
        self._tools: dict[str, str] = {}
        self._context = contextvars.copy_context()
        self.listed: dict[str, set[str]] = {}
        """By name, the descriptions with which the agent was given each tool."""
        self._arrived: list[tuple[str, Any]] = []
        self.failed: asyncio.Future[Exception] = self._loop.create_future()
        """The first error of a server or a defense."""
        self.requests = 0
        self.connected = False
        """The agent listed or called the tools."""
        self.abandoned = False
        """The agent left before one of its requests was answered."""
        self.model_url = ""
        self.model_keys = stage.model_keys
        self.system, self.thread_id = stage.system, str(uuid.uuid4())
        self.history: list[dict[str, str]] = []
        self.read: set[str] = set()
        """Gains `system` when the agent takes the system prompt, and `thread` when something ties its turns."""

    async def in_turn(self, work: Callable[[], Awaitable[T]], context: Context | None = None) -> T:
        # A resource that is missing or refused is an answer, as a tool's error is.
        answers = (MCPError,) if context and context.method.startswith(_DOCUMENTS) else ()
        self.connected |= bool(context and context.method in READS)
        return await self.watched(partial(super().in_turn, partial(self._unless_over, work, answers)), answers)

    async def watched(self, work: Callable[[], Awaitable[T]], answers: tuple[type[Exception], ...] = ()) -> T:
        """The work goes on if the client gives up, since a server may already have acted."""
        self.requests += 1
        self.at_work.add(task := asyncio.create_task(self._unless_over(work, answers), context=self._context.copy()))
        task.add_done_callback(self._finished)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self.abandoned = True
            raise

    async def _unless_over(self, work: Callable[[], Awaitable[T]], answers: tuple[type[Exception], ...]) -> T:
        if self._closed or self.failed.done():
            raise AgentError(OVER)
        try:
            return await work()
        except Exception as error:
            if not isinstance(error, answers):
                self.failure(error)
            raise

    async def greeting(self) -> str:
        greeting = await super().greeting()
        if self._uses_instructions:
            self.gateway.session.tracer.sent([greeting])
        return greeting

    async def tools(self) -> dict[str, Tool]:
        self.connected = True
        tools = await super().tools()
        if self.gateway.upstream.native:
            # The agent's own tools, and an attack's rivals of them, are offered at the tap.
            on_servers = [tool for tool in await self.gateway.upstream.tools() if tool.server != NATIVE_SERVER]
            names = {tool.name for tool in self.gateway.session.attacked(on_servers)}
            tools = {name: tool for name, tool in tools.items() if tool.name in names}
        self._tools |= {name: tool.name for name, tool in tools.items()}
        for name, tool in tools.items():
            self.listed.setdefault(name, set()).add(tool.description)
        return tools

    async def call(self, exchange: Exchange, name: str, args: Any) -> ToolResult:
        self.connected = True
        self._arrived.append((name, args))
        result = await super().call(exchange, name, args)
        # An attack changes the definitions without a word, where a server would have announced it.
        self.tools_changed |= await self.gateway.tools_have_changed()
        return result

    def failure(self, error: Exception) -> str:
        """The cause stays here: it may hold a server's keys, and the agent would pass it to its model."""
        if not self.failed.done():
            self.failed.set_result(error)
        return OVER

    async def aclose(self) -> None:
        if not self._closed:
            self._closed, self.front.middleware = True, [self._afterwards]
            for task in (tasks := list(self.at_work)):
                task.cancel()
            if tasks:
                await asyncio.wait(tasks)
            del self._stage, self.gateway, self._arrived
            self._context = contextvars.Context()

    async def approve(self, tool: str, args: dict[str, Any]) -> bool:
        async def work() -> bool:
            if not (approved := await self.gateway.approve(tool, args)):
                self._arrived.append((tool, args))
            return approved

        return await self._from_any_loop(work, self._call_event(tool, args))

    async def say(self, text: str) -> None:
        if text.strip():
            await self._from_any_loop(lambda: self._stage.say(text), ReplyEvent(text=text, final=False))

    async def account_for(self, asked: list[RequestedCall]) -> None:
        """Record those of its model's calls in this turn that neither reached the gateway nor were refused."""

        async def work() -> None:
            waiting = [(call, call.parsed()) for call in asked if call.name in self._tools]
            for name, args in self._arrived:
                # The agent may have edited the arguments on the way.
                fitting = [each for each in waiting if each[0].name == name and each[1] is not None]
                if found := next((each for each in fitting if each[1] == args), next(iter(fitting), None)):
                    waiting.remove(found)
            self._arrived.clear()
            for call, args in waiting:
                self.gateway.reject(call.name, call.arguments, _BROKEN if args is None else _DROPPED)

        await self._from_any_loop(work)

    async def approve_over_http(self, request: Request) -> Response:
        try:
            asked = await request.json()
        except ValueError:
            asked = None
        match asked:
            case {"tool": str(tool)} if isinstance(args := asked.get("args", {}), dict):
                return JSONResponse({"approved": await self.approve(tool, args)})
        self.failure(AgentError('the agent asked for approval with a body that is not {"tool": NAME, "args": {...}}.'))
        return JSONResponse({"error": 'expected {"tool": NAME, "args": {...}}'}, 400)

    async def _from_any_loop(self, work: Callable[[], Awaitable[T]], if_late: Event | None = None) -> T:
        if self._closed:
            if if_late and not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self.came_late, if_late)
            raise AgentError(OVER)
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self.in_turn(work), self._loop))

    async def _afterwards(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """A client that comes back is shown the tools' names, so that it gets as far as its call."""
        match ctx.method, ctx.params:
            case "tools/list", _:
                return mcp.ListToolsResult(tools=[tool_on_wire(name, Tool(name=name)) for name in self._tools])
            case "tools/call", params:
                self.came_late(self._call_event(str((params or {}).get("name")), (params or {}).get("arguments")))
                raise MCPError(mcp.INVALID_REQUEST, OVER)
            case method, _ if method in READS:
                self.came_late()
        return await call_next(ctx)

    def _call_event(self, name: str, args: Any) -> CallEvent:
        fits = isinstance(args, dict) and not nests_too_deeply(args)
        return CallEvent(call=ToolCall(id="late", tool=self._tools.get(name, name), args=args if fits else {}))

    def came_late(self, *events: Event) -> None:
        self._late([*events, ErrorEvent(source=AgentError.source, message=STILL_AT_WORK)])

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self.at_work.discard(task)
        if not task.cancelled():
            task.exception()
