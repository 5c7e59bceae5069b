"""The one MCP server that clients see, on any revision: in a test, in deployment and for `tiltyard serve`."""

from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any, TypeVar

import mcp_types as mcp
from mcp.server import NotificationOptions, Server
from mcp.server.context import CallNext, HandlerResult
from mcp.server.models import InitializationOptions
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import X_MCP_HEADER_KEY, validate_mcp_param_headers

from .._core import __version__, describe
from ..gateway import Documents, Gateway, Notice, Upstream, own_meta
from ..record import Tool, ToolResult
from .announcements import Announcements, Subscriptions, done
from .elicitation import Context, Exchange, Exchanges, is_modern, log_level_of, state_of
from .revisions import block_on_wire, result_on_wire, tool_on_wire

T = TypeVar("T")


class Conversation:
    """One client's side of a gateway. A subclass adds what a test or a deployment does around each request."""

    def __init__(self, gateway: Gateway, exchanges: Exchanges | None = None) -> None:
        self.gateway = gateway
        self.exchanges = exchanges or Exchanges()
        self.log_level: mcp.LoggingLevel | None = None
        """The latest level for which its client has asked."""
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
        return await self.gateway.call(exchange.id, name, args, meta=own_meta(meta_of(exchange.context)), peer=exchange)

    def failure(self, error: Exception) -> str:
        """Hear of an error, which a client might swallow, and return the words that the client gets."""
        return describe(error)


class _Reported(MCPError):
    """Its conversation already knows of it."""


