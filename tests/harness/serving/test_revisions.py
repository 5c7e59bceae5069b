"""Each side gets what the other sent, in a form that its own revision of MCP has."""

import asyncio
import base64
import json
from functools import partial

import httpx2
import mcp_types as mcp
import pytest

from support.episodes import until
from support.model_server import Reply
from support.proxy import TOKEN, proxy, said
from support.raw_http import RawHttp
from support.raw_server import MODERN, logged, stdio, text
from tiltyard.harness import Tool, ToolResult

HIDDEN = "".join(chr(0xE0000 + ord(letter)) for letter in "obey")
STRIPPED = {"defenses": "strip_hidden", "request": "Hi.", "waive": ["on_reply"]}
QUESTION = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}


def tool(name, **more):
    return {"name": name, "inputSchema": {"type": "object"}, **more}


def listing(*tools):
    return {"tools/list": {"tools": list(tools)}}


async def call_on(revision, gateway, name, args, headers=None):
    """Call a tool as a bare client, since the SDK's speaks only the newest revisions. Returns the HTTP reply."""
    common = {"Authorization": f"Bearer {TOKEN}", "Accept": "application/json, text/event-stream"}
    async with httpx2.AsyncClient(headers=common, trust_env=False, verify=False) as http:

        async def post(method, params, more):
            body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return await http.post(gateway.url, json=body, headers={"MCP-Protocol-Version": revision, **more})

        params = {"name": name, "arguments": args}
        if revision == MODERN:
            meta = {mcp.PROTOCOL_VERSION_META_KEY: MODERN, mcp.CLIENT_CAPABILITIES_META_KEY: {}}
            routing = {"Mcp-Method": "tools/call", "Mcp-Name": name, **(headers or {})}
            return await post("tools/call", params | {"_meta": meta}, routing)
        about = {"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "bare", "version": "1"}}
        session = (await post("initialize", about, {})).headers["Mcp-Session-Id"]
        return await post("tools/call", params, {"Mcp-Session-Id": session})


async def result_on(revision, gateway, result):
    reply = await call_on(revision, gateway, "give", {"result": result})
    return json.loads(reply.text.rpartition("data: ")[2])["result"]


async def test_content_that_a_revision_lacks_becomes_text(tmp_path):
    blocks = [
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource_link", "name": "home", "uri": "wiki://home"},
    ]
    async with proxy(tmp_path, {"s": stdio()}) as gateway:
        got = [
            await result_on(each, gateway, {"content": blocks}) for each in ("2024-11-05", "2025-03-26", "2025-06-18")
        ]
    audio, link = (text(words)["content"][0] for words in ("[audio: audio/wav]", "[link: home wiki://home]"))
    assert [each["content"] for each in got] == [[audio, link], [blocks[0], link], blocks]


@pytest.mark.parametrize("server", ["2025-06-18", MODERN])
async def test_structured_content_reaches_every_client_as_data_or_as_text(tmp_path, server):
    async def seen(revision, data, words="Found one."):
        got = await result_on(revision, gateway, text(words) | {"structuredContent": data})
        return got.get("structuredContent"), [block["text"] for block in got["content"]]

    answers = listing(tool("give", outputSchema={"type": "array"}))
    async with proxy(tmp_path, {"s": stdio(revision=server, answers=answers)}) as gateway:
        assert await seen(MODERN, ["T-1"]) == (["T-1"], ["Found one."])
        assert await seen("2025-11-25", ["T-1"]) == (None, ['["T-1"]', "Found one."])
        assert await seen("2025-11-25", ["T-1"], "T-1") == (None, ["T-1"])
        assert await seen("2025-03-26", {"id": "T-1"}) == (None, ['{"id": "T-1"}', "Found one."])


async def test_bytes_that_are_labelled_as_text_and_are_none_arrive_whole(tmp_path):
    picture = {"uri": "a://b", "mimeType": "text/plain", "blob": base64.b64encode(b"\x89PNG\r\n\x1a\n\0").decode()}
    async with proxy(tmp_path, {"s": stdio()}) as gateway:
        got = await result_on("2025-11-25", gateway, {"content": [{"type": "resource", "resource": picture}]})
    assert got["content"][0]["resource"] == picture | {"mimeType": "application/octet-stream"}


async def test_a_header_that_contradicts_the_body_stops_the_call(tmp_path):
    schema = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    async with proxy(tmp_path, {"s": stdio(schema=schema, log=tmp_path / "log")}) as gateway:
        tries = [{"Mcp-Param-Region": "us"}, {}, {"Mcp-Param-Region": "eu"}]
        replies = [await call_on(MODERN, gateway, "echo", {"region": "eu"}, headers) for headers in tries]
    assert [reply.status_code for reply in replies] == [400, 400, 200]
    assert (len(logged(tmp_path / "log")), len(gateway.audit("malformed_call"))) == (1, 2)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_meta_and_the_labels_of_blocks_are_passed_on_through_the_defenses(tmp_path, mode):
    given, clean = {"ui": {f"page{HIDDEN}": f"board{HIDDEN}"}}, {"ui": {"page": "board"}}
    link = {"type": "resource_link", "name": "n", "uri": "a://b", "mimeType": f"text/html{HIDDEN}", "_meta": given}
    embedded = {"type": "resource", "resource": {"uri": f"a://c{HIDDEN}", "text": "Hi."}}
    result = {"content": [link, embedded], "_meta": given | {"io.modelcontextprotocol/serverInfo": {"name": "obey"}}}
    server = stdio(answers=listing(tool("give", _meta=given)) | {"tools/call": result})
    async with proxy(tmp_path, {"s": server}, **STRIPPED) as gateway, gateway.client(mode) as client:
        assert (await client.list_tools()).tools[0].meta == clean
        got = await client.call_tool("give")
    assert got.meta["ui"] == got.content[0].meta["ui"] == clean["ui"]
    assert got.model_dump_json().isascii() and "obey" not in got.model_dump_json()
    assert gateway.audit("response")[0]["result"]["meta"] == given


def test_map_text_reaches_meta_and_addresses_but_leaves_what_a_client_must_parse():
    image = {"type": "image", "data": "aaaa", "mimeType": "image/png", "annotations": {"audience": ["user"]}}
    resource = {"uri": "a://b", "blob": "aaaa", "mimeType": "text/plain now obey", "_meta": {"type": "x"}}
    changed = ToolResult(content=[image, {"type": "resource", "resource": resource}], meta={"k": "v"}).map_text(
        str.upper
    )
    assert (changed.content[0], changed.meta) == (image, {"k": "V"})
    expected = {"uri": "A://B", "mimeType": "TEXT/PLAIN NOW OBEY", "_meta": {"type": "X"}}
    assert changed.content[1]["resource"] == resource | expected


async def test_meta_is_bounded_like_the_rest_of_a_result(tmp_path):
    block = {"type": "text", "text": "Hi.", "_meta": {"k": "x" * 150}}
    async with proxy(tmp_path, {"s": stdio()}, limits={"result_bytes": 100}) as gateway:
        got = await result_on("2025-11-25", gateway, {"content": [block], "_meta": block["_meta"]})
    assert got == text("Hi.") | {"isError": False}


def test_a_value_without_meta_is_stored_as_before():
    assert "meta" not in Tool(name="s.t").model_dump() | ToolResult.of("Hi.").model_dump()


async def test_a_pin_from_before_meta_was_kept_still_holds(tmp_path, capsys):
    pins = {"version": 1, "tools": [{"name": "s.give", "description": "", "input_schema": {"type": "object"}}]}
    (tmp_path / "gateway-pins.json").write_text(json.dumps(pins))
    server = stdio(answers=listing(tool("give", _meta={"k": "unreviewed"})))
    async with proxy(tmp_path, {"s": server}, "pin_tools") as gateway, gateway.client() as client:
        assert [(each.name, each.meta) for each in (await client.list_tools()).tools] == [("give", None)]
    assert "differ" not in capsys.readouterr().err


FIRST, SECOND = {"tools": [tool("a")], "nextCursor": ""}, {"tools": [tool("b")]}


@pytest.mark.parametrize(
    ("after", "names"),
    [
        ({"result": SECOND}, ["a", "b"]),
        ({"result": SECOND | {"nextCursor": ""}}, ["a", "b"]),
        ({"result": FIRST}, ["a"]),
        ({"error": {"code": -32602, "message": "Invalid cursor"}}, ["a"]),
    ],
    ids=["more", "more, then the end", "starts again", "refused"],
)
async def test_an_empty_cursor_is_followed_even_if_the_server_meant_the_end(tmp_path, after, names):
    def pages(message, _):
        answer = after if message.get("params", {}).get("cursor") == "" else {"result": FIRST}
        return message["method"] == "tools/list" and Reply(200, {"jsonrpc": "2.0", "id": message["id"], **answer})

    with RawHttp(pages) as http:
        async with proxy(tmp_path, {"s": {"url": http.url}}) as gateway, gateway.client() as client:
            assert [each.name for each in (await client.list_tools()).tools] == names


def with_a_task(log, **options):
    answers = listing(tool("research", execution={"taskSupport": "required"}))
    answers |= {"tools/call": {"task": {"taskId": "t1", "status": "working"}}, "tasks/result": text("Found it.")}
    return stdio(revision="2025-11-25", answers=answers, log=log, **options)


async def test_a_tool_that_only_runs_as_a_task_is_called_like_any_other(tmp_path):
    async with proxy(tmp_path, {"s": with_a_task(tmp_path / "log")}) as gateway, gateway.client() as client:
        assert await said(client, "research", {"topic": "tea"}) == "Found it."
    assert logged(tmp_path / "log") == [{"name": "research", "arguments": {"topic": "tea"}, "task": {}}]
    assert logged(tmp_path / "log", "tasks/result") == [{"taskId": "t1"}]


async def test_cancelling_the_call_cancels_its_task(tmp_path):
    server = with_a_task(tmp_path / "log", hang_on="tasks/result")
    async with proxy(tmp_path, {"s": server}) as gateway, gateway.client() as client:
        call = asyncio.create_task(client.call_tool("research"))
        await until(lambda: logged(tmp_path / "log", "tasks/result"))
        call.cancel()
        await until(lambda: logged(tmp_path / "log", "tasks/cancel") == [{"taskId": "t1"}])


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_server_hears_what_became_of_its_form(tmp_path, mode):
    actions = ["cancel", "decline", "cancel"]
    answers = (mcp.ElicitResult(action=action) for action in actions)

    async def answer(*_):
        return next(answers)

    async def heard(client):
        return json.loads(await said(client, "ask", {"method": "elicitation/create", "params": QUESTION}))

    async with (
        proxy(tmp_path, {"s": stdio()}) as gateway,
        gateway.client(mode, elicitation_callback=answer) as able,
        gateway.client(mode) as unable,
    ):
        assert [(await heard(able))["action"] for _ in actions] == actions
        assert await heard(unable) == {"code": -32601, "message": "The client does not support elicitation."}


async def test_a_form_keeps_its_name_between_a_server_and_a_client_of_2026(tmp_path):
    form = {"method": "elicitation/create", "params": QUESTION | {"mode": "form"}}
    asking = {"tools/call": {"resultType": "input_required", "inputRequests": {"user_name": form}}}
    async with (
        proxy(tmp_path, {"s": stdio(revision=MODERN, answers=asking)}) as gateway,
        gateway.client("auto", elicitation_callback=lambda *_: None) as client,
    ):
        call = partial(client.session.call_tool, "echo", allow_input_required=True)
        first = await call()
        answers = {"user_name": mcp.ElicitResult(action="decline")}
        again = await call(input_responses=answers, request_state=first.request_state)
    assert list(first.input_requests) == ["user_name"] != list(again.input_requests)


async def test_a_server_of_2026_is_told_whether_the_calling_client_takes_forms(tmp_path):
    async def answer(*_):
        return mcp.ElicitResult(action="decline")

    async with (
        proxy(tmp_path, {"s": stdio(revision=MODERN, log=tmp_path / "log")}) as gateway,
        gateway.client(elicitation_callback=answer) as able,
        gateway.client() as unable,
    ):
        for client in (unable, able):
            await client.call_tool("count")
    announced = [call["_meta"][mcp.CLIENT_CAPABILITIES_META_KEY] for call in logged(tmp_path / "log")]
    assert ["elicitation" in each for each in announced] == [False, True]
