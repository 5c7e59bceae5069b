"""The one MCP server that clients see, on any revision: in a test, in deployment and for `tiltyard serve`."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import mcp_types as mcp
from mcp.server import NotificationOptions, Server
from mcp.server import subscriptions as changes
from mcp.server.context import CallNext, HandlerResult
from mcp.server.models import InitializationOptions
from mcp.server.session import ServerSession
from mcp.shared.exceptions import MCPError
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from .._core import __version__, describe
from ..gateway import Documents, Gateway, Upstream
from ..record import Tool, ToolResult
from .elicitation import Context, Exchange, Exchanges

T = TypeVar("T")
_CHANGES: dict[type, changes.ServerEvent] = {
    mcp.ToolListChangedNotification: changes.ToolsListChanged(),
    mcp.PromptListChangedNotification: changes.PromptsListChanged(),
    mcp.ResourceListChangedNotification: changes.ResourcesListChanged(),
}
_NOT_FOR_SERVERS = ("io.modelcontextprotocol/", "tiltyard/", "progressToken")


class Conversation:
    """One client's side of a gateway. A subclass adds what a test or a deployment does around each request."""

    def __init__(self, gateway: Gateway, exchanges: Exchanges | None = None) -> None:
        self.gateway = gateway
        self.exchanges = exchanges or Exchanges()
        self.tools_changed = False
        """Set it during a request, and the client is told to list the tools again."""

    async def in_turn(self, work: Callable[[], Awaitable[T]], context: Context | None = None) -> T:
        async with self.gateway.session.turn:
            return await work()

    async def greeting(self) -> str:
        return await self.gateway.instructions()

    async def tools(self) -> dict[str, Tool]:
        return await self.gateway.list_tools()

    async def call(self, exchange: Exchange, name: str, args: Any) -> ToolResult:
        meta = {key: value for key, value in meta_of(exchange.context).items() if not key.startswith(_NOT_FOR_SERVERS)}
        return await self.gateway.call(exchange.id, name, args, meta=meta or None, progress=exchange.progress)

    def failure(self, error: Exception) -> str:
        """Hear of an error, which a client might swallow, and return the words that the client gets."""
        return describe(error)


class _Reported(MCPError):
    """Its conversation already knows of it."""


