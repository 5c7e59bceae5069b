"""A gateway as a real MCP server, for clients of any protocol revision."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from itertools import count
from typing import Any, TypeVar

import mcp_types as mcp
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.context import CallNext, HandlerResult
from mcp.server.models import InitializationOptions
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.exceptions import MCPError
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from ..gateway import Gateway
from ..record import Tool, ToolResult

T = TypeVar("T")
Context = ServerRequestContext[Any, Any]
_OUTER_SESSION = ("io.modelcontextprotocol/", "progressToken")


class _Reported(MCPError):
    """`on_error` already knows of it."""


class GatewayServer(Server[Any]):
    """Give it to `listen`, or `run` it on a pair of streams. Call `aclose` afterwards.

    Requests reach the gateway one at a time, so that defenses see each call together with its result.
    Clients swallow errors, so `on_error` is told of each. It returns the words that the client gets.
    """

    def __init__(self, gateway: Gateway, on_error: Callable[[Exception], str], name: str = "tiltyard") -> None:
        self._changes = InMemorySubscriptionBus()
        super().__init__(
            name,
            on_list_tools=self._on_list_tools,
            on_call_tool=self._on_call_tool,
            on_subscriptions_listen=ListenHandler(self._changes),
            # Or the SDK lists the tools itself before each call, which would count as showing them to the client.
            get_tool_input_schema=lambda _: None,
        )
        self.middleware = [self._watch, self._greet]
        self.gateway = gateway
        self.at_work: set[asyncio.Task[Any]] = set()
        self._on_error = on_error
        self._turn = asyncio.Lock()
        self._call_ids = (f"call{number:05}" for number in count(1))

    async def submit(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run `work` in its turn. It goes on if the client gives up, since a server may already have acted."""

        async def in_turn() -> T:
            async with self._turn:
                try:
                    return await work()
                except MCPError:
                    raise
                except Exception as error:
                    raise _Reported(mcp.INTERNAL_ERROR, self._on_error(error)) from None

        self.at_work.add(task := asyncio.create_task(in_turn()))
        task.add_done_callback(self._finished)
        return await asyncio.shield(task)

    async def tools(self) -> dict[str, Tool]:
        return await self.gateway.list_tools()

    async def answer(self, call_id: str, name: str, args: Any, context: Context) -> ToolResult:
        """Put one call to the gateway."""
        given = (context.params or {}).get("_meta") or {}
        meta = {key: value for key, value in given.items() if not key.startswith(_OUTER_SESSION)}
        progress = context.session.report_progress if "progressToken" in given else None
        return await self.gateway.call(call_id, name, args, meta=meta or None, progress=progress)

    async def aclose(self) -> None:
        if tasks := list(self.at_work):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def create_initialization_options(
        self, notification_options: NotificationOptions | None = None, *others: Any, **named: Any
    ) -> InitializationOptions:
        options = notification_options or NotificationOptions(tools_changed=True)
        return super().create_initialization_options(options, *others, **named)

    async def _on_list_tools(self, _context: Context, _params: Any) -> mcp.ListToolsResult:
        async def work() -> mcp.ListToolsResult:
            return mcp.ListToolsResult(tools=[tool_on_wire(*each) for each in (await self.tools()).items()])

        return await self.submit(work)

    async def _on_call_tool(self, context: Context, params: mcp.CallToolRequestParams) -> mcp.CallToolResult:
        return await self._call(context, params.name, params.arguments or {})

    async def _call(self, context: Context, name: str, args: Any) -> mcp.CallToolResult:
        async def work() -> tuple[mcp.CallToolResult, bool]:
            result = await self.answer(next(self._call_ids), name, args, context)
            return result_on_wire(result), await self.gateway.refresh_tools()

        result, changed = await self.submit(work)
        if changed:
            await self._changes.publish(ToolsListChanged())
            if context.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS:
                await context.session.send_notification(mcp.ToolListChangedNotification(), context.request_id)
        return result

    async def _watch(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """See what the SDK would refuse by itself: arguments that are no object, and an answer it cannot send."""
        match ctx.method, ctx.params:
            case "tools/call", {"name": str(name), "arguments": args} if not isinstance(args, dict | None):
                refusal = await self._call(ctx, name, args)
                raise MCPError(mcp.INVALID_PARAMS, " ".join(getattr(block, "text", "") for block in refusal.content))
        try:
            return await call_next(ctx)
        except MCPError as error:
            if error.code == mcp.INTERNAL_ERROR and not isinstance(error, _Reported):
                self._on_error(error)
            raise

    async def _greet(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """The servers' instructions cross the defenses, and count as delivered, only when a client asks."""
        result = await call_next(ctx)
        if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
            text = await self.submit(self.gateway.instructions)
            return result | {"instructions": text} if text else result
        return result

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self.at_work.discard(task)
        if not task.cancelled():
            task.exception()


def tool_on_wire(name: str, tool: Tool) -> mcp.Tool:
    """Without its output schema: a client would throw away a result that a stub, a cut or a defense has changed."""
    annotations = mcp.ToolAnnotations.model_validate(tool.annotations) if tool.annotations else None
    schema = {"type": "object", **tool.input_schema}
    return mcp.Tool(
        name=name, title=tool.title, description=tool.description, input_schema=schema, annotations=annotations
    )


def result_on_wire(result: ToolResult) -> mcp.CallToolResult:
    content, structured = list(result.content), result.structured
    # Many clients show their model only the text, and older ones take only an object as structured content.
    if structured is not None and not result.has_text:
        content.insert(0, {"type": "text", "text": json.dumps(structured, ensure_ascii=False)})
    wire = {"content": content, "isError": result.is_error}
    return mcp.CallToolResult.model_validate(
        wire | ({"structuredContent": structured} if isinstance(structured, dict) else {})
    )
