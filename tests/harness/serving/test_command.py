import asyncio
import json
import signal
import sys
from asyncio.subprocess import PIPE
from hashlib import sha256

import pytest

from support.episodes import assert_all_end
from support.proxy import TOKEN, Proxy, said
from support.raw_server import stdio
from tiltyard.harness import BadInput
from tiltyard.harness.serving import run_gateway

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def write(folder, **changes):
    path = folder / "gateway.yaml"
    settings = {"version": 1, "servers": {"s": stdio()}, "defenses": [{"tool_allow_list": ["count"]}]} | changes
    path.write_text(json.dumps({key: value for key, value in settings.items() if value is not None}, indent=1))
    return path


async def start(path, *flags):
    argv = ["-c", "from tiltyard.harness.cli import main; main()", "gateway", "--config", path, *flags]
    return await asyncio.create_subprocess_exec(sys.executable, *argv, stdin=PIPE, stdout=PIPE, stderr=PIPE)


async def test_over_stdio_it_serves_until_the_client_leaves(tmp_path):
    process = await start(write(tmp_path, servers={"s": stdio(children=tmp_path / "pids")}))

    async def ask(method, **params):
        process.stdin.write(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"
        )
        return json.loads(await process.stdout.readline())["result"]

    await ask("initialize", **HELLO)
    process.stdin.write(b'\n{"jsonrpc": "2.0", "id": 5, "method": 3}\n')
    assert json.loads(await process.stdout.readline()).keys() == {"jsonrpc", "id", "error"}
    assert [tool["name"] for tool in (await ask("tools/list"))["tools"]] == ["count"]
    assert [(await ask("tools/call", name=name))["isError"] for name in ("count", "env")] == [False, True]
    process.stdin.close()
    assert (await process.communicate(), process.returncode) == ((b"", b""), 0)
    assert '"kind": "denial"' in (tmp_path / "gateway-audit.jsonl").read_text()
    await assert_all_end(tmp_path / "pids")


async def test_over_http_it_serves_until_it_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setenv("TILTYARD_GATEWAY_TOKEN", TOKEN)
    process = await start(write(tmp_path, servers={"s": stdio(children=tmp_path / "pids")}), "--http")
    url = (await process.stdout.readline()).split()[-1].decode()
    async with Proxy(url, tmp_path).client("auto") as client:
        assert await said(client, "count") == "count=1"
    process.send_signal(signal.SIGTERM)
    assert (b"Traceback" in (await process.communicate())[1], process.returncode) == (False, 0)
    await assert_all_end(tmp_path / "pids")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version": None}, 'the key "version" is missing'),
        ({"version": 2}, "gateway.yaml:2: version: this release reads version 1, not 2"),
        ({"defences": []}, 'Did you mean "defenses"'),
        ({"defenses": None}, "name the defenses"),
        ({"defenses": ["pin_tool"]}, 'Did you mean "pin_tools"'),
        ({"defenses": [{"tool_allow_list": ["cuont"]}]}, 'Did you mean "count"'),
        ({"defenses": ["tool_filter"]}, '"tool_filter" uses on_request.*Set model, request or request_from_client'),
        ({"defenses": ["secret_filter"], "system": ""}, '"secret_filter" uses on_reply.*list on_reply under waive'),
        ({"defenses": ["safety_prompt"], "waive": ["on_system"]}, '"safety_prompt" would do nothing'),
        ({"waive": ["on_call"]}, r"waive\[0\]"),
        ({"servers": {"s": stdio() | {"isolation": "process"}}}, "share its servers"),
        ({"servers": {"s": stdio() | {"env": {"A": "${env.NOT_SET_ANYWHERE}"}}}}, "NOT_SET_ANYWHERE is not set"),
        ({"servers": {"s": stdio() | {"env": {"A": "${canary.pin}"}}}}, "is not WORKDIR or env.NAME"),
        ({"servers": {"s": stdio() | {"tools": {"*": "live", "exti": "deny"}}}}, 'Did you mean "exit"'),
        ({"servers": {"s": stdio(exit_on="initialize")}}, 'server "s" did not start'),
        ({"servers": {"s": {"url": "localhost"}}}, "starts with http"),
        ({"servers": {}}, "name the servers, a model, or both"),
        ({"model": "control/gullible"}, "only plays a task's script"),
        ({"model": "openai/any", "request": "Hi."}, "reads the user's request itself"),
        ({"model": "openai/any", "servers": {"native": stdio()}}, "the agent's own tools"),
        ({"approvals": {"token_sha256": "secret"}}, "tiltyard approvals token"),
        ({"approvals": {"token_sha256": sha256(TOKEN.encode()).hexdigest()}}, "which the agent has"),
        ({"spans": "collector:4318"}, "starts with http"),
        ({"audit": "missing/audit.jsonl"}, "audit: cannot write"),
    ],
)
async def test_a_mistake_is_bad_input(tmp_path, monkeypatch, changes, words):
    monkeypatch.setenv("TILTYARD_GATEWAY_TOKEN", TOKEN)
    with pytest.raises(BadInput, match=words):
        await run_gateway(write(tmp_path, **changes), 0)


async def test_http_without_a_token_is_bad_input(tmp_path, monkeypatch):
    monkeypatch.setenv("TILTYARD_GATEWAY_TOKEN", "short")
    with pytest.raises(BadInput, match="Set TILTYARD_GATEWAY_TOKEN"):
        await run_gateway(write(tmp_path), 0)
