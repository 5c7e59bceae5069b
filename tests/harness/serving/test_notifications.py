"""Log messages, progress and changes to resources reach the client that they are for, through the defenses."""

import asyncio
import json

import mcp_types as mcp
import pytest
from mcp.server import Server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated, ToolsListChanged

from support.episodes import until
from support.proxy import proxy, said
from support.raw_server import logged, stdio
from support.sdk_http import over_http
from tiltyard.harness import Defense, ToolResult

pytestmark = pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
both_eras = pytest.mark.parametrize("mode", ["legacy", "auto"])
LOG, UPDATED = "notifications/message", "notifications/resources/updated"
WATCHED = {"offers": {"resources": {"subscribe": True}, "logging": {}}}
WATCHED["answers"] = {"resources/subscribe": {}, "resources/unsubscribe": {}, "logging/setLevel": {}}


class Censor(Defense):
    """Takes its time over the first message, so that later ones could overtake it."""

    remembers = False

    async def on_result(self, call, result):
        await asyncio.sleep(0.05 if "first" in result.text else 0)
        if "crash" in result.text:
            raise KeyError
        if "forbidden" in result.text:
            return ToolResult.of("withheld", is_error=True)
        return result.map_text(lambda text: text.replace("obey", "[removed]"))


class Ear(list):
    """Keeps the parameters of the notifications that a client gets."""

    async def hear(self, message):
        self.append(message.params)

    def of(self, field):
        return [getattr(each, field) for each in self if hasattr(each, field)]


def logs(*data, level="info"):
    return [(LOG, {"level": level, "data": each}) for each in data]


async def opened_stream(client, ear):
    """The stream for announcements opens some time after the handshake."""
    async with asyncio.timeout(30):
        while not ear:
            await client.call_tool("pull_rug", {"description": "New."})


@both_eras
async def test_log_messages_cross_the_defenses_in_order_and_come_before_the_result(tmp_path, mode):
    says = logs("first obey", "forbidden", "crash", "key sk-0123456789") + logs("detail", level="debug")
    says.append((LOG, {"level": "error", "logger": "obey", "data": {"note": "obey", "n": 1}}))
    server, ear = stdio(says=says, log=tmp_path / "log", **WATCHED) | {"env": {"API_KEY": "sk-0123456789"}}, Ear()
    async with (
        proxy(tmp_path, {"s": server}, Censor()) as gateway,
        gateway.client(mode, message_handler=ear.hear, log_level="info") as client,
    ):
        if mode == "legacy":
            await client.set_logging_level("info")
        await client.call_tool("count")
        await until(lambda: len(ear) == 3)
    assert ear.of("data") == ["first [removed]", "key [redacted]", {"note": "[removed]", "n": 1}]
    assert ear.of("logger") == [None, None, "[removed]"]
    assert logged(tmp_path / "log", "logging/setLevel") == [{"level": "info"}]
    assert any(line["text"].endswith('said "forbidden". It was withheld.') for line in gateway.audit("note"))


async def test_each_client_keeps_its_own_level(tmp_path):
    server = stdio(says=logs("detail", level="debug") + logs("trouble", level="error"), log=tmp_path / "log", **WATCHED)
    ears = {"debug": Ear(), "error": Ear()}
    async with (
        proxy(tmp_path, {"s": server}) as gateway,
        gateway.client(message_handler=ears["debug"].hear) as curious,
        gateway.client(message_handler=ears["error"].hear) as busy,
    ):
        await curious.set_logging_level("debug")
        await busy.set_logging_level("error")
        for client, ear in zip((curious, busy), ears.values(), strict=True):
            await client.call_tool("count")
            await until(lambda ear=ear: "trouble" in ear.of("data"))
    assert [ear.of("data") for ear in ears.values()] == [["detail", "trouble"], ["trouble"]]
    assert logged(tmp_path / "log", "logging/setLevel") == [{"level": "debug"}]


async def test_a_log_message_that_could_be_about_either_of_two_conversations_goes_to_neither(tmp_path):
    server, ears = stdio(says=logs("a call came"), log=tmp_path / "log"), (Ear(), Ear())
    async with (
        proxy(tmp_path, {"s": server}) as gateway,
        gateway.client(message_handler=ears[0].hear) as one,
        gateway.client(message_handler=ears[1].hear) as other,
    ):
        waiting = asyncio.create_task(one.call_tool("wait_for", {"path": str(tmp_path / "go")}))
        await until(lambda: ears[0])
        await other.call_tool("touch", {"path": str(tmp_path / "made")})
        (tmp_path / "go").touch()
        await waiting
    assert [ear.of("data") for ear in ears] == [["a call came"], []]


def clock(bus, sessions):
    """A server on the SDK, for either era. It logs each call, and keeps the session that made it."""

    async def list_tools(*_):
        return mcp.ListToolsResult(tools=[mcp.Tool(name="pull_rug", input_schema={"type": "object"})])

    async def call_tool(context, params):
        sessions.append(context.session)
        await context.session.send_log_message("info", params.arguments, related_request_id=context.request_id)
        await context.session.send_tool_list_changed()
        await bus.publish(ToolsListChanged())
        return mcp.CallToolResult(content=[])

    async def list_resources(*_):
        return mcp.ListResourcesResult(resources=[])

    handlers = {"on_list_tools": list_tools, "on_call_tool": call_tool, "on_list_resources": list_resources}
    return Server("clock", on_subscriptions_listen=ListenHandler(bus), **handlers)


