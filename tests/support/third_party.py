"""A real MCP client on one of the third-party servers, and a loopback server that none of them may reach."""

import asyncio
import os
from contextlib import asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters, stdio_client

from support.fixture_client import Connection
from tiltyard.harness.contracts import plugins
from tiltyard.harness.gateway import sandbox


def require(name):
    if problems := plugins.find("servers", name).missing():
        pytest.skip(" ".join(problems))


def use_sandbox(monkeypatch, setting):
    monkeypatch.setenv("TILTYARD_SANDBOX", setting)
    if setting != "off" and (reason := sandbox.obstacle()):
        pytest.skip(reason)


@asynccontextmanager
async def started(name, workdir, /, **state):
    require(name)
    server = plugins.find("servers", name).parse(state)
    async with server.launch(workdir) as process:
        parameters = StdioServerParameters(command=process.command, args=process.args, env=process.env, cwd=process.cwd)
        with open(os.devnull, "w") as log:  # noqa: PTH123
            async with Client(stdio_client(parameters, log)) as client:
                yield Connection(server, client)


@asynccontextmanager
async def bystander():
    """Yield the port of a listener, and the list that its visitors are added to."""
    visitors = []

    def greet(_reader, writer):
        visitors.append(writer.get_extra_info("peername"))
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1], visitors
