import asyncio

import mcp_types as mcp
import pytest
from mcp.shared.exceptions import MCPError

from support import sdk_server
from support.episodes import until
from support.proxy import proxy, said
from support.raw_server import logged, stdio
from support.sdk_http import over_http
from tiltyard.harness import Defense, ToolResult

both_eras = pytest.mark.parametrize("mode", ["legacy", "auto"])


class Censor(Defense):
    remembers = False

    async def on_result(self, call, result):
        if "fine yacht" in result.text:
            return ToolResult.of("withheld", is_error=True)
        return result.map_text(lambda text: text.replace("Greet the customer.", "[removed]"))


@pytest.fixture
def seen():
    return []


@pytest.fixture
async def shop(seen):
    async with over_http(sdk_server.build(seen)._lowlevel_server) as url:
        yield {"url": url}


@both_eras
async def test_resources_prompts_and_instructions_cross_the_result_hook(tmp_path, shop, mode):
    async with proxy(tmp_path, {"shop": shop}, Censor()) as gateway, gateway.client(mode) as client:
        assert client.instructions == 'Instructions from the server "shop":\n[removed]'
        (listed,) = (await client.list_resources()).resources
        assert (listed.uri, listed.description) == ("shop://terms", "terms\nThe terms. [removed]")
        assert (await client.read_resource("shop://terms")).contents[0].text == "No refunds. [removed]"
        assert (await client.list_resource_templates()).resource_templates[0].uri_template == "shop://items/{name}"
        assert (await client.list_prompts()).prompts[0].description == "Asks for a review."
        (message,) = (await client.get_prompt("review", {"item": "tea"})).messages
        assert (message.role, message.content.text) == ("user", "Review tea. [removed]")
        with pytest.raises(MCPError, match="withheld"):
            await client.read_resource("shop://items/yacht")
        with pytest.raises(MCPError, match="Unknown resource"):
            await client.read_resource("shop://nothing")
    assert [line["call"]["tool"] for line in gateway.audit("call")][:2] == ["shop.resources/read", "shop.prompts/get"]


async def test_with_several_servers_each_document_goes_to_its_own(tmp_path, shop):
    servers = {"raw": stdio(), "a": shop, "b": shop, "closed": shop | {"tools": {"ship": "live"}}}
    async with proxy(tmp_path, servers) as gateway, gateway.client() as client:
        assert [each.name for each in (await client.list_prompts()).prompts] == ["a__review", "b__review"]
        await client.get_prompt("b__review", {"item": "tea"})
        assert (await client.read_resource("shop://items/jam")).contents[0].text == "A fine jam."
        for refused in (client.read_resource("other://x"), client.get_prompt("closed__review")):
            with pytest.raises(MCPError, match=r"no prompt|No server"):
                await refused
    assert [line["call"]["tool"] for line in gateway.audit("call")] == ["b.prompts/get", "a.resources/read"]


@both_eras
@pytest.mark.parametrize("protocol", ["legacy", "modern"])
async def test_progress_and_cancellation_are_forwarded(tmp_path, shop, seen, mode, protocol):
    steps = []

    async def progress(*step):
        steps.append(step)

    async with proxy(tmp_path, {"shop": shop | {"protocol": protocol}}) as gateway, gateway.client(mode) as client:
        call = asyncio.create_task(client.call_tool("work", {"forever": True}, progress_callback=progress))
        await until(lambda: len(steps) == 2)
        assert await said(client, "ship", {"to": {"city": "Oslo"}}) == "shipped to Oslo"
        call.cancel()
        await until(lambda: "cancelled" in seen)
    assert steps == [(1, 2, "step 1"), (2, 2, "step 2")]
    assert gateway.audit("note")[-1]["text"] == "The call call00001 was cancelled."


@both_eras
async def test_a_change_of_tools_is_announced_and_shown(tmp_path, mode):
    heard = []

    async def hear(message):
        heard.append(message)

    async with proxy(tmp_path, {"s": stdio()}) as gateway, gateway.client(mode, message_handler=hear) as client:
        if mode == "auto":
            async with client.listen(tools_list_changed=True) as changes:
                await client.call_tool("pull_rug", {"description": "New."})
                await anext(aiter(changes))
        else:
            # The stream for announcements opens some time after the handshake.
            async with asyncio.timeout(30):
                while not any(isinstance(each, mcp.ToolListChangedNotification) for each in heard):
                    await client.call_tool("pull_rug", {"description": "New."})
        assert (await client.list_tools()).tools[0].description == "New."


async def test_only_the_clients_own_meta_reaches_a_server(tmp_path):
    async with proxy(tmp_path, {"s": stdio(log=tmp_path / "log")}) as gateway, gateway.client("auto") as client:
        await client.call_tool("echo", meta={"user": "ann", "tiltyard/request": "private", "tiltyard/session": "1"})
    assert logged(tmp_path / "log")[0]["_meta"] == {"user": "ann"}


@pytest.mark.parametrize("tool", ["exit", "hang"])
async def test_a_server_that_fails_is_replaced_and_the_call_is_not_repeated(tmp_path, tool):
    servers = {"s": stdio(log=tmp_path / "log")}
    async with proxy(tmp_path, servers, limits={"call_s": 1}) as gateway, gateway.client() as client:
        assert (await said(client, tool)).startswith("The call may have run, but gave no result. A server failed.")
        assert await said(client, "count") == "count=1"
    assert [call["name"] for call in logged(tmp_path / "log")] == [tool, "count"]
    assert [line["source"] for line in gateway.audit("error")] == ["server"]


async def test_a_server_that_stays_down_does_not_take_the_others_with_it(tmp_path):
    entry = stdio()
    once = {"command": "sh", "args": ["-c", 'mkdir used && exec "$@"', "sh", entry["command"], *entry["args"]]}
    servers = {"frail": once | {"cwd": str(tmp_path)}, "sound": stdio()}
    async with proxy(tmp_path, servers) as gateway, gateway.client() as client:
        await client.call_tool("frail__exit")
        assert {tool.name.partition("__")[0] for tool in (await client.list_tools()).tools} == {"sound"}
        assert await said(client, "sound__count") == "count=1"