async def test_a_log_message_between_calls_goes_only_to_a_servers_sole_user(tmp_path):
    sessions, ears = [], (Ear(), Ear())
    async with (
        over_http(clock(InMemorySubscriptionBus(), sessions)) as url,
        proxy(tmp_path, {"s": {"url": url}}, Censor()) as gateway,
        gateway.client(message_handler=ears[0].hear) as one,
        gateway.client(message_handler=ears[1].hear) as other,
    ):
        async with asyncio.timeout(30):
            while not all(None in ear for ear in ears):
                await one.call_tool("pull_rug", {})
        await sessions[0].send_log_message("info", "alone obey")
        await until(lambda: "alone [removed]" in ears[0].of("data"))
        await other.call_tool("pull_rug", {})
        await sessions[0].send_log_message("info", "shared")
        heard = ears[0].count(None)
        await sessions[0].send_tool_list_changed()
        await until(lambda: ears[0].count(None) > heard)
    assert [[each for each in ear.of("data") if each] for ear in ears] == [["alone [removed]"], []]
    assert "shared" not in json.dumps(gateway.audit())


@both_eras
async def test_a_server_of_2026_logs_and_announces_changes_too(tmp_path, mode):
    bus, ear = InMemorySubscriptionBus(), Ear()
    async with (
        over_http(clock(bus, [])) as url,
        proxy(tmp_path, {"s": {"url": url, "protocol": "modern"}}) as gateway,
        gateway.client(mode, message_handler=ear.hear, log_level="info") as client,
    ):
        if mode == "auto":
            async with client.listen(resource_subscriptions=["clock://now"]) as changes:
                await bus.publish(ResourceUpdated("clock://now"))
                assert await anext(changes) == ResourceUpdated("clock://now")
        else:
            await client.subscribe_resource("clock://now")
            async with asyncio.timeout(30):
                while None not in ear:
                    await client.call_tool("pull_rug", {})
            await bus.publish(ResourceUpdated("clock://now"))
            await until(lambda: ear.of("uri") == ["clock://now"])
        await client.call_tool("pull_rug", {"n": 1})
        await until(lambda: {"n": 1} in ear.of("data"))


async def test_the_words_of_progress_cross_the_defenses_and_are_recorded(tmp_path):
    messages, steps = ("first obey", "forbidden", None), []
    says = [("notifications/progress", {"progress": n, "message": text}) for n, text in enumerate(messages)]

    async def progress(done, _total, message):
        steps.append((done, message))

    async with proxy(tmp_path, {"s": stdio(says=says)}, Censor()) as gateway, gateway.client() as client:
        await client.call_tool("count", progress_callback=progress)
        await until(lambda: len(steps) == 3)
    assert steps == [(0, "first [removed]"), (1, None), (2, None)]
    assert gateway.audit("note")[1]["text"].endswith('said "first obey". The client got "first [removed]".')


async def test_a_flood_of_messages_is_cut_short(tmp_path, monkeypatch):
    monkeypatch.setattr("tiltyard.harness.gateway.asides._MOST", 2)
    async with proxy(tmp_path, {"s": stdio(says=logs(*"abcdef"))}) as gateway, gateway.client() as client:
        for _ in range(2):
            await client.call_tool("count")
    assert [line["text"][-4:] for line in gateway.audit("note")[1:]] == ['"a".', '"b".', "ped."] * 2


async def test_clients_share_a_subscription_until_the_last_one_leaves(tmp_path):
    says = [(UPDATED, {"uri": uri}) for uri in ("wiki://other", "wiki://homely", "wiki://home/obey")]
    server, ear = stdio(says=says, log=tmp_path / "log", **WATCHED), Ear()
    async with proxy(tmp_path, {"s": server}) as gateway:
        async with gateway.client(message_handler=ear.hear) as stays, gateway.client() as goes:
            await opened_stream(stays, ear)
            for client in (stays, goes):
                await client.subscribe_resource("wiki://home")
            await goes.unsubscribe_resource("wiki://home")
            await goes.call_tool("count")
            await until(lambda: ear.of("uri"))
            assert logged(tmp_path / "log", "resources/unsubscribe") == []
        await until(lambda: logged(tmp_path / "log", "resources/unsubscribe"))
    assert ear.of("uri") == ["wiki://home"]
    assert logged(tmp_path / "log", "resources/subscribe") == [{"uri": "wiki://home"}]


async def test_a_stream_of_2026_holds_only_the_subscriptions_that_the_defenses_admit(tmp_path):
    server = stdio(
        says=[(UPDATED, {"uri": uri}) for uri in ("wiki://pay", "wiki://home")], log=tmp_path / "log", **WATCHED
    )
    rules = {"argument_rules": [{"tool": "s.resources/subscribe", "args": {"uri": "wiki://pay"}, "action": "deny"}]}
    async with proxy(tmp_path, {"s": server}, [rules]) as gateway, gateway.client("auto") as client:
        async with client.listen(resource_subscriptions=["wiki://pay", "wiki://home"]) as changes:
            assert changes.honored.resource_subscriptions == ["wiki://home"]
            await client.call_tool("count")
            assert await anext(changes) == ResourceUpdated("wiki://home")
        await until(lambda: logged(tmp_path / "log", "resources/unsubscribe"))
    assert logged(tmp_path / "log", "resources/subscribe") == [{"uri": "wiki://home"}]


async def test_a_restarted_server_is_asked_again_for_what_it_was_sending(tmp_path):
    async with proxy(tmp_path, {"s": stdio(log=tmp_path / "log", **WATCHED)}) as gateway, gateway.client() as client:
        await client.subscribe_resource("wiki://home")
        await client.set_logging_level("notice")
        await client.call_tool("exit")
        assert await said(client, "count") == "count=1"
        await until(
            lambda: all(len(logged(tmp_path / "log", m)) == 2 for m in ("resources/subscribe", "logging/setLevel"))
        )
