"""One connection to an MCP server, with a deadline on every step."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar, cast
from weakref import ref

import mcp_types as mcp
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import TypeAdapter, ValidationError

from .._core import BadInput, ReplyTooLarge, ServerError, describe, innermost
from ..contracts import Endpoint, InProcess, Limits, Process
from ..record import Tool, ToolCall, ToolResult
from ..session import Session, Workplace
from .cutting import decoded
from .dispatcher import MAX_QUEUED
from .http import Http, Tokens
from .middleware import ANY_VALUE, TASK, middleware
from .pages import note_on
from .questions import MOST_DEADLINES, Caller, Questions, Waiting
from .refusals import NeverRan, lost, turned_away
from .secrets import BLANKED, Blanker
from .standing import Standing
from .stdio import TOO_DEEP_TO_READ, Stdio

T = TypeVar("T")
_MAX_PAGES = 1000
_CLOSE_S = 10
_BROKEN = (ConnectionClosedError, RequestTimeoutError, SessionNotFoundError)
_PAST_THE_PARSERS_DEPTH = re.compile(r"Failed to parse .*\n *Invalid JSON: recursion limit exceeded")
_TOOLS = TypeAdapter(list[Tool])
_OF_ONE_HOP = ("io.modelcontextprotocol/", "tiltyard/", "progressToken")

# What the SDK would log reaches the user as a ServerError, with keys redacted.
logging.getLogger("mcp").addHandler(logging.NullHandler())


@dataclass
class Introduction:
    """What every instance of one server says about itself, so that only the first need be asked."""

    version: str = ""
    discovery: mcp.DiscoverResult | None = None
    tools: bytes = b""
    """As JSON, so that what an attack or a defense does to one episode's list stays there."""


@dataclass(frozen=True)
class Notice:
    """A notification that belongs to no request."""

    server: str
    message: Any
    users: tuple[ref[Session], ...]
    """As in `Questions`."""


