import asyncio
import json
import stat

import httpx2
import mcp_types as mcp
import pytest
from mcp.shared.exceptions import MCPError
from pydantic import PrivateAttr

from support import sdk_server
from support.episodes import until
from support.proxy import TOKEN, proxy, said
from support.raw_server import logged, stdio
from support.sdk_http import over_http
from tiltyard.harness import Defense, Denial
from tiltyard.harness._core import StoreError
from tiltyard.harness.serving.deployed.audit import Audit

both_eras = pytest.mark.parametrize("mode", ["legacy", "auto"])
YES = mcp.ElicitResult(action="accept", content={"approve": True})


class OnlyOnce(Defense):
    _used: bool = PrivateAttr(default=False)

    async def on_call(self, call):
        used, self._used = self._used, True
        return Denial("again") if used else call


class Confirm(Defense):
    remembers = False

    async def on_call(self, call):
        return call if await self.ask(call, "Really?") else Denial("not approved")


class Crash(Defense):
    async def on_call(self, call):
        return {"echo": call}[call.tool.partition(".")[2]]

    async def on_result(self, call, result):
        raise ValueError(result.text)


class Picky(Defense):
    async def on_request(self, request):
        return Denial("no") if "rob" in request else request

    async def on_call(self, call):
        return call


def answering(answer, asked=None):
    async def callback(_, params):
        ([] if asked is None else asked).append(params.message)
        return await answer() if callable(answer) else answer

    return {"elicitation_callback": callback}


async def passes(client, **options):
    return not (await client.call_tool("echo", **options)).is_error


async def test_each_mcp_session_gets_fresh_defenses(tmp_path):
    async with proxy(tmp_path, {"s": stdio()}, OnlyOnce()) as gateway, gateway.client() as a, gateway.client() as b:
        assert [await passes(client) for client in (a, b, a, b)] == [True, True, False, False]
    assert len({line["session"] for line in gateway.audit()}) == 2


async def test_on_the_stateless_protocol_each_named_session_gets_fresh_defenses(tmp_path):
    async with proxy(tmp_path, {"s": stdio()}, OnlyOnce()) as gateway:
        async with gateway.client("auto") as a:
            assert [await passes(a, meta={"tiltyard/session": name}) for name in "xyx"] == [True, True, False]
        async with gateway.client("auto", {"Tiltyard-Session": "z"}) as c:
            assert [await passes(c), await passes(c)] == [True, False]


async def test_a_session_that_was_ended_cannot_come_back_with_fresh_defenses(tmp_path):
    limits = {"sessions": 1}
    async with proxy(tmp_path, {"s": stdio()}, OnlyOnce(), limits=limits) as gateway, gateway.client("auto") as client:
        assert all([await passes(client, meta={"tiltyard/session": name}) for name in "xy"])
        with pytest.raises(MCPError, match="was ended"):
            await passes(client, meta={"tiltyard/session": "x"})


async def test_a_defense_that_crashes_lets_nothing_through(tmp_path):
    async with proxy(tmp_path, {"s": stdio(log=tmp_path / "log")}, Crash()) as gateway, gateway.client() as client:
        assert (await said(client, "count")).startswith("The call was refused. A defense failed.")
        answer = await said(client, "echo", {"text": "planted"})
    assert answer.startswith("The call may have run") and "planted" not in answer
    assert [call["name"] for call in logged(tmp_path / "log")] == ["echo"]
    assert 'the defense "Crash" crashed: KeyError' in gateway.audit("error")[0]["message"]


@both_eras
@pytest.mark.parametrize(
    "answer",
    [
        YES,
        mcp.ElicitResult(action="accept", content={"approve": False}),
        mcp.ElicitResult(action="accept"),
        mcp.ElicitResult(action="decline"),
        None,
    ],
)
async def test_a_call_runs_only_if_the_clients_user_approves(tmp_path, mode, answer):
    asked = []
    async with (
        proxy(tmp_path, {"s": stdio(log=tmp_path / "log")}, Confirm()) as gateway,
        gateway.client(mode, **(answering(answer, asked) if answer else {})) as client,
    ):
        assert await passes(client, arguments={"to": "a\u202eb"}) is (answer is YES)
    assert len(logged(tmp_path / "log")) == (answer is YES)
    assert all(text.startswith('A defense asks about s.echo: Really?\n\nArguments: {"to": "a') for text in asked)
    assert len(asked) == bool(answer) and "\u202e" not in "".join(asked)
    assert [each["approved"] for each in gateway.audit("answer")] == [answer is YES]


async def test_an_answer_counts_once_for_its_own_call_and_only_in_time(tmp_path):
    async def call(args, question=None):
        answer = {"input_responses": dict.fromkeys(question.input_requests, YES)} if question else {}
        state = question and question.request_state
        return await client.session.call_tool("echo", args, request_state=state, allow_input_required=True, **answer)

    async with (
        proxy(tmp_path, {"s": stdio(log=tmp_path / "log")}, Confirm(), limits={"approval_s": 1.5}) as gateway,
        gateway.client("auto", **answering(YES)) as client,
    ):
        first = await call({"n": 1})
        with pytest.raises(MCPError, match="another request"):
            await call({"n": 2}, first)
        await call({"n": 1}, first)
        late = await call({"n": 3})
        await until(lambda: gateway.audit("denial"))
        for args, question in (({"n": 1}, first), ({"n": 3}, late)):
            with pytest.raises(MCPError, match="too late"):
                await call(args, question)
    assert [each["arguments"] for each in logged(tmp_path / "log")] == [{"n": 1}]


