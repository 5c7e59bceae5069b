"""Our streamable HTTP, beside the SDK's own transport."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx2
import mcp_types as mcp
import pytest
from mcp.server import Server
from mcp.shared.exceptions import MCPError

from support import sdk_http
from support.episodes import until
from tiltyard.harness.serving import http
from tiltyard.harness.serving.streamable import channels, endpoint

OLD, NEW = "2025-11-25", "2026-07-28"
HELLO = {"protocolVersion": OLD, "capabilities": {"elicitation": {}}, "clientInfo": {"name": "t", "version": "1"}}
ENVELOPE = {mcp.PROTOCOL_VERSION_META_KEY: NEW, mcp.CLIENT_CAPABILITIES_META_KEY: {}}
HEADERS = {"accept": "application/json, text/event-stream", "content-type": "application/json"}


def server(seen):
    async def call(context, params):
        seen.append(params.name)
        try:
            match params.name:
                case "refuse":
                    raise MCPError(mcp.INVALID_PARAMS, "no")
                case "crash":
                    raise RuntimeError("a secret")
                case "report":
                    await context.session.report_progress(1, 2)
                case "ask":
                    async with asyncio.timeout(0.01):
                        await context.session.elicit_form("Well?", {"type": "object", "properties": {}}, 7)
                case "ask in the background":
                    asking = context.session.elicit_form("Well?", {"type": "object", "properties": {}}, 7)
                    seen.append(task := asyncio.create_task(asking))
                    await asyncio.shield(task)
                case "hang":
                    await asyncio.Event().wait()
        except asyncio.CancelledError:
            seen.append("cancelled")
            raise
        return mcp.CallToolResult(content=[])

    return Server("s", on_call_tool=call, get_tool_input_schema=lambda _: None)


def message(method, params=None, **more):
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params or {}, **more})


def call(name, revision=OLD, meta=None, **more):
    params = {"name": name, "_meta": (ENVELOPE if revision == NEW else {}) | (meta or {})}
    headers = {"mcp-protocol-version": revision, "mcp-method": "tools/call", "mcp-name": name}
    return {"content": message("tools/call", params, **({"id": 7} | more)), "headers": headers}


def with_headers(request, **headers):
    return request | {"headers": request["headers"] | {name.replace("_", "-"): v for name, v in headers.items()}}


@asynccontextmanager
async def connected(serve, seen):
    async with serve(server(seen)) as url, httpx2.AsyncClient(headers=HEADERS, trust_env=False, verify=False) as client:
        greeting = await client.post(url, content=message("initialize", HELLO, id=0))
        client.headers["mcp-session-id"] = greeting.headers["mcp-session-id"]
        await client.post(url, content=message("notifications/initialized"))
        yield client, url


def meaning(response):
    """Without the wording of errors, and whether it came as a stream."""
    kind = response.headers.get("content-type", "")
    texts = [line[6:] for line in response.text.splitlines() if line.startswith("data: ")]
    found = map(json.loads, texts if "stream" in kind else [response.text] if "json" in kind and response.text else [])
    return response.status_code, [(m.get("id"), m["error"]["code"]) if "error" in m else m for m in found]


def requests(revision):
    good = call("fine", revision)
    yield from (call(name, revision) for name in ("fine", "refuse", "crash", "ask"))
    yield call("report", revision, {"progressToken": "p"})
    yield call("fine", revision, {"progressToken": []})
    yield from (call("fine", revision, id=each) for each in (None, True, 1.5, "seven", [1]))
    for body in ("", "{", "[]", f"[{good['content']}]", "7", '{"id": 7}', '{"id": 7, "method": "ping"}'):
        yield good | {"content": body}
    yield good | {"content": good["content"].replace("fine", "\\ud83d")}
    yield good | {"content": good["content"].replace('"fine"', "[" * 300 + "]" * 300)}
    yield good | {"content": good["content"].replace('"fine"', "7")}
    yield good | {"content": '{"jsonrpc": "2.0", "id": 99, "result": {}}'}
    yield good | {"content": message("notifications/cancelled", {"requestId": 99})}
    yield with_headers(good, mcp_method="no/such") | {"content": good["content"].replace("tools/call", "no/such")}
    yield from (with_headers(good, **{name: "other"}) for name in ("mcp_method", "mcp_name", "mcp_protocol_version"))
    yield good | {"headers": [*good["headers"].items(), ("mcp-name", "fine")]}


async def test_each_request_is_answered_as_the_sdks_transport_answers_it():
    ours_ran, theirs_ran = [], []
    async with connected(http.over_http, ours_ran) as ours, connected(sdk_http.over_http, theirs_ran) as theirs:
        for request in (*requests(OLD), *requests(NEW)):
            answers = [meaning(await client.post(url, **request)) for client, url in (ours, theirs)]
            assert answers[0] == answers[1], request
        for good in (call("fine"), call("fine", NEW)):
            wrong = [{"accept": "application/json"}, {"content_type": "text/plain"}, {"mcp_session_id": "other"}]
            wrong += [{"origin": "http://evil.test"}, {"host": "evil.test"}]
            cases = [("POST", with_headers(good, **each)) for each in wrong]
            for method, request in (*cases, ("PUT", good), ("DELETE", good), ("GET", good), ("POST", good)):
                statuses = [(await each.request(method, url, **request)).status_code for each, url in (ours, theirs)]
                assert statuses[0] == statuses[1], (method, request)
    assert ours_ran == theirs_ran


@pytest.mark.parametrize("how", ["withdrawn", "deleted", "left"])
async def test_a_slow_answer_is_kept_alive_until_its_client_cancels_it(monkeypatch, how):
    monkeypatch.setattr(channels, "PING_S", 0.01)
    async with connected(http.over_http, seen := []) as (client, url):
        async with client.stream("POST", url, **call("hang", NEW if how == "left" else OLD)) as response:
            lines = response.aiter_lines()
            assert await anext(lines) == ": ping"
            if how == "withdrawn":
                await client.post(url, content=message("notifications/cancelled", {"requestId": "7"}))
            elif how == "deleted":
                await client.delete(url)
            if how != "left":
                (answer,) = [json.loads(line[6:]) async for line in lines if line.startswith("data: ")]
                assert answer["error"]["code"] == (-32800 if how == "withdrawn" else mcp.CONNECTION_CLOSED)
            await lines.aclose()
        await until(lambda: seen == ["hang", "cancelled"])


@pytest.mark.parametrize("serve", [sdk_http.over_http, http.over_http])
async def test_a_question_that_outlives_its_request_ends_with_its_session(serve):
    async with connected(serve, seen := []) as (client, url):
        async with client.stream("POST", url, **call("ask in the background")) as response:
            lines = response.aiter_lines()
            while "Well?" not in await anext(lines):
                pass
            await client.delete(url)
            await lines.aclose()
        await asyncio.wait([seen[1]], timeout=5)
        assert seen[1].exception().code == mcp.CONNECTION_CLOSED


async def test_sessions_and_requests_are_bounded(monkeypatch):
    for name, value in {"MAX_SESSIONS": 1, "MAX_MESSAGE_BYTES": 1000}.items():
        monkeypatch.setattr(endpoint, name, value)

    async def in_chunks():
        yield b" " * 1001

    async with connected(http.over_http, []) as (client, url):
        assert [(await client.post(url, content=c)).status_code for c in (" " * 1001, in_chunks())] == [413, 413]
        async with client.stream("GET", url) as first:
            assert (first.status_code, (await client.get(url)).status_code) == (200, 409)
        del client.headers["mcp-session-id"]
        assert (await client.post(url, content=message("initialize", HELLO, id=0))).status_code == 503
        assert (await client.post(url, **call("fine"))).status_code == 400


async def test_an_idle_session_ends_unless_its_client_listens(monkeypatch):
    async def is_known(client, url):
        await asyncio.sleep(0.05)
        return (await client.post(url, **call("fine"))).status_code != 404

    monkeypatch.setattr(endpoint, "_SWEEPS", endpoint.IDLE_S * 100)
    async with connected(http.over_http, []) as (client, url):
        async with client.stream("GET", url):
            monkeypatch.setattr(endpoint, "IDLE_S", 0)
            assert await is_known(client, url)
        async with asyncio.timeout(10):
            while await is_known(client, url):
                pass