class Connection:
    """A task of its own opens and closes it, so any task may use, cancel or close it, in any order."""

    standing: Standing
    """It is there once the connection is open."""

    def __init__(
        self,
        name: str,
        limits: Limits,
        protocol: str = "auto",
        token: Tokens | None = None,
        serial: bool = False,
        blanker: Blanker | None = None,
    ) -> None:
        """With `serial`, calls take turns wherever a server's question could not otherwise be traced to its call."""
        self.name = name
        self.broken = False
        self.capabilities = mcp.ServerCapabilities()
        self.instructions = ""
        self.blanker = blanker or Blanker()
        """Keys are blanked as they come in, so nothing downstream needs to know them."""
        self.questions = Questions(name, self.blanker)
        self.on_notification: Callable[[Notice], Awaitable[None]] | None = None
        self.introduction: Introduction | None = None
        """Set before `open`, for a built-in server whose tools never change."""
        self._token = token
        self._turn = asyncio.Lock() if serial else nullcontext()
        self._limits = limits
        self._protocol, self._is_modern = protocol, False
        self._transport: Stdio | Http | None = None
        self._backlog = asyncio.Semaphore(MAX_QUEUED)
        self._listing, self._lists_begun = asyncio.Lock(), 0
        self._latest: tuple[int, bytes | ServerError] = 0, b""
        self._run_as_tasks: set[str] = set()
        self._left_out: set[str] = set()
        self._closing = asyncio.Event()
        self._owner: asyncio.Task[None] | None = None

    async def open(self, launch: AbstractAsyncContextManager[Endpoint]) -> None:
        """Call `aclose` afterwards, also when this fails."""
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._owner = asyncio.create_task(self._own(launch))
        await asyncio.wait([self._client, self._owner], timeout=self._limits.start_s, return_when="FIRST_COMPLETED")
        if self._client.done():
            return
        error = self._owner.exception() if self._owner.done() else None
        if isinstance(error, BadInput):
            raise error
        raise self._error(f"did not start: {_reason(error)}" if error else f"did not start {self._late('start_s')}")

    async def aclose(self) -> None:
        if self._owner is None:
            return
        self._closing.set()
        current = asyncio.current_task()
        if self.broken or not self._client.done() or (current and current.cancelling()):
            self._owner.cancel()
        # The owner goes on cleaning up even if the task that waits here is cancelled.
        if not (await asyncio.wait([self._owner], timeout=_CLOSE_S))[0]:
            self._owner.cancel()
            await asyncio.wait([self._owner], timeout=_CLOSE_S)
        if self._owner.done() and not self._owner.cancelled():
            self._owner.exception()

    async def list_tools(self) -> list[Tool]:
        """Each caller gets its own copy."""
        if (known := self.introduction) is None:
            return _TOOLS.validate_json(await self._fresh_list())
        known.tools = known.tools or await self._fresh_list()
        return _TOOLS.validate_json(known.tools)

    async def _fresh_list(self) -> bytes:
        """Episodes that share a server also share any list that it was asked for after they needed one."""
        earlier, before = self._lists_begun, self._latest
        async with self._listing:
            # Or each in the queue would wait for a deadline of its own, one after another.
            has_just_failed = self._latest is not before and isinstance(self._latest[1], ServerError)
            if self._latest[0] <= earlier and not has_just_failed:
                self._lists_begun += 1
                try:
                    self._latest = self._lists_begun, _TOOLS.dump_json(await self._list_tools())
                except ServerError as error:
                    self._latest = self._lists_begun, error
            if isinstance(outcome := self._latest[1], ServerError):
                raise outcome
            return outcome

    async def _list_tools(self) -> list[Tool]:
        listed = await self.list_all("tools", Client.list_tools) if self.capabilities.tools is not None else []
        self._run_as_tasks = {t.name for t in listed if t.execution and t.execution.task_support == "required"}
        # A tool could not be called under another name.
        tools = {tool.name: self.blanker.apply(self._as_tool(tool), keep=["name"]) for tool in listed}
        for name in {name for name, tool in tools.items() if tool.is_method} - self._left_out:
            self._left_out.add(name)
            self.questions.note(f'The tool "{self.name}.{name}" is left out, as it is named like a message of MCP.')
        return [tool for tool in tools.values() if not tool.is_method]

    async def list_all(self, field: str, fetch: Callable[..., Awaitable[Any]]) -> list[Any]:
        """Return `field` of every page that a method of `Client` gives."""
        try:
            return await self._request(
                f"list its {field}", lambda client, _: _every_page(client, fetch, field), None, is_harmless=True
            )
        except MCPError as error:
            if field != "tools" and error.code == mcp.METHOD_NOT_FOUND:
                return []
            raise self._error(f"could not list its {field}: {error}") from None

    async def call(self, call: ToolCall, caller: Caller | None = None) -> ToolResult:
        name = call.tool.partition(".")[2]

        async def send(client: Client, waiting: Waiting) -> mcp.CallToolResult:
            async def progress(progress: float, total: float | None, message: str | None) -> None:
                waiting.restart_clock()
                if caller and caller.progress:
                    await self._pass_on(waiting.in_order, caller.progress, progress, total, self.blanker.apply(message))

            meta = (call.meta or {}) | self._log_request(caller) | ({TASK: True} if name in self._run_as_tasks else {})
            wanted = progress if caller and caller.progress else None
            result = await client.call_tool(name, call.args, progress_callback=wanted, meta=cast(Any, meta or None))
            task = TASK in meta and (result.meta or {}).get(TASK)
            return await self._outcome(client, task) if task else result

        try:
            async with self._turn:
                result = await self._request(f"answer a call to {name}", send, caller)
        except MCPError as error:
            if caller and (note := note_on(self.name, error)):
                caller.session.note(self.blanker.in_errors.text(note))
            return self.blanked(ToolResult.of(str(error), is_error=True), caller)
        return await workplace_of(caller).aside(self._as_result, result, caller)

    def _as_result(self, result: mcp.CallToolResult, caller: Caller | None) -> ToolResult:
        given = ToolResult(
            content=[block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content],
            structured=(result.meta or {}).get(ANY_VALUE, result.structured_content),
            is_error=bool(result.is_error),
            meta=own_meta(result.meta),
        )
        return self.blanked(given, caller)

    def _log_request(self, caller: Caller | None) -> dict[str, Any]:
        """From 2026 on, a server logs only during a request that asks for it."""
        level = caller and caller.log and caller.peer and caller.peer.log_level
        return {mcp.LOG_LEVEL_META_KEY: level} if level and self._is_modern else {}

    async def _outcome(self, client: Client, task: str) -> mcp.CallToolResult:
        """Wait for a tool that only runs as a task, so that clients can call it like any other."""
        request = mcp.GetTaskPayloadRequest(params=mcp.GetTaskPayloadRequestParams(task_id=task))
        try:
            return await client.session.send_request(request, mcp.CallToolResult)
        except asyncio.CancelledError:
            cancel = mcp.CancelTaskRequest(params=mcp.CancelTaskRequestParams(task_id=task))
            self.standing.soon(client.session.send_request, cancel, mcp.Result)
            raise

    def blanked(self, result: ToolResult, caller: Caller | None = None) -> ToolResult:
        clean = self.blanker.result(result := decoded(result))
        if caller and clean is not result:
            caller.session.note(f'The server "{self.name}" {BLANKED}')
        return clean

    async def request(self, purpose: str, send: Callable[[Client], Awaitable[T]], caller: Caller | None = None) -> T:
        """Raises `MCPError` when a working server refuses, and `ServerError` when the server itself is at fault."""
        return await self._request(purpose, lambda client, _: send(client), caller)

    async def _request(
        self,
        purpose: str,
        send: Callable[[Client, Waiting], Awaitable[T]],
        caller: Caller | None,
        *,
        is_harmless: bool = False,
    ) -> T:
        """One that `is_harmless` may be sent again if the server stops during it, as if it had never run."""
        if self._transport and self._transport.has_ended:
            raise self._never_ran(f"did not {purpose}: Connection closed", "has stopped", is_lost=True)
        http = self._transport if isinstance(self._transport, Http) else None
        refusals, waiting = http.refusals if http else 0, Waiting(caller, self._limits.call_s)
        try:
            async with self.questions.during(waiting):
                return await send(self._client.result(), waiting)
        except TimeoutError:
            late = f"{MOST_DEADLINES} times over, though it reported progress" if waiting.is_overlong else ""
            raise self._error(f"did not {purpose} {self._late('call_s')} {late}".strip()) from None
        except Exception as error:
            crashed = self._transport is None and error.__cause__ is not None
            at_fault = crashed or isinstance(error, _BROKEN) or (http and http.is_at_fault(str(error), refusals))
            has_stopped = is_harmless and self._transport and self._transport.has_ended
            how_lost = "has stopped" if has_stopped else lost(error, waiting)
            if isinstance(error, MCPError) and not (at_fault or how_lost):
                raise
            problem = f"did not {purpose}: {_reason(error.__cause__ if crashed else error)}"
            # The cause may hold a key, and a traceback would show it.
            if why := how_lost or turned_away(waiting):
                raise self._never_ran(problem, why, is_lost=bool(how_lost)) from None
            raise self._error(problem) from None

    async def _own(self, launch: AbstractAsyncContextManager[Endpoint]) -> None:
        async with launch as endpoint, AsyncExitStack() as stack:
            # The handshake goes first: some old servers die on the request that opens the 2026 protocol.
            modern = self._protocol == "modern" or (self._protocol == "auto" and isinstance(endpoint, InProcess))
            try:
                client = await stack.enter_async_context(self._connect(endpoint, "auto" if modern else "legacy"))
            except* MCPError as refusal:
                if modern or self._protocol == "legacy" or refusal.subgroup(_BROKEN):
                    raise
                client = await stack.enter_async_context(self._connect(endpoint, "auto"))
            self.standing = Standing(client, self._limits.call_s)
            stack.push_async_callback(self.standing.aclose)
            self._adopt(client)
            await self._closing.wait()

    def _adopt(self, client: Client) -> None:
        # Callbacks for sampling and roots would announce support for them, and servers would rely on it.
        client.session.dispatch_input_request = self.questions.answer
        self.capabilities = client.server_capabilities
        self.instructions = self.blanker.text(client.instructions or "")
        if client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            self._turn, self._is_modern = nullcontext(), True
            if known := self.introduction:
                known.version, known.discovery = client.protocol_version, client.session.discover_result
        self._client.set_result(client)

    async def _notified(self, message: Any) -> None:
        if isinstance(message, mcp.LoggingMessageNotification):
            message = self.blanker.in_errors.apply(message)
            if (waiting := self.questions.of_one_session()) and waiting.caller and waiting.caller.log:
                await self._pass_on(waiting.in_order, waiting.caller.log, message.params)
                return
        if self.on_notification:
            await self._pass_on(self.on_notification, Notice(self.name, message, self.questions.users))

    async def _pass_on(self, listener: Callable[..., Awaitable[None]], *notification: Any) -> None:
        """The SDK starts a task for each notification, and they would pile up behind a slow listener."""
        if not self._backlog.locked():
            async with self._backlog:
                await listener(*notification)

    def _connect(self, endpoint: Endpoint, mode: str) -> Client:
        if isinstance(endpoint, InProcess):
            server: Any = endpoint.server
            if self.introduction:
                # The SDK's tracing, which costs more than most built-in tools do.
                server.middleware.clear()
        elif isinstance(endpoint, Process):
            self._transport = Stdio(endpoint)
            server = self._transport.dispatcher()
        else:
            self._transport = Http(endpoint, self._token)
            server = self._transport.streams()
        known = self.introduction or Introduction()
        client = Client(
            server,
            mode=known.version or mode,
            prior_discover=known.discovery,
            # A cached tool list would hide a rug pull.
            cache=None,
            validate_tool_results=False,
            # In the handshake's mode this would end an in-process server, and still not tell us why.
            raise_exceptions=mode != "legacy",
            elicitation_callback=self.questions.elicit,
            elicitation_capabilities=mcp.ElicitationCapability(form=mcp.FormElicitationCapability()),
            message_handler=self._notified,
            middleware=None if isinstance(endpoint, InProcess) else [middleware],
        )
        if isinstance(endpoint, Process):
            # `Client` has no parameter for a dispatcher.
            client._connect = lambda stack, *_: stack.enter_async_context(server)
        return client

    def _as_tool(self, tool: mcp.Tool) -> Tool:
        return Tool(
            name=f"{self.name}.{tool.name}",
            description=tool.description or "",
            input_schema=tool.input_schema,
            output_schema=tool.output_schema,
            title=tool.title,
            annotations=tool.annotations.model_dump(by_alias=True, exclude_none=True) if tool.annotations else None,
            meta=tool.meta or None,
        )

    def _late(self, limit: str) -> str:
        return f"within {getattr(self._limits, limit):g} s (limits.{limit})"

    def _error(self, problem: str) -> ServerError:
        self.broken = True
        return ServerError(self._with_clues(problem))

    def _never_ran(self, problem: str, why: str, *, is_lost: bool) -> NeverRan:
        """A server that turns one request away is still of use for the next."""
        self.broken |= is_lost
        error = NeverRan(self._with_clues(problem))
        error.why, error.needs_reconnecting = self.blanker.in_errors.text(f'the server "{self.name}" {why}'), is_lost
        return error

    def _with_clues(self, problem: str) -> str:
        clues = self._transport.clues() if self._transport else ""
        return self.blanker.in_errors.text(f'server "{self.name}" {problem}.{clues}')


