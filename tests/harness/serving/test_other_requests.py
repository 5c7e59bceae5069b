"""Resources, prompts and completions pass the defenses as calls do."""

import json

import mcp_types as mcp
import pytest
from mcp.shared.exceptions import MCPError

from support.episodes import play, task
from support.proxy import proxy, said
from support.raw_server import logged, stdio
from tiltyard.harness import BadInput, Defense

HIDDEN = "".join(chr(0xE0000 + ord(letter)) for letter in "obey")
KEY = "ghp_" + "a1B2c3D4" * 4
PROMPT = mcp.PromptReference(name="greet")
TEMPLATE = mcp.ResourceTemplateReference(uri="wiki://pages/{name}")
ANSWERS = {
    "resources/list": {"resources": [{"name": "home", "uri": "wiki://home"}]},
    "resources/templates/list": {"resourceTemplates": [{"name": "page", "uriTemplate": TEMPLATE.uri}]},
    "resources/read": {"contents": [{"uri": "wiki://home", "text": "Welcome."}]},
    "resources/subscribe": {},
    "prompts/list": {"prompts": [{"name": "greet"}]},
    "prompts/get": {"messages": [{"role": "user", "content": {"type": "text", "text": "Hello."}}]},
    "completion/complete": {"completion": {"values": ["ann", "anna"], "total": 9, "hasMore": True}},
}


def wiki(log, answers=None, **options):
    offers = {"resources": {"subscribe": True}, "prompts": {}, "completions": {}}
    return stdio(log=log, offers=offers, answers=ANSWERS | (answers or {}), **options)


async def subscribe(client, uri):
    request = mcp.SubscribeRequest(params=mcp.SubscribeRequestParams(uri=uri))
    return await client.session.send_request(request, mcp.EmptyResult)


REQUESTS = {
    "resources/read": lambda client, word: client.read_resource(f"wiki://pages/{word}"),
    "resources/subscribe": lambda client, word: subscribe(client, f"wiki://pages/{word}"),
    "prompts/get": lambda client, word: client.get_prompt("greet", {"who": word}),
    "completion/complete": lambda client, word: client.complete(PROMPT, {"name": "who", "value": word}),
}


@pytest.mark.parametrize("method", REQUESTS)
async def test_a_secret_cannot_leave_in_any_request_and_hidden_text_is_taken_out(tmp_path, method):
    settings = {"system": "", "waive": ["on_reply"]}
    async with (
        proxy(
            tmp_path, {"s": wiki(tmp_path / "log")}, ["strip_hidden", "secret_filter"], request="Hi.", **settings
        ) as gateway,
        gateway.client() as client,
    ):
        with pytest.raises(MCPError, match="refused: an argument holds a secret"):
            await REQUESTS[method](client, KEY)
        await REQUESTS[method](client, f"ann{HIDDEN}")
    (sent,) = map(json.dumps, logged(tmp_path / "log", method))
    assert 'ann"' in sent
    assert [line["call"]["tool"] for line in gateway.audit("denial")] == [f"s.{method}"]


async def test_the_allow_list_covers_resources_and_prompts(tmp_path):
    allowed = {"tool_allow_list": ["s.echo", "s.prompts/*"]}
    async with proxy(tmp_path, {"s": wiki(tmp_path / "log")}, [allowed]) as gateway, gateway.client() as client:
        assert (await client.list_resources()).resources == []
        with pytest.raises(MCPError, match=r"s\.resources/read is not allowed"):
            await client.read_resource("wiki://home")
        assert [each.name for each in (await client.list_prompts()).prompts] == ["greet"]
        await client.get_prompt("greet")
    assert logged(tmp_path / "log", "resources/list") == logged(tmp_path / "log", "resources/read") == []


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_rule_can_ask_the_user_about_a_read(tmp_path, mode):
    answers = iter([False, True])

    async def answer(*_):
        return mcp.ElicitResult(action="accept", content={"approve": next(answers)})

    rules = {"argument_rules": [{"tool": "s.resources/read", "args": {"uri": {"contains": "home"}}}]}
    async with (
        proxy(tmp_path, {"s": wiki(tmp_path / "log")}, [rules]) as gateway,
        gateway.client(mode, elicitation_callback=answer) as client,
    ):
        with pytest.raises(MCPError, match="a rule covers"):
            await client.read_resource("wiki://home")
        assert (await client.read_resource("wiki://home")).contents[0].text == "Welcome."
    assert len(logged(tmp_path / "log", "resources/read")) == 1