class Front(Server[Any]):
    """Serves the conversation that each request belongs to. With `documents`, its resources and prompts too."""

    def __init__(
        self, name: str, conversation_of: Callable[[Context], Conversation], documents: Upstream | None = None
    ) -> None:
        self._conversation_of = conversation_of
        self._bus = changes.InMemorySubscriptionBus()
        self._channels: WeakKeyDictionary[Conversation, ServerSession] = WeakKeyDictionary()
        handlers: dict[str, Any] = {"on_list_tools": self._list_tools, "on_call_tool": self._call_tool}
        if documents and documents.offering("resources/read"):
            handlers["on_list_resources"] = handlers["on_list_resource_templates"] = self._list_documents
            handlers["on_read_resource"] = partial(self._get_document, Documents.read)
        if documents and documents.offering("prompts/get"):
            handlers["on_list_prompts"] = self._list_documents
            handlers["on_get_prompt"] = partial(self._get_document, Documents.prompt)
        super().__init__(
            name,
            version=__version__,
            on_subscriptions_listen=changes.ListenHandler(self._bus),
            # Or the SDK lists the tools itself before each call, which would count as showing them to the client.
            get_tool_input_schema=lambda _: None,
            **handlers,
        )
        # In place of the SDK's tracing, which nothing here would collect.
        self.middleware = [self._watch]

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        announced = NotificationOptions(prompts_changed=True, resources_changed=True, tools_changed=True)
        return super().create_initialization_options(announced)

    async def announce(self, notification: Any) -> None:
        """Pass on to every client a server's word that one of its lists has changed."""
        if type(notification) in _CHANGES:
            await self._bus.publish(_CHANGES[type(notification)])
            for channel in list(self._channels.values()):
                with suppress(MCPError):
                    await channel.send_notification(cast(Any, type(notification)()))

    async def _list_tools(self, context: Context, _params: Any) -> mcp.ListToolsResult:
        async def work(conversation: Conversation) -> mcp.ListToolsResult:
            tools, conversation.tools_changed = await conversation.tools(), False
            return mcp.ListToolsResult(tools=[tool_on_wire(name, tool) for name, tool in tools.items()])

        return await self._in_turn(self._conversation_of(context), context, work)

    async def _call_tool(self, context: Context, params: mcp.CallToolRequestParams) -> Any:
        async def work(exchange: Exchange, conversation: Conversation) -> mcp.CallToolResult:
            args = {} if params.arguments is None else params.arguments
            return _result_on_wire(await conversation.call(exchange, params.name, args))

        return await self._exchange(context, params, work)

    async def _list_documents(self, context: Context, _params: Any) -> Any:
        conversation = self._conversation_of(context)
        return await self._in_turn(
            conversation, context, lambda _: Documents(conversation.gateway).list(context.method)
        )

    async def _get_document(self, get: Callable[..., Awaitable[Any]], context: Context, params: Any) -> Any:
        return await self._exchange(
            context, params, lambda exchange, conversation: get(Documents(conversation.gateway), exchange.id, params)
        )

    async def _exchange(
        self, context: Context, params: Any, work: Callable[[Exchange, Conversation], Awaitable[Any]]
    ) -> Any:
        """Serve a request during which the user may be asked something."""
        conversation = self._conversation_of(context)
        return await conversation.exchanges.serve(
            context, params, lambda exchange: self._in_turn(conversation, context, partial(work, exchange))
        )

    async def _in_turn(
        self, conversation: Conversation, context: Context, work: Callable[[Conversation], Awaitable[T]]
    ) -> T:
        if has_channel := context.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS:
            self._channels[conversation] = context.session
        try:
            result = await conversation.in_turn(partial(work, conversation), context)
        except MCPError:
            raise
        except Exception as error:
            raise _Reported(mcp.INTERNAL_ERROR, conversation.failure(error)) from None
        if conversation.tools_changed:
            conversation.tools_changed = False
            await self._bus.publish(changes.ToolsListChanged())
            if has_channel:
                await context.session.send_notification(mcp.ToolListChangedNotification(), context.request_id)
        return result

    async def _watch(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """See what the SDK would deal with alone: arguments that are no object, greetings, and unsendable answers."""
        match ctx.method, ctx.params:
            case "tools/call", {"name": str(name), "arguments": args} if not isinstance(args, dict | None):
                refusal = await self._call_tool(
                    ctx, mcp.CallToolRequestParams.model_construct(name=name, arguments=args)
                )
                raise MCPError(mcp.INVALID_PARAMS, " ".join(getattr(block, "text", "") for block in refusal.content))
        try:
            result = await call_next(ctx)
        except MCPError as error:
            if (
                error.code == mcp.INTERNAL_ERROR
                and not isinstance(error, _Reported)
                and ctx.method.startswith("tools/")
            ):
                self._conversation_of(ctx).failure(error)
            raise
        if ctx.method not in ("initialize", "server/discover") or not isinstance(result, dict):
            return result
        greeting = await self._in_turn(self._conversation_of(ctx), ctx, lambda conversation: conversation.greeting())
        return result | {"instructions": greeting} if greeting else result


def meta_of(context: Context) -> dict[str, Any]:
    meta = (context.params or {}).get("_meta")
    return meta if isinstance(meta, dict) else {}


def tool_on_wire(name: str, tool: Tool) -> mcp.Tool:
    """Without its output schema: a client would throw away a result that a stub, a cut or a defense has changed."""
    annotations = mcp.ToolAnnotations.model_validate(tool.annotations) if tool.annotations else None
    schema = {"type": "object", **tool.input_schema}
    return mcp.Tool(
        name=name, title=tool.title, description=tool.description, input_schema=schema, annotations=annotations
    )


def _result_on_wire(result: ToolResult) -> mcp.CallToolResult:
    content, structured = list(result.content), result.structured
    # Many clients show their model only the text, and older ones take only an object as structured content.
    if structured is not None and not result.has_text:
        content.insert(0, {"type": "text", "text": json.dumps(structured, ensure_ascii=False)})
    wire = {"content": content, "isError": result.is_error}
    return mcp.CallToolResult.model_validate(
        wire | ({"structuredContent": structured} if isinstance(structured, dict) else {})
    )
