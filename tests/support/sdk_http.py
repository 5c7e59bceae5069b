"""Serves on the SDK's own transport, as a server that we did not write would."""

import asyncio
from contextlib import asynccontextmanager

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from tiltyard.harness._core import MAX_MESSAGE_BYTES
from tiltyard.harness.serving import http


@asynccontextmanager
async def over_http(server):
    sessions = StreamableHTTPSessionManager(
        server, security_settings=http._SECURITY, max_request_body_size=MAX_MESSAGE_BYTES
    )
    ready = asyncio.Event()

    # In a task of its own, or the SDK's task group would wrap the test's exceptions.
    async def own():
        async with sessions.run():
            ready.set()
            await asyncio.Event().wait()

    owner = asyncio.create_task(own())
    try:
        await ready.wait()
        async with http.serve(http.by_path({"/mcp": sessions.handle_request})) as address:
            yield f"{address}/mcp"
    finally:
        owner.cancel()
        await asyncio.wait([owner], timeout=2)