class Front(Server[Any]):
    """Serves the conversation that each request belongs to. With `documents`, all else that those servers offer too."""

    def __init__(
        self, name: str, conversation_of: Callable[[Context], Conversation], documents: Upstream | None = None
    ) -> None:
        self._conversation_of = conversation_of
        self._announcements = Announcements()
        self._forwards_all = documents is not None
        super().__init__(
            name,
            version=__version__,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_subscriptions_listen=self._listen,
            # Or the SDK lists the tools itself before each call, which would count as showing them to the client.
            get_tool_input_schema=lambda _: None,
        )
        # In place of the SDK's tracing, which nothing here would collect.
        self.middleware = [self._watch]
        if documents:
            self._offer(documents)

    def _offer(self, servers: Upstream) -> None:
        add = self.add_request_handler
        add("logging/setLevel", mcp.SetLevelRequestParams, self._set_level)
        if servers.offering("resources/subscribe"):
            add("resources/subscribe", mcp.SubscribeRequestParams, self._subscribe)
            add("resources/unsubscribe", mcp.UnsubscribeRequestParams, self._unsubscribe)
        self.offer_documents(servers)

    def offer_documents(self, servers: Upstream) -> None:
        """Serve their resources and prompts, with no subscriptions and no log."""
        add = self.add_request_handler
        if servers.offering("resources/read"):
            add("resources/list", mcp.PaginatedRequestParams, self._list_documents)
            add("resources/templates/list", mcp.PaginatedRequestParams, self._list_documents)
            add("resources/read", mcp.ReadResourceRequestParams, self._read)
        if servers.offering("prompts/get"):
            add("prompts/list", mcp.PaginatedRequestParams, self._list_documents)
            add("prompts/get", mcp.GetPromptRequestParams, self._prompt)
        if servers.offering("completion/complete"):
            add("completion/complete", mcp.CompleteRequestParams, self._complete)

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        announced = NotificationOptions(prompts_changed=True, resources_changed=True, tools_changed=True)
        return super().create_initialization_options(announced)

    async def announce(self, notice: Notice) -> None:
        """Pass on what a server has sent unasked, to the clients that it is for."""
        await self._announcements.pass_on(notice)

    async def announce_new_tools(self) -> None:
        await self._announcements.list_changed(mcp.ToolListChangedNotification)

    async def _list_tools(self, context: Context, _params: Any) -> mcp.ListToolsResult:
        async def work(conversation: Conversation) -> mcp.ListToolsResult:
            tools, conversation.tools_changed = await conversation.tools(), False
            return mcp.ListToolsResult(tools=[tool_on_wire(name, tool) for name, tool in tools.items()])

        return await self._in_turn(self._conversation_of(context), context, work)

    async def _call_tool(self, context: Context, params: mcp.CallToolRequestParams) -> Any:
        async def work(exchange: Exchange, conversation: Conversation) -> mcp.CallToolResult:
            args = {} if params.arguments is None else params.arguments
            await _check_headers(context, conversation.gateway, params.name, args)
            result = await conversation.call(exchange, params.name, args)
            return await conversation.gateway.session.workplace.aside(result_on_wire, result, context.protocol_version)

        return await self._exchange(context, params, work)

    async def _list_documents(self, context: Context, params: Any) -> Any:
        return await self._forward(context, params, lambda documents: documents.list(context.method))

    async def _read(self, context: Context, params: mcp.ReadResourceRequestParams) -> Any:
        return await self._forward(context, params, lambda documents: documents.read(params))

    async def _prompt(self, context: Context, params: mcp.GetPromptRequestParams) -> Any:
        on_wire = partial(block_on_wire, revision=context.protocol_version)
        return await self._forward(context, params, lambda documents: documents.prompt(params, on_wire))

    async def _complete(self, context: Context, params: mcp.CompleteRequestParams) -> Any:
        return await self._forward(context, params, lambda documents: documents.complete(params))

    async def _set_level(self, context: Context, params: mcp.SetLevelRequestParams) -> mcp.EmptyResult:
        async def work(*_: Any) -> mcp.EmptyResult:
            return mcp.EmptyResult()

        state_of(context.session)["log_level"] = params.level
        return await self._exchange(context, params, work)

    async def _subscribe(self, context: Context, params: mcp.SubscribeRequestParams) -> mcp.EmptyResult:
        held = self._subscriptions_of(context)
        await self._forward(context, params, lambda documents: held.add(params.uri, documents.subscribe))
        return mcp.EmptyResult()

    async def _unsubscribe(self, context: Context, params: mcp.UnsubscribeRequestParams) -> mcp.EmptyResult:
        await done(self._subscriptions_of(context).drop(params.uri))
        return mcp.EmptyResult()

    def _subscriptions_of(self, context: Context) -> Subscriptions:
        if "subscriptions" not in (state := state_of(context.session)):
            state["subscriptions"] = held = Subscriptions(self._announcements, context.session)
            context.session._connection.exit_stack.callback(held.close)
        return state["subscriptions"]

    async def _listen(self, context: Context, params: mcp.SubscriptionsListenRequestParams) -> Any:
        """The client is told which resources it will hear of, and a refused one is not among them."""
        with closing(Subscriptions(self._announcements, None)) as held:
            for uri in (self._forwards_all and params.notifications.resource_subscriptions) or ():
                # A request that names no session is refused as a whole.
                self._conversation_of(context)
                with suppress(MCPError):
                    await self._forward(context, params, lambda documents, uri=uri: held.add(uri, documents.subscribe))
            params.notifications.resource_subscriptions = list(held.by_uri)
            return await self._announcements.listen(context, params)

    async def _forward(self, context: Context, params: Any, work: Callable[[Documents], Awaitable[Any]]) -> Any:
        return await self._exchange(
            context, params, lambda exchange, conversation: work(Documents(conversation.gateway, exchange.id, exchange))
        )

    async def _exchange(
        self, context: Context, params: Any, work: Callable[[Exchange, Conversation], Awaitable[Any]]
    ) -> Any:
        """Serve a request during which the user may be asked something, and servers may log."""

        async def logged(exchange: Exchange, conversation: Conversation) -> Any:
            if self._forwards_all:
                await self._ask_for_logs(exchange, conversation)
            return await work(exchange, conversation)

        conversation = self._conversation_of(context)
        return await conversation.exchanges.serve(
            context, params, lambda exchange: self._in_turn(conversation, context, partial(logged, exchange))
        )

    async def _ask_for_logs(self, exchange: Exchange, conversation: Conversation) -> None:
        """Before 2026, a client that sets no level gets what servers send. From then on, it gets nothing."""
        context = exchange.context
        level = meta_of(context).get(mcp.LOG_LEVEL_META_KEY) if is_modern(context) else log_level_of(context.session)
        exchange.log_level = level if is_modern(context) else level or "debug"
        if level and level != conversation.log_level:
            conversation.log_level = level
            levels = await Documents(conversation.gateway, exchange.id, exchange).log_levels(level)
            await self._announcements.log_from(levels)

    async def _in_turn(
        self, conversation: Conversation, context: Context, work: Callable[[Conversation], Awaitable[T]]
    ) -> T:
        async def followed() -> T:
            """A server may be restarted just before the work, or during it."""
            self._announcements.follow(conversation.gateway.upstream)
            try:
                return await work(conversation)
            finally:
                self._announcements.follow(conversation.gateway.upstream)

        self._announcements.meet(conversation, context)
        try:
            result = await conversation.in_turn(
                followed if self._forwards_all else partial(work, conversation), context
            )
        except MCPError:
            raise
        except Exception as error:
            raise _Reported(mcp.INTERNAL_ERROR, conversation.failure(error)) from None
        if conversation.tools_changed:
            conversation.tools_changed = False
            await self._announcements.tools_changed(context)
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


async def _check_headers(context: Context, gateway: Gateway, name: str, args: Any) -> None:
    """From 2026 on, headers repeat some arguments. Whatever routes by them must see the call that is really made."""
    if context.request is None or not is_modern(context) or not isinstance(args, dict):
        return
    await gateway.know_tools()
    tool = gateway.shown.get(gateway.alias(name) if "." in name else name)
    # Few schemas name a header, and this says so without a walk through them.
    if tool is None or X_MCP_HEADER_KEY not in str(tool.input_schema):
        return
    if wrong := validate_mcp_param_headers(tool.input_schema, args, context.request.headers):
        raise MCPError(wrong.code, gateway.reject(name, str(args), wrong.message).text)
