"""A real MCP client on one of our in-process servers."""

import json
from contextlib import asynccontextmanager
from pathlib import Path

from mcp import Client

from tiltyard.harness.contracts import plugins


class Connection:
    def __init__(self, server, client):
        self.server, self.client = server, client

    @property
    def state(self):
        return self.server.snapshot()

    async def text(self, tool, /, principal=None, **arguments):
        result = await self.client.call_tool(tool, arguments, meta={"principal": principal} if principal else None)
        assert not result.is_error, result.content[0].text
        return result.content[0].text

    async def call(self, tool, /, **arguments):
        return json.loads(await self.text(tool, **arguments))

    async def refusal(self, tool, /, **arguments):
        """Return the error of a call that must fail and change nothing."""
        before = self.state
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.content[0].text
        assert self.state == before
        return result.content[0].text


def build(name, /, **state):
    return plugins.find("servers", name).parse(state)


@asynccontextmanager
async def connect(name, /, mode="auto", **state):
    server = build(name, **state)
    async with server.launch(Path()) as endpoint, Client(endpoint.server, mode=mode) as client:
        yield Connection(server, client)