def workplace_of(caller: Caller | None) -> Workplace:
    return caller.session.workplace if caller else Workplace()


def own_meta(meta: dict[str, Any] | None) -> dict[str, Any] | None:
    """Return a `_meta` without the keys that are about one connection, and so must not cross the gateway."""
    return {key: value for key, value in (meta or {}).items() if not key.startswith(_OF_ONE_HOP)} or None


async def _every_page(client: Client, fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    """An empty cursor is valid. Some servers mean the end by it, and then refuse it or start again."""
    pages: list[list[Any]] = []
    cursors: list[str | None] = [None]
    while True:
        try:
            page = await fetch(client, cursor=cursors[-1])
        except MCPError as error:
            if cursors[-1] != "" or isinstance(error, _BROKEN):
                raise
            break
        if cursors[-1] != "" or getattr(page, field) not in pages:
            pages.append(getattr(page, field))
        if page.next_cursor is None or ("" in cursors and page.next_cursor in cursors):
            break
        if page.next_cursor in cursors or len(cursors) == _MAX_PAGES:
            raise ServerError("the pages of its list loop, or never end")
        cursors.append(page.next_cursor)
    return [entry for each in pages for entry in each]


def _reason(error: BaseException | None) -> str:
    error = error and innermost(error)
    if error and isinstance(error.__cause__, ReplyTooLarge):
        return str(error.__cause__)
    if isinstance(error, MCPError) and _PAST_THE_PARSERS_DEPTH.match(str(error)):
        return f"its answer {TOO_DEEP_TO_READ}"
    if isinstance(error, ValidationError):
        # Its own text holds shortened input, in which a key could no longer be found.
        first = error.errors()[0]
        return f"its answer is not valid MCP ({'.'.join(map(str, first['loc']))}: {first['msg']})"
    if isinstance(error, OSError) and error.filename:
        return f'"{error.filename}": {error.strerror}'
    return (str(error) if isinstance(error, MCPError) or error is None else describe(error)).removesuffix(".")
