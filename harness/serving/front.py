"""The MCP server that clients see."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Any, cast
from weakref import WeakKeyDictionary

import mcp_types as mcp
from mcp.server import NotificationOptions, Server
from mcp.server import subscriptions as changes
from mcp.server.context import CallNext, HandlerResult
from mcp.server.models import InitializationOptions
from mcp.server.session import ServerSession
from mcp.shared.exceptions import MCPError
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from ..gateway import Documents
from .deployed.clients import REQUEST_KEY, Session, Sessions, meta_of, text_in_meta
from .deployed.servers import Servers
from .elicitation import Context, Exchange
from .old_front import result_on_wire, tool_on_wire

Handler = Callable[[Session, Context, Any], Awaitable[Any]]
_CHANGES: dict[type, changes.ServerEvent] = {
    mcp.ToolListChangedNotification: changes.ToolsListChanged(),
    mcp.PromptListChangedNotification: changes.PromptsListChanged(),
    mcp.ResourceListChangedNotification: changes.ResourcesListChanged(),
}
_NOT_FOR_SERVERS = ("io.modelcontextprotocol/", "tiltyard/", "progressToken")


class Front(Server[Any]):
    def __init__(self, servers: Servers, sessions: Sessions) -> None:
        self._servers, self._sessions = servers, sessions
        self._bus = changes.InMemorySubscriptionBus()
        self._channels: WeakKeyDictionary[Session, ServerSession] = WeakKeyDictionary()
        handlers: dict[str, Handler] = {"on_list_tools": self._list_tools, "on_call_tool": self._call_tool}
        if servers.offering("resources/read"):
            handlers["on_list_resources"] = self._lister(mcp.ListResourcesResult, "resources")
            handlers["on_list_resource_templates"] = self._lister(mcp.ListResourceTemplatesResult, "resourceTemplates")
            handlers["on_read_resource"] = self._read_resource
        if servers.offering("prompts/get"):
            handlers["on_list_prompts"] = self._lister(mcp.ListPromptsResult, "prompts")
            handlers["on_get_prompt"] = self._get_prompt
        super().__init__(
            "tiltyard",
            version=version("tiltyard"),
            on_subscriptions_listen=changes.ListenHandler(self._bus),
            # Or the SDK would list every server's tools before each call.
            get_tool_input_schema=lambda _: None,
            **cast(Any, {name: self._in_session(handler) for name, handler in handlers.items()}),
        )
        # In place of the SDK's tracing, which nothing here would collect.
        self.middleware = [self._greet]
        servers.on_notification = self._pass_on

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        announced = NotificationOptions(prompts_changed=True, resources_changed=True, tools_changed=True)
        return super().create_initialization_options(announced)

    def _in_session(self, handler: Handler) -> Callable[[Context, Any], Awaitable[Any]]:
        async def handle(context: Context, params: Any) -> Any:
            session = self._sessions.of(context)
            if context.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS:
                self._channels[session] = context.session
            try:
                if await session.prepare(text_in_meta(context, REQUEST_KEY)) and context.method != "tools/list":
                    await self._announce(mcp.ToolListChangedNotification(), [session])
                return await handler(session, context, params)
            except MCPError:
                raise
            except Exception as error:
                raise MCPError(mcp.INTERNAL_ERROR, session.failure(error)) from None

        return handle

    async def _greet(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        result = await call_next(ctx)
        if ctx.method not in ("initialize", "server/discover") or not isinstance(result, dict):
            return result
        greeting = await self._in_session(lambda session, *_: session.greeting())(ctx, None)
        return result | {"instructions": greeting} if greeting else result

    async def _list_tools(self, session: Session, _context: Context, _params: Any) -> mcp.ListToolsResult:
        return mcp.ListToolsResult(tools=[tool_on_wire(name, tool) for name, tool in (await session.tools()).items()])

    async def _call_tool(self, session: Session, context: Context, params: mcp.CallToolRequestParams) -> Any:
        meta = {key: value for key, value in meta_of(context).items() if not key.startswith(_NOT_FOR_SERVERS)}

        async def work(exchange: Exchange) -> mcp.CallToolResult:
            return result_on_wire(await session.call(exchange, params.name, params.arguments or {}, meta))

        return await session.person.serve(context, params, work)

    def _lister(self, result: type[mcp.Result], field: str) -> Handler:
        async def handle(session: Session, context: Context, _params: Any) -> mcp.Result:
            return result.model_validate({field: await Documents(self._servers, session).list(context.method)})

        return handle

    async def _read_resource(self, session: Session, context: Context, params: mcp.ReadResourceRequestParams) -> Any:
        documents = Documents(self._servers, session)
        return await session.person.serve(context, params, lambda exchange: documents.read(exchange.id, params.uri))

    async def _get_prompt(self, session: Session, context: Context, params: mcp.GetPromptRequestParams) -> Any:
        documents = Documents(self._servers, session)
        return await session.person.serve(
            context, params, lambda exchange: documents.prompt(exchange.id, params.name, params.arguments)
        )

    async def _pass_on(self, message: Any) -> None:
        if type(message) in _CHANGES:
            await self._announce(type(message)(), list(self._channels))

    async def _announce(self, notification: Any, sessions: list[Session]) -> None:
        await self._bus.publish(_CHANGES[type(notification)])
        for channel in filter(None, map(self._channels.get, sessions)):
            with suppress(MCPError):
                await channel.send_notification(notification)