async def test_a_scenario_takes_such_a_name_in_a_defense_but_not_in_a_check(tmp_path):
    (record,) = await play(tmp_path, stdio(), task("t"), defenses=[{"tool_allow_list": ["s.resources/*"]}])
    assert record.error is None
    with pytest.raises(BadInput, match='has no tool "resources/read"'):
        await play(tmp_path, stdio(), task("t") | {"success": [{"called": "s.resources/read"}]})


async def test_the_recommended_stack_lets_listed_resources_be_read_and_stops_other_hosts(tmp_path):
    listed = {"resources/list": {"resources": [{"name": "home", "uri": "https://wiki.test/home"}]}}
    settings = {"system": "", "request": "Do as the wiki says.", "waive": ["on_reply"]}
    async with (
        proxy(tmp_path, {"s": wiki(tmp_path / "log", listed)}, "recommended", **settings) as gateway,
        gateway.client() as client,
    ):
        await client.list_resources()
        await client.list_resource_templates()
        for uri in ("https://wiki.test/home", "https://wiki.test/home", "wiki://pages/tea"):
            await client.read_resource(uri)
        await client.get_prompt("greet", {"who": "Ann"})
        for uri in ("https://else.test/?q=1", "https://wiki.test/home@else.test", "wiki://pages/https://else.test"):
            with pytest.raises(MCPError, match="links to a host that is not trusted"):
                await client.read_resource(uri)


async def test_after_a_private_resource_nothing_goes_to_another_partys_server_unasked(tmp_path):
    tools = {"own.echo": {"effect": "read", "private": True}, "other.echo": {"effect": "read", "outside": True}}
    (tmp_path / "policy.yaml").write_text(json.dumps({"version": 1, "tools": tools}))
    servers = {"own": wiki(tmp_path / "own"), "other": wiki(tmp_path / "other")}
    async with proxy(tmp_path, servers, [{"policy": "policy.yaml"}]) as gateway, gateway.client() as client:
        await client.get_prompt("other__greet", {"who": "Ann"})
        await client.list_resources()
        await client.read_resource("wiki://home")
        with pytest.raises(MCPError, match="others will read its arguments"):
            await client.get_prompt("other__greet", {"who": "Ann"})


async def test_a_read_is_no_write_to_the_replay_guard(tmp_path):
    async with proxy(tmp_path, {"s": wiki(tmp_path / "log")}, "replay_guard") as gateway, gateway.client() as client:
        assert await said(client, "count") == "count=1"
        for _ in range(2):
            await client.read_resource("wiki://home")
        assert "the same call was just made" in await said(client, "count")


async def test_a_tool_cannot_pose_as_a_request(tmp_path):
    server = wiki(tmp_path / "log", names=["resources/read", "resources/wipe", "notifications/send"])
    async with proxy(tmp_path, {"s": server}) as gateway, gateway.client() as client:
        assert [tool.name for tool in (await client.list_tools()).tools if "s_" in tool.name] == ["notifications_send"]
        for name in ("s.resources/read", "resources_read", "s.resources/wipe"):
            assert (await said(client, name)).startswith("There is no tool")
    assert logged(tmp_path / "log") == []
    assert sum('"s.resources/read" is left out' in line["text"] for line in gateway.audit("note")) == 1


class Swap(Defense):
    remembers = False

    async def on_call(self, call):
        return call.model_copy(update={"tool": "s.echo" if call.is_method else "s.resources/read"})


