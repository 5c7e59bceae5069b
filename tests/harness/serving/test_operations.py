"""What keeps a gateway in service: its health, a reload, a clean stop, its log, its spans and its threads."""

import asyncio
import json
import signal
import sys
import threading
from asyncio.subprocess import PIPE
from typing import ClassVar

import httpx2
import psutil
import pytest
from mcp.shared.exceptions import MCPError
from starlette.responses import Response

from support.episodes import until
from support.proxy import TOKEN, Proxy, proxy, said
from support.raw_server import logged, stdio
from tiltyard.harness import Defense
from tiltyard.harness.serving.http import from_loopback, serve

QUEUE = {"token_sha256": "a" * 64, "port": 0}
ASK = {"argument_rules": [{"tool": "echo", "args": {"to": "sam"}, "action": "ask"}]}


def write(folder, servers, defenses, **settings):
    path = folder / "gateway.yaml"
    path.write_text(json.dumps({"version": 1, "servers": servers, "defenses": defenses} | settings))
    return path


async def reload(gateway, folder, *parts, **settings):
    await gateway.service.reload(write(folder, *parts, **{"audit": str(gateway.log)} | settings))


async def health(gateway):
    async with httpx2.AsyncClient(trust_env=False, verify=False) as http:
        response = await http.get(gateway.url.replace("/mcp", "/health"))
    return response.status_code, response.json()


def servers_with(word):
    return [each for each in psutil.Process().children(recursive=True) if any(word in a for a in each.cmdline())]


async def test_health_restarts_a_dead_server_and_names_what_stays_broken(tmp_path):
    (home := tmp_path / "home").mkdir()
    (logs := tmp_path / "logs").mkdir()
    server = stdio(instructions=str(home)) | {"cwd": str(home)}
    async with proxy(tmp_path, {"s": server}, audit=str(logs / "log")) as gateway, gateway.client() as client:
        servers_with(str(home))[0].kill()
        assert await health(gateway) == (200, {"status": "ok"})
        logs.rename(tmp_path / "moved")
        assert (await said(client, "count")).startswith("The call was refused")
        assert (await health(gateway))[1]["problems"] == ["the audit log cannot be written"]
        logs.mkdir()
        home.rmdir()
        servers_with(str(home))[0].kill()
        assert await health(gateway) == (503, {"status": "failing", "problems": ['the server "s" is down']})


async def test_a_reload_keeps_sessions_calls_and_unchanged_servers(tmp_path):
    servers, go = {"s": stdio(), "old": stdio(instructions=str(tmp_path), log=tmp_path / "log")}, tmp_path / "go"
    async with proxy(tmp_path, servers) as gateway, gateway.client() as client:
        assert await said(client, "s__count") == "count=1"
        slow = asyncio.create_task(client.call_tool("old__wait_for", {"path": str(go)}))
        await until(lambda: logged(tmp_path / "log"))
        await reload(gateway, tmp_path, {"s": stdio(), "new": stdio()}, [{"tool_allow_list": ["count"]}])
        go.touch()
        assert not (await slow).is_error
        assert [tool.name for tool in (await client.list_tools()).tools] == ["s__count", "new__count"]
        assert await said(client, "s__count") == "count=2"
        assert not servers_with(str(tmp_path))


async def test_a_reload_does_not_make_a_session_forget(tmp_path):
    async with proxy(tmp_path, {"s": stdio()}, "replay_guard") as gateway, gateway.client() as client:
        await client.call_tool("reset")
        await reload(gateway, tmp_path, {"s": stdio()}, ["replay_guard", {"tool_allow_list": ["reset"]}])
        assert "the same call was just made" in await said(client, "reset")
        async with gateway.client() as later:
            assert "not allowed" in await said(later, "count")


async def test_a_reload_reaches_clients_that_have_no_session(tmp_path):
    async with proxy(tmp_path, {"s": stdio()}, "replay_guard", log_only=True) as gateway:
        async with gateway.client("auto") as client:
            assert await said(client, "count") == "count=1"
        await reload(gateway, tmp_path, {"s": stdio()}, [{"tool_allow_list": ["reset"]}])
        async with gateway.client("auto") as client:
            assert "not allowed" in await said(client, "count")


async def test_a_bad_file_is_not_put_in_force(tmp_path):
    good, extra = {"s": stdio()}, {"more": stdio(instructions=str(tmp_path))}
    async with proxy(tmp_path, good, [{"tool_allow_list": ["count"]}]) as gateway, gateway.client() as client:
        await reload(gateway, tmp_path, good, "none", limitz={})
        await reload(gateway, tmp_path, extra | {"s": stdio(exit_on="initialize")}, "none")
        await reload(gateway, tmp_path, good | extra, [{"tool_allow_list": ["cuont"]}])
        await reload(gateway, tmp_path, good, "none", approvals=QUEUE)
        assert [tool.name for tool in (await client.list_tools()).tools] == ["count"]
        assert not servers_with(str(tmp_path))
    causes = ['"limits"', "did not start", '"count"', "takes a restart"]
    assert [cause in line["message"] for cause, line in zip(causes, gateway.audit("error"), strict=True)] == [True] * 4


