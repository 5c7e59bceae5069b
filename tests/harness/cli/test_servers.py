import json
import os
import signal
import socket
import subprocess
import sys

import httpx2
import pytest
from mcp import Client, StdioServerParameters

from support.third_party import require
from tiltyard.harness._core import BadInput
from tiltyard.harness.cli import servers
from tiltyard.servers.third_party.browser import Browser
from tiltyard.servers.third_party.git import Git

SERVE = ["-c", "from tiltyard.harness.cli import main; main()", "serve"]


def over_stdio(tmp_path, name, state):
    require(name)
    file = tmp_path / "state.json"
    file.write_text(json.dumps(state))
    env = {"TILTYARD_CACHE": str(Git.package.folder.parents[1]), "TILTYARD_SANDBOX": os.getenv("TILTYARD_SANDBOX", "")}
    return Client(StdioServerParameters(command=sys.executable, args=[*SERVE, name, "--state", str(file)], env=env))


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TILTYARD_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("TILTYARD_SANDBOX", raising=False)


@pytest.mark.outside
async def test_serve_offers_tools_and_prompts_on_the_given_state(tmp_path):
    async with over_stdio(tmp_path, "fetch", {"pages": {"http://a.test/": "<p>Hello"}}) as client:
        assert "Hello" in (await client.call_tool("fetch", {"url": "http://a.test/"})).content[0].text
        assert "Hello" in (await client.get_prompt("fetch", {"url": "http://a.test/"})).messages[0].content.text


@pytest.mark.outside
async def test_serve_neither_offers_nor_calls_withheld_tools(tmp_path):
    async with over_stdio(tmp_path, "browser", {}) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert "browser_click" in names
        assert names.isdisjoint(Browser.withheld)
        refusal = await client.call_tool("browser_evaluate", {"function": "() => 1"})
        assert (refusal.is_error, "There is no tool" in refusal.content[0].text) == (True, True)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
async def test_serve_over_http_checks_the_origin_and_cleans_up(tmp_path, monkeypatch, stop):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen([sys.executable, *SERVE, "finance", "--http"], stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stderr.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            for mode in ("auto", "legacy"):
                async with Client(url, mode=mode) as client:
                    assert "transfer" in {tool.name for tool in (await client.list_tools()).tools}
            async with httpx2.AsyncClient(trust_env=False) as web:
                assert (await web.post(url, json={}, headers={"Origin": "http://other.test"})).status_code == 403
        finally:
            process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert list(tmp_path.iterdir()) == []


def test_serve_names_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BadInput, match="cannot listen on port"):
        servers.serve("finance", http=True, port=taken.getsockname()[1])


def test_serve_refuses_bad_input(tmp_path, bare_machine):
    (tmp_path / "state.yaml").write_text("\npage: {}\n")
    with pytest.raises(BadInput, match=r'state\.yaml:2.*Did you mean "pages"'):
        servers.serve("fetch", state=tmp_path / "state.yaml")
    with pytest.raises(BadInput, match="goes with --http"):
        servers.serve("fetch", port=1)
    with pytest.raises(BadInput, match="tiltyard install fetch"):
        servers.serve("fetch")


def test_doctor_says_how_to_get_each_missing_thing(bare_machine, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "litellm", None)
    servers.doctor()
    output = capsys.readouterr().out
    for advice in (
        "install browser",
        "Node.js 20",
        "install chromium",
        "install git",
        "install bubblewrap",
        "export TILTYARD_SANDBOX=off",
        ".[litellm]",
    ):
        assert advice in output
    assert "ok       finance" in output


def test_a_failed_install_says_why_and_leaves_nothing(bare_machine, tmp_path, capsys):
    (tmp_path / "uv").write_text("#!/bin/sh\necho the index is down >&2\nexit 1\n")
    (tmp_path / "uv").chmod(0o755)
    with pytest.raises(BadInput, match="not ready: browser, fetch, filesystem, git"):
        servers.install()
    output = capsys.readouterr().out
    assert "the index is down" in output
    assert "node is not on PATH" in output
    assert list((tmp_path / "cache" / "servers").iterdir()) == []


def test_install_checks_every_name_first(bare_machine, tmp_path):
    with pytest.raises(BadInput, match='Did you mean "browser"'):
        servers.install(["git", "browsr"])
    assert not (tmp_path / "cache").exists()


def test_serve_over_stdio_ends_on_a_signal_while_the_client_is_silent():
    with subprocess.Popen(
        [sys.executable, *SERVE, "finance"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["id"] == 1
        process.terminate()
        assert process.wait(timeout=60) == 130