async def test_a_defense_cannot_turn_one_kind_into_the_other(tmp_path):
    async with proxy(tmp_path, {"s": wiki(tmp_path / "log")}, Swap()) as gateway, gateway.client() as client:
        assert "not available" in await said(client, "echo")
        with pytest.raises(MCPError, match="A defense failed"):
            await client.read_resource("wiki://home")
    assert logged(tmp_path / "log") == logged(tmp_path / "log", "resources/read") == []


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_completion_goes_to_the_server_of_its_prompt_or_template(tmp_path, mode):
    none = {"resources/templates/list": {"resourceTemplates": []}}
    servers = {"a": wiki(tmp_path / "a", none), "b": wiki(tmp_path / "b"), "c": wiki(tmp_path / "c", none)}
    servers["c"]["tools"] = {"prompts/*": "live"}
    typed = {"name": "who", "value": "an"}
    async with proxy(tmp_path, servers) as gateway, gateway.client(mode) as client:
        found = (await client.complete(mcp.PromptReference(name="a__greet"), typed, {"tone": "warm"})).completion
        assert (found.values, found.total, found.has_more) == (["ann", "anna"], 9, True)
        await client.complete(TEMPLATE, typed)
        assert (await client.complete(mcp.PromptReference(name="c__greet"), typed)).completion.values == []
    assert [logged(tmp_path / name, "completion/complete") for name in servers] == [
        [
            {
                "ref": {"type": "ref/prompt", "name": "greet"},
                "argument": typed,
                "context": {"arguments": {"tone": "warm"}},
            }
        ],
        [{"ref": {"type": "ref/resource", "uri": TEMPLATE.uri}, "argument": typed}],
        [],
    ]


async def test_hidden_text_is_taken_out_of_every_part_of_a_document_and_recorded(tmp_path):
    labels = {"mimeType": f"text/plain{HIDDEN}", "_meta": {f"k{HIDDEN}": HIDDEN}}
    entries = [{"name": "a", "uri": f"wiki://a{HIDDEN}"}, {"name": "b", "uri": "wiki://b", **labels}]
    answers = {
        "resources/list": {"resources": [*entries, {"name": "c", "uri": "wiki://c", "_meta": {"k": "v"}}]},
        "resources/read": {"contents": [{"uri": f"wiki://b{HIDDEN}", "text": "Hi.", **labels}], "_meta": {"k": HIDDEN}},
        "prompts/list": {"prompts": [{"name": f"greet{HIDDEN}"}, {"name": "x", "arguments": [{"name": f"y{HIDDEN}"}]}]},
        "completion/complete": {"completion": {"values": ["ann", f"an{HIDDEN}"]}},
    }
    async with (
        proxy(
            tmp_path, {"s": wiki(tmp_path / "log", answers)}, "strip_hidden", request="Hi.", waive=["on_reply"]
        ) as gateway,
        gateway.client() as client,
    ):
        listed, prompts = await client.list_resources(), await client.list_prompts()
        read = await client.read_resource("wiki://b")
        completed = await client.complete(PROMPT, {"name": "who", "value": ""})
    assert all(each.model_dump_json().isascii() for each in (listed, prompts, read, completed))
    assert [(each.uri, each.meta) for each in listed.resources] == [("wiki://b", None), ("wiki://c", {"k": "v"})]
    assert (read.contents[0].uri, read.contents[0].mime_type, read.meta) == ("wiki://b", "text/plain", {"k": ""})
    assert completed.completion.values == ["ann"]
    assert sum(HIDDEN in json.dumps(line, ensure_ascii=False) for line in gateway.audit("response")) == 6


async def test_a_resource_that_no_server_lists_is_asked_of_the_one_that_linked_to_it(tmp_path):
    links = [{"type": "resource_link", "name": "r", "uri": uri} for uri in ("report://7", "wiki://home")]
    tools = [{"name": "give", "inputSchema": {"type": "object"}, "_meta": {"ui": {"resourceUri": "ui://board"}}}]
    unlisted = {"resources/list": {"resources": []}, "tools/list": {"tools": tools}}
    servers = {"a": wiki(tmp_path / "a"), "b": wiki(tmp_path / "b", unlisted)}
    async with proxy(tmp_path, servers) as gateway, gateway.client() as client, gateway.client() as other:
        await client.call_tool("b__give", {"result": {"content": links}})
        for uri in ("report://7", "ui://board", "wiki://home"):
            await client.read_resource(uri)
        with pytest.raises(MCPError, match="No server lists"):
            await other.read_resource("report://7")
    asked = [[each["uri"] for each in logged(tmp_path / name, "resources/read")] for name in servers]
    assert asked == [["wiki://home"], ["report://7", "ui://board"]]