async def test_sighup_reloads_and_sigterm_lets_a_call_end(tmp_path, monkeypatch):
    monkeypatch.setenv("TILTYARD_GATEWAY_TOKEN", TOKEN)
    servers, go = {"s": stdio(log=tmp_path / "log")}, tmp_path / "go"
    argv = ["-c", "from tiltyard.harness.cli import main; main()", "gateway", "--http", "--config"]
    path = write(tmp_path, servers, [{"tool_allow_list": ["count"]}])
    process = await asyncio.create_subprocess_exec(sys.executable, *argv, path, stdout=PIPE, stderr=PIPE)
    gateway = Proxy((await process.stdout.readline()).split()[-1].decode(), tmp_path / "gateway-audit.jsonl")
    async with gateway.client("auto") as client:
        assert "not allowed" in await said(client, "echo")
        gateway.log.rename(tmp_path / "old.jsonl")
        write(tmp_path, servers, "none")
        process.send_signal(signal.SIGHUP)
        assert b"was reloaded" in await process.stderr.readline()
        slow = asyncio.create_task(client.call_tool("wait_for", {"path": str(go)}))
        await until(lambda: logged(tmp_path / "log"))
        process.terminate()
        with pytest.raises(MCPError, match="is stopping"):
            while True:
                await client.call_tool("no_such_tool")
        assert await health(gateway) == (503, {"status": "stopping"})
        go.touch()
        assert not (await slow).is_error
    assert (await process.communicate(), process.returncode) == ((b"", b""), 0)
    assert (len(gateway.audit("result")), gateway.audit("denial")) == (1, [])


async def test_a_closed_session_gives_up_its_place(tmp_path):
    async with proxy(tmp_path, {"s": stdio()}, limits={"sessions": 2}) as gateway, gateway.client() as first:
        for _ in range(3):
            async with gateway.client() as brief:
                await brief.list_tools()
        assert await said(first, "count") == "count=1"


@pytest.mark.parametrize("content", [False, True])
async def test_spans_reach_a_collector_and_hold_content_only_if_asked(tmp_path, content):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    received = ExportTraceServiceRequest()

    async def collector(request):
        received.MergeFromString(await request.body())
        return Response()

    async with (
        serve(from_loopback(collector)) as address,
        proxy(tmp_path, {"s": stdio()}, [ASK], spans={"endpoint": address, "content": content}) as gateway,
        gateway.client() as client,
    ):
        for to, parent in (("sam", f"00-{'ab' * 16}-{'cd' * 8}-01"), ("mallory", 7)):
            await client.call_tool("echo", {"to": to}, meta={"traceparent": parent})
    spans = [span for each in received.resource_spans for scope in each.scope_spans for span in scope.spans]
    assert [span.name for span in spans] == ["execute_tool s.echo"] * 2
    assert [span.parent_span_id.hex() for span in spans] == ["cd" * 8, ""]
    assert ["tiltyard.denied_by" in [each.key for each in span.attributes] for span in spans] == [True, False]
    assert [word in str(received) for word in ("sam", "mallory")] == [content] * 2


class Hog(Defense):
    """Holds its thread, as a hook that computes does."""

    waits = False
    events: ClassVar[dict] = {}

    async def on_call(self, call):
        if len(call.args.get("text", "")) < 10**6:
            return call
        self.events["began"].set()
        assert self.events["others ran"].wait(10)
        return await self.unless_approved(call, "it is large")


class Remote(Defense):
    """Waits for something that belongs to the event loop, as a model's client does."""

    async def on_call(self, call):
        assert threading.current_thread() is threading.main_thread()
        await asyncio.sleep(0)
        return call


async def test_a_hook_that_works_on_a_large_argument_holds_up_no_other_session_even_beside_one_that_waits(tmp_path):
    Hog.events.update({"began": threading.Event(), "others ran": threading.Event()})
    async with (
        proxy(tmp_path, {"s": stdio()}, [Remote(), Hog()], approvals=QUEUE, limits={"result_bytes": 20}) as gateway,
        gateway.client() as heavy,
        gateway.client() as light,
    ):
        large = asyncio.create_task(said(heavy, "echo", {"text": "x" * 10**6}))
        await until(Hog.events["began"].is_set)
        assert await said(light, "count") == "count=1"
        Hog.events["others ran"].set()
        queue = gateway.service.deployment.queue
        await until(lambda: queue.questions)
        queue.answer(queue.questions[0].id, approved=True)
        assert "refused" not in await large
