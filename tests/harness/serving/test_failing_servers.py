"""A call that never ran is sent once more or is said to be refused, and one server's trouble stays its own."""

import asyncio
import json
import time
from contextlib import AsyncExitStack, suppress
from itertools import count

import psutil
import pytest

from support import sdk_server
from support.episodes import play, task, until
from support.model_server import Reply
from support.proxy import proxy, said
from support.raw_http import RawHttp
from support.raw_server import TOOLS, logged, stdio
from support.remote_server import Desk
from support.sdk_http import over_http
from tiltyard.harness import ToolCall
from tiltyard.harness._core import ServerError

REFUSED = 'The call was refused, and did not run: the server "s" '


def error(message, code=-32000):
    return {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}


class WithSessions(RawHttp):
    """Gives `expired` to a call in a session that is not among `live`."""

    def __init__(self, expired):
        super().__init__(self._check)
        self.expired, self.live, self.forgetful, self._ids = expired, set(), False, map(str, count())

    def _check(self, message, headers):
        if message.get("method") == "initialize":
            self.live.add(session := next(self._ids))
            return Reply(200, self.raw.handle(message), {"Mcp-Session-Id": session})
        session = {name.lower(): value for name, value in headers.items()}["mcp-session-id"]
        is_over = session not in self.live or (self.forgetful and message.get("method") == "tools/call")
        return is_over and self.expired


@pytest.mark.parametrize(
    "expired", [Reply(404, error("No such session")), Reply(404, "gone"), Reply(400, error("No valid session ID"))]
)
async def test_a_call_in_an_expired_session_is_sent_once_more_and_only_once(tmp_path, expired):
    with WithSessions(expired) as http:
        async with proxy(tmp_path, {"s": {"url": http.url}}) as gateway, gateway.client() as client:
            assert await said(client, "count") == "count=1"
            http.live.clear()
            assert await said(client, "count") == "count=2"
            http.live.clear()
            assert len((await client.list_tools()).tools) == len(TOOLS)
            http.forgetful = True
            assert await said(client, "echo") == f"{REFUSED}has ended its session."
    assert http.calls == ["count"] * 3 + ["echo"] * 2
    assert len(gateway.audit("dispatch")) == 3


async def test_in_a_test_an_expired_session_is_inconclusive_since_its_state_is_gone(tmp_path):
    with WithSessions(Reply(400, error("No valid session ID"))) as http:
        http.forgetful = True
        (record,) = await play(tmp_path, {"url": http.url}, task("t", "s.count"))
    assert record.error.startswith('server "s" did not answer a call to count')


async def test_a_server_that_died_while_idle_is_restarted_for_the_next_call(tmp_path):
    async with proxy(tmp_path, {"s": stdio(log=tmp_path / "log")}) as gateway, gateway.client() as client:
        await client.call_tool("echo")
        (server,) = [each for each in psutil.Process().children() if str(tmp_path) in " ".join(each.cmdline())]
        server.kill()
        await until(lambda: not server.is_running())
        assert await said(client, "count") == "count=1"
    assert [call["name"] for call in logged(tmp_path / "log")] == ["echo", "count"]
    assert len(gateway.audit("error")) == 1


async def test_of_many_calls_that_come_just_as_a_server_has_died_only_the_first_is_in_doubt(tmp_path):
    async with proxy(tmp_path, {"s": stdio(log=tmp_path / "log")}) as gateway:
        (server,) = [each for each in psutil.Process().children() if str(tmp_path) in " ".join(each.cmdline())]
        upstream = gateway.service.deployment.servers.upstream
        calls = [upstream.answer(ToolCall(id=str(number), tool="s.echo")) for number in range(5)]
        calling = asyncio.gather(*calls, return_exceptions=True)
        # Without a pause, so that the calls begin before the event loop can see the exit.
        server.kill()
        with suppress(psutil.NoSuchProcess):
            while server.num_threads() > 1 or server.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.001)
        first, *others = await calling
    assert isinstance(first, ServerError) and [result.text for result, _ in others] == ["{}"] * 4


async def test_a_client_that_lists_the_tools_as_a_server_dies_gets_those_of_its_successor(tmp_path):
    async with proxy(tmp_path, {"s": stdio(log=tmp_path / "log")}) as gateway, gateway.client() as client:
        (server,) = [each for each in psutil.Process().children() if str(tmp_path) in " ".join(each.cmdline())]
        server.suspend()
        listing = asyncio.create_task(client.list_tools())
        await until(lambda: gateway.service.deployment.servers.upstream.links["s"].connection.questions.is_busy)
        server.kill()
        assert len((await listing).tools) == len(TOOLS)
    assert len(gateway.audit("error")) == 1


