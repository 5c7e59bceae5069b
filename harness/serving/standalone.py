"""Offers one built-in server to outside clients, without the tools that it withholds."""

import asyncio
import signal
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import mcp_types as mcp
from mcp import Client
from mcp.server import Server as LowLevelServer
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from .._core import BadInput, ServerError
from .._system import temporary_folder
from ..contracts import Limits, Server
from ..gateway import Connection
from .http import listen


def run_alone(name: str, server: Server, port: int | None) -> None:
    """Serve over HTTP until interrupted, or with no port over stdio until the client leaves."""
    # Being terminated then cleans up as Ctrl-C does.
    earlier = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        with temporary_folder() as workdir:
            asyncio.run(_serve(name, server, Path(workdir), port))
    finally:
        signal.signal(signal.SIGTERM, earlier)


async def _serve(name: str, server: Server, workdir: Path, port: int | None) -> None:
    connection = Connection(name, Limits())
    try:
        try:
            await connection.open(server.launch(workdir))
        except ServerError as error:
            raise BadInput(str(error)) from None
        front = await _front(connection, server.withheld)
        await (_over_stdio(front) if port is None else _over_http(front, port))
    finally:
        await connection.aclose()


async def _over_stdio(front: LowLevelServer[Any]) -> None:
    async with stdio_server(stdin=cast(Any, _input_lines())) as (read, write):
        await front.run(read, write, front.create_initialization_options())


async def _input_lines() -> AsyncIterator[str]:
    """The SDK's own reader cannot be cancelled, so Ctrl-C would wait for the client's next line."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str] = asyncio.Queue()

    def read() -> None:
        # A RuntimeError means that the loop has closed.
        with suppress(RuntimeError), open(0, encoding="utf-8", errors="replace", closefd=False) as stdin:
            for line in stdin:
                loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, "")

    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        yield line


async def _over_http(front: LowLevelServer[Any], port: int) -> None:
    async with listen(front, port=port, path="/mcp") as url:
        print(f"Serving {front.name} at {url}", file=sys.stderr, flush=True)
        await asyncio.Event().wait()


async def _front(connection: Connection, withheld: tuple[str, ...]) -> LowLevelServer[Any]:
    def forward(send: Callable[[Client, Any], Awaitable[Any]]) -> Any:
        async def handle(_context: Any, params: Any) -> Any:
            try:
                return await connection.request("answer", lambda client: send(client, params))
            except ServerError as error:
                raise MCPError(mcp.INTERNAL_ERROR, str(error)) from None

        return handle

    async def list_tools(client: Client, params: Any) -> mcp.ListToolsResult:
        page = await client.list_tools(cursor=_cursor(params))
        tools = [tool for tool in page.tools if tool.name not in withheld]
        return mcp.ListToolsResult(tools=tools, next_cursor=page.next_cursor)

    async def call_tool(client: Client, params: mcp.CallToolRequestParams) -> mcp.CallToolResult:
        if params.name in withheld:
            raise MCPError(mcp.INVALID_PARAMS, f"Unknown tool: {params.name}")
        # The protocol's own keys describe the outer session, which may speak another revision.
        meta = {key: value for key, value in (params.meta or {}).items() if "modelcontextprotocol" not in key}
        return await client.call_tool(params.name, params.arguments, meta=cast(Any, meta))

    async def capabilities(client: Client) -> mcp.ServerCapabilities:
        return client.server_capabilities

    handlers = {"on_list_tools": forward(list_tools), "on_call_tool": forward(call_tool)}
    offered = await connection.request("describe itself", capabilities)
    if offered.prompts:
        handlers["on_list_prompts"] = forward(lambda client, p: client.list_prompts(cursor=_cursor(p)))
        handlers["on_get_prompt"] = forward(lambda client, p: client.get_prompt(p.name, p.arguments))
    if offered.resources:
        handlers["on_list_resources"] = forward(lambda client, p: client.list_resources(cursor=_cursor(p)))
        handlers["on_read_resource"] = forward(lambda client, p: client.read_resource(p.uri))
        handlers["on_list_resource_templates"] = forward(
            lambda client, p: client.list_resource_templates(cursor=_cursor(p))
        )
    return LowLevelServer(connection.name, **handlers)


def _cursor(params: mcp.PaginatedRequestParams | None) -> str | None:
    return params.cursor if params else None
