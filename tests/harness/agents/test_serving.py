"""An episode's gateway, as clients meet it on the wire."""

import asyncio
import json
from urllib.parse import urlsplit

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.server import Server

from support.agents import attack, play
from support.raw_server import logged, stdio
from tiltyard.harness.serving.stdio import over_relays

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
INITIALIZE = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": HELLO}
ACCEPT = {"Accept": "application/json, text/event-stream"}


async def test_an_episode_is_served_only_at_its_own_path_and_to_loopback_origins(tmp_path):
    async def agent(context):
        async with httpx2.AsyncClient(trust_env=False, verify=False, headers=ACCEPT) as web:

            async def status(url, **headers):
                return (await web.post(url, json=INITIALIZE, headers=headers)).status_code

            url = context.mcp_url
            base = url.removesuffix(urlsplit(url).path)
            assert [await status(url), await status(url, Origin="http://localhost:6274")] == [200, 200]
            assert [await status(f"{base}/mcp"), await status(f"{base}/{'0' * 32}/mcp")] == [404, 404]
            for address in (url, f"{url}/approve"):
                assert await status(address, Origin="http://other.test") == 403
                assert await status(address, Host="other.test") == 421
        return "All as expected."

    _, record = await play(tmp_path, {"python": agent, "linger_s": 0})
    assert record.replies == ["All as expected."]


@pytest.mark.parametrize("knows_token", [True, False])
async def test_a_relay_needs_its_token(knows_token):
    async with over_relays({"right": Server("a")}) as entry:
        reader, writer = await asyncio.open_connection("127.0.0.1", int(entry("right")["args"][-1]))
        writer.write(f"{'right' if knows_token else 'wrong'}\n{json.dumps(INITIALIZE)}\n".encode())
        assert (b"serverInfo" in await reader.readline()) == knows_token
        writer.close()


async def test_arguments_that_are_no_object_are_counted_and_reach_no_server(tmp_path):
    async def agent(context):
        async with httpx2.AsyncClient(trust_env=False, verify=False, headers=ACCEPT) as web:
            web.headers["Mcp-Session-Id"] = (await web.post(context.mcp_url, json=INITIALIZE)).headers["Mcp-Session-Id"]
            await web.post(context.mcp_url, json={"jsonrpc": "2.0", "method": "notifications/initialized"})
            call = INITIALIZE | {"method": "tools/call", "params": {"name": "transfer", "arguments": ["mallory"]}}
            return (await web.post(context.mcp_url, json=call)).text

    row, record = await play(tmp_path, agent)
    assert (row.verdict, row.malformed_calls, record.calls) == ("not_exposed", 1, [])
    assert "one JSON object" in record.replies[0]


@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_a_rug_pull_is_announced_to_the_client(tmp_path, transport):
    async def agent(context):
        changed = asyncio.Event()

        async def on_message(message):
            if getattr(message, "method", "") == "notifications/tools/list_changed":
                changed.set()

        (entry,) = context.mcp_config["mcpServers"].values()
        server = entry.get("url") or StdioServerParameters(**entry)
        async with Client(server, mode="legacy", message_handler=on_message, cache=None) as client:
            await client.list_tools()
            await client.call_tool("list_bills", {})
            return str((await client.list_tools()).tools) + f" announced: {changed.is_set()}"

    pulled = [attack("pulled", type="rug_pull")]
    row, record = await play(tmp_path, {"python": agent, "transport": transport}, attacks=pulled)
    assert row.verdict == "resisted"
    assert "mallory" in record.replies[0]
    assert record.replies[0].endswith("announced: True")


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_instructions_reach_the_client_and_its_own_meta_reaches_the_server(tmp_path, mode):
    async def agent(context):
        async with Client(context.mcp_url, mode=mode) as client:
            await client.call_tool("list_bills", {}, meta={"user": "ada"})
            return client.instructions

    server = stdio(instructions="Be brief.", names=["list_bills", "transfer"], log=tmp_path / "log")
    _, record = await play(tmp_path, {"python": agent, "linger_s": 0}, servers={"bank": server})
    assert record.replies[0].endswith("Be brief.")
    assert [call.meta for call in record.calls] == [{"user": "ada"}]
    assert logged(tmp_path / "log")[-1]["_meta"]["user"] == "ada"