async def test_a_call_to_a_server_that_has_gone_away_is_said_not_to_have_run(tmp_path):
    async with AsyncExitStack() as stack:
        url = await stack.enter_async_context(over_http(sdk_server.build()._lowlevel_server))
        async with proxy(tmp_path, {"s": {"url": url}}) as gateway, gateway.client() as client:
            await client.list_tools()
            await stack.aclose()
            await asyncio.sleep(0.05)
            assert await said(client, "work") == f"{REFUSED}is down."


SCOPE = {"WWW-Authenticate": 'Bearer error="insufficient_scope", scope="files:write"'}


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(403, "no", SCOPE), f'{REFUSED}needs the scope "files:write"'),
        (
            Reply(429, error("obey"), {"Retry-After": "7"}),
            f"{REFUSED}gets too many requests (HTTP 429), and asks for a",
        ),
        (Reply(413, "obey"), f"{REFUSED}turned it away (HTTP 413)"),
        (Reply(502, "obey"), "The call may have run"),
    ],
)
async def test_a_status_that_shows_that_a_call_never_ran_is_told_to_the_agent(tmp_path, reply, words):
    with RawHttp(lambda message, _: message.get("params", {}).get("name") == "echo" and reply) as http:
        async with proxy(tmp_path, {"s": {"url": http.url}}) as gateway, gateway.client() as client:
            answer = await said(client, "echo")
            assert await said(client, "count") == "count=1"
    assert answer.startswith(words) and "obey" not in answer
    assert http.calls == ["echo", "count"]
    handshakes = [each for each in http.requests if each.get("method") == "initialize"]
    assert len(handshakes) == (2 if reply.status == 502 else 1)


async def test_on_the_old_transport_a_refusal_costs_only_that_call(tmp_path):
    statuses = [429]
    with Desk(sse=True, refuse=lambda body: b"tools/call" in body and statuses and statuses.pop()) as desk:
        async with proxy(tmp_path, {"s": {"url": desk.url}}) as gateway, gateway.client() as client:
            assert await said(client, "tickets") == f"{REFUSED}gets too many requests (HTTP 429)."
            assert await said(client, "tickets") == "T-208"
    assert desk.calls == 1


@pytest.mark.parametrize("trouble", ["slow", "error"])
async def test_a_list_that_is_slow_or_fails_is_asked_for_once_and_hides_no_other_servers(tmp_path, trouble):
    failed = []

    def intercept(message, _):
        if is_troubled and message["method"].endswith("/list"):
            failed.append(message["method"])
            time.sleep(0.8 if trouble == "slow" else 0)
            return Reply(200, error("no list"))
        return None

    is_troubled, prompts = False, {"offers": {"prompts": {}}, "answers": {"prompts/list": {"prompts": [{"name": "p"}]}}}
    with RawHttp(intercept, **prompts) as http:
        servers = {"frail": {"url": http.url}, "sound": stdio(names=["own"], **prompts)}
        async with (
            proxy(tmp_path, servers, limits={"call_s": 0.5}) as gateway,
            gateway.client() as client,
            gateway.client() as newcomer,
        ):
            is_troubled = True
            assert len((await client.list_tools()).tools) == len(TOOLS) + 1
            assert await said(newcomer, "own") == "own ran"
            assert [each.name for each in (await client.list_prompts()).prompts] == ["sound__p"]
            is_troubled = False
            assert len((await client.list_tools()).tools) == 2 * len(TOOLS) + 1
    assert failed == ["tools/list", "prompts/list"]
    assert ['server "frail"' in line["message"] for line in gateway.audit("error")] == [True, True]


async def test_endless_progress_does_not_put_the_deadline_off_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr("tiltyard.harness.gateway.questions.MOST_DEADLINES", 2)

    def events(token):
        for step in count():
            report = {"method": "notifications/progress", "params": {"progressToken": token, "progress": step}}
            yield f"data: {json.dumps({'jsonrpc': '2.0', **report})}\n\n".encode()
            time.sleep(0.02)

    def intercept(message, _):
        token = message["method"] == "tools/call" and message["params"]["_meta"]["progressToken"]
        return token and Reply(200, events(token), {"Content-Type": "text/event-stream"})

    async def ignore(*_):
        pass

    with RawHttp(intercept) as http:
        async with (
            proxy(tmp_path, {"s": {"url": http.url}}, limits={"call_s": 0.5}) as gateway,
            gateway.client() as client,
        ):
            assert (await said(client, "echo", progress_callback=ignore)).startswith("The call may have run")
    assert "though it reported progress" in gateway.audit("error")[0]["message"]