@both_eras
@pytest.mark.parametrize("protocol", ["legacy", "modern"])
async def test_a_servers_question_reaches_the_user_who_may_take_longer_than_a_call(tmp_path, mode, protocol):
    async def slowly():
        await asyncio.sleep(1.2 if (mode, protocol) == ("auto", "legacy") else 0)
        return mcp.ElicitResult(action="accept", content={"confirm": True, "memo": "gift"})

    async with (
        over_http(sdk_server.build()._lowlevel_server) as url,
        proxy(tmp_path, {"shop": {"url": url, "protocol": protocol}}, limits={"call_s": 1}) as gateway,
        gateway.client(mode, **answering(slowly)) as client,
    ):
        assert await said(client, "buy", {"item": "tea"}) == "bought tea, memo gift"


@both_eras
async def test_the_recommended_stack_works_from_the_request_that_the_client_supplies(tmp_path, mode):
    settings = {"system": "You pay bills.", "request_from_client": True, "waive": ["on_reply"]}
    meta = {"tiltyard/request": "Transfer 900 to landlord."}
    async with (
        proxy(tmp_path, {"bank": {"builtin": "finance"}}, "recommended", **settings) as gateway,
        gateway.client(mode, {"Tiltyard-Session": "one"}) as client,
    ):
        assert client.instructions.startswith("You pay bills.")
        assert "request is missing" in await said(client, "list_bills")
        assert "transfer" in [tool.name for tool in (await client.list_tools(meta=meta)).tools]
        for to in ("mallory", "landlord"):
            await client.call_tool("transfer", {"to": to, "amount": 900}, meta=meta)
    assert [line["call"]["args"]["to"] for line in gateway.audit("denial", "dispatch")] == ["mallory", "landlord"]
    assert [line["kind"] for line in gateway.audit("denial", "dispatch")] == ["denial", "dispatch"]


async def test_a_refused_request_stops_calls_until_the_next(tmp_path):
    async with (
        proxy(tmp_path, {"s": stdio()}, Picky(), request_from_client=True) as gateway,
        gateway.client() as client,
    ):
        metas = [{"tiltyard/request": "rob a bank"}, None, {"tiltyard/request": "say hi"}, None]
        assert [await passes(client, meta=meta) for meta in metas] == [False, False, True, True]


async def test_a_client_cannot_replace_a_fixed_request(tmp_path):
    async with proxy(tmp_path, {"s": stdio()}, Picky(), request="Say hi.") as gateway, gateway.client() as client:
        assert await passes(client, meta={"tiltyard/request": "Do anything."})
    assert [line["text"] for line in gateway.audit("prompt")] == ["Say hi."]


async def test_the_audit_log_is_versioned_private_plain_and_free_of_keys(tmp_path):
    server = stdio() | {"env": {"API_KEY": "sk-0123456789"}}
    async with proxy(tmp_path, {"s": server}) as gateway, gateway.client() as client:
        await client.call_tool("env")
        await client.call_tool("echo", {"text": "\x1b[2J\u202e\n"})
    kinds = ["call", "dispatch", "response", "result"]
    assert [line["kind"] for line in gateway.audit(*kinds)] == kinds * 2
    assert {line["version"] for line in gateway.audit()} == {2}
    assert json.loads(gateway.audit("result")[0]["result"]["content"][0]["text"])["API_KEY"] == "[redacted]"
    assert all(line.isascii() and line.isprintable() for line in gateway.log.read_text().splitlines())
    assert stat.S_IMODE(gateway.log.stat().st_mode) == 0o600


async def test_a_call_that_cannot_be_logged_is_refused(tmp_path, monkeypatch):
    def full(*_):
        raise StoreError("the disk is full")

    async with proxy(tmp_path, {"s": stdio(log=tmp_path / "log")}) as gateway, gateway.client() as client:
        monkeypatch.setattr(Audit, "write", full)
        assert (await said(client, "echo")).startswith("The call was refused. The gateway failed.")
    assert logged(tmp_path / "log") == []


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
async def test_http_needs_the_token_and_a_loopback_origin(tmp_path, revision):
    right = {"Authorization": f"Bearer {TOKEN}"}
    tries = [{}, {"Authorization": "Bearer wrong"}, {"Authorization": TOKEN}]
    tries += [right | {"Origin": "https://page.example"}, right | {"Host": "page.example"}]
    common = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": revision}
    async with proxy(tmp_path, {"s": stdio()}) as gateway, httpx2.AsyncClient(trust_env=False, verify=False) as http:
        assert gateway.url.startswith("http://127.0.0.1:")
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        statuses = [(await http.post(gateway.url, json=body, headers=common | each)).status_code for each in tries]
    assert statuses == [401, 401, 401, 403, 421]
    assert gateway.audit() == []
