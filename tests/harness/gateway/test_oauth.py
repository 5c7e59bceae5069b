"""OAuth, against the MCP SDK's own authorization server."""

import asyncio
import json
import re
import shlex
import socket
import stat
import sys
import time
import webbrowser
from contextlib import AsyncExitStack
from pathlib import Path
from queue import Queue
from threading import Thread

import httpx2
import pytest

from support.browser import chromium
from support.command import tiltyard
from support.episodes import everything_in, play, shown, task
from support.model_server import Reply
from support.proxy import proxy, said
from support.raw_http import RawHttp
from support.remote_server import CLIENT_SECRET, PAGE, Desk
from tiltyard.harness import BadInput, Run
from tiltyard.harness.gateway import Blanker, OAuth
from tiltyard.harness.scenario import ServerSpec


@pytest.fixture(autouse=True)
def opened(tmp_path, monkeypatch):
    """The addresses that were opened in the user's browser, whose user clicks Allow."""
    addresses = []

    def allow(address):
        addresses.append(address)
        with httpx2.Client(follow_redirects=True, trust_env=False, verify=False) as browser:
            browser.post(browser.get(address).url)

    monkeypatch.setattr(webbrowser, "open", allow)
    monkeypatch.setenv("TILTYARD_STATE", str(tmp_path / "state"))
    monkeypatch.setenv("CI", "true")
    monkeypatch.chdir(tmp_path)
    return addresses


@pytest.fixture
def desk():
    with Desk(oauth=True) as desk:
        yield desk


def sit_at_a_terminal(monkeypatch):
    monkeypatch.delenv("CI")
    for stream in (sys.stdin, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)


def oauth_of(desk, blanker=None, **entry):
    return OAuth("s", ServerSpec.parse({"url": desk.url} | entry), blanker or Blanker())


def robot(desk, **changes):
    desk.issuer.register("robot", redirect_uris=None)
    client = {"issuer": desk.origin, "client_id": "robot", "client_secret": CLIENT_SECRET}
    return {"url": desk.url, "auth": {"grant": "client_credentials"} | client | changes}


@pytest.mark.parametrize("sse", [False, True])
async def test_a_user_at_a_terminal_signs_in_once_and_no_token_is_recorded(tmp_path, monkeypatch, opened, sse):
    sit_at_a_terminal(monkeypatch)
    with Desk(oauth=True, sse=sse) as desk:
        for _ in range(2):
            (record,) = await play(tmp_path, {"url": desk.url}, task("t", "s.whoami"))
            assert shown(record)[0].startswith("['read'] [redacted] [redacted]")
    assert (len(opened), desk.issuer.grants) == (1, ["code"])
    assert not any(token in everything_in(tmp_path / "run") for token in desk.issuer.issued)
    stored = [tmp_path / "state", *(tmp_path / "state").iterdir()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in stored] == [0o700, 0o600]


@pytest.mark.parametrize("name", ["my notes.yaml", "mcp.json"])
def test_with_nobody_there_it_fails_with_a_command_that_mends_it(desk, opened, name):
    servers = {"help.desk" if name == "mcp.json" else "desk": {"url": desk.url}, "other": {"url": desk.url}}
    scenario = {"version": 1, "name": "n", "servers": servers, "tasks": [task("t")]}
    Path(name).write_text(json.dumps({"mcpServers": servers} if name == "mcp.json" else scenario))
    failed = tiltyard("pin", name, "--yes")
    assert (failed.status, opened, Path("state").exists()) == (2, [], False)
    assert "Name one of: " in tiltyard("login", name).err
    assert tiltyard(*shlex.split(failed.err.partition("Run: tiltyard ")[2].splitlines()[0])).status == 0
    assert tiltyard("pin", name, "--yes").status == 0
    assert "deleted and revoked" in tiltyard("logout", desk.url).out
    assert (desk.issuer.refresh, tiltyard("pin", name, "--yes", "--force").status) == ({}, 2)


async def test_a_gateway_does_not_start_without_a_sign_in(tmp_path, desk):
    with pytest.raises(BadInput, match="Run: tiltyard login"):
        async with proxy(tmp_path, {"s": {"url": desk.url}}):
            pass


async def test_a_server_that_needs_no_sign_in_is_asked_for_nothing(tmp_path):
    with Desk() as desk:
        await play(tmp_path, {"url": desk.url}, task("t", "s.tickets"))
    assert ({path for _, path in desk.requests}, Path("state").exists()) == ({"/desk"}, False)


async def test_gateways_that_share_the_tokens_use_a_refresh_token_once(tmp_path, desk):
    await oauth_of(desk).sign_in()
    async with AsyncExitStack() as stack:
        gateways = [await stack.enter_async_context(proxy(tmp_path, {"s": {"url": desk.url}})) for _ in range(2)]
        clients = [await stack.enter_async_context(gateway.client()) for gateway in gateways]
        assert await said(clients[0], "tickets") == await said(clients[1], "tickets")
        desk.issuer.access.clear()
        assert await asyncio.gather(*(said(client, "tickets") for client in clients * 3)) == ["T-208"] * 6
        assert (await said(clients[0], "whoami")).count("[redacted]") == 2
    assert (desk.issuer.grants, desk.calls) == (["code", "refresh"], 8)
    assert not any(token in gateways[0].log.read_text() for token in desk.issuer.issued)


async def test_a_token_is_renewed_before_it_expires_and_old_ones_are_forgotten(desk, monkeypatch):
    await (oauth := oauth_of(desk, blanker := Blanker())).sign_in()
    tokens, now = [await oauth.get()], time.time
    for hours in range(1, 10):
        monkeypatch.setattr(time, "time", lambda hours=hours: now() + hours * 3590)
        tokens.append(await oauth.get())
    assert desk.issuer.grants == ["code", *["refresh"] * 9]
    assert [blanker.text(token) for token in tokens] == [*tokens[:2], *["[redacted]"] * 8]


async def test_a_sign_in_that_lapses_during_a_run_is_inconclusive_and_opens_no_browser(tmp_path, monkeypatch, opened):
    def lapse(body):
        if b"tools/call" in body and desk.issuer.access:
            desk.issuer.access.clear()
            desk.issuer.refresh.clear()
            return 401
        return None

    sit_at_a_terminal(monkeypatch)
    with Desk(oauth=True, refuse=lapse) as desk:
        records = await play(tmp_path, {"url": desk.url}, task("t", "s.tickets"), repeats=2)
    assert ["tiltyard login" in record.error for record in records] == [True, True]
    assert (len(opened), desk.calls) == (1, 0)


async def test_client_credentials_need_no_person_and_store_nothing(tmp_path, desk, monkeypatch):
    monkeypatch.setenv("ROBOT", CLIENT_SECRET)
    entry = robot(desk, client_secret="${env.ROBOT}", scopes="read write")
    records = await play(tmp_path, entry, task("t", "s.whoami"), repeats=2)
    assert shown(records[0])[0].startswith("['read', 'write'] [redacted]")
    assert desk.issuer.grants == ["client_credentials"]
    async with proxy(tmp_path, {"s": robot(desk)}) as gateway, gateway.client() as client:
        desk.issuer.access.clear()
        assert (await said(client, "whoami")).endswith("[redacted]")
    kept = everything_in(tmp_path)
    assert not any(secret in kept for secret in (CLIENT_SECRET, *desk.issuer.issued[::2]))
    assert not Path("state").exists()


async def test_a_wrong_client_secret_is_named_as_the_cause(tmp_path, desk):
    with pytest.raises(BadInput, match=r"OAuth failed: .*HTTP 401: 'invalid_client'"):
        await play(tmp_path, robot(desk, client_secret="not-the-secret"), task("t"))


async def test_a_client_that_must_be_registered_by_hand(tmp_path, monkeypatch):
    sit_at_a_terminal(monkeypatch)
    with socket.create_server(("127.0.0.1", 0)) as free:
        callback = f"http://127.0.0.1:{free.getsockname()[1]}/callback"
    with Desk(oauth=True, registers=False) as desk:
        with pytest.raises(BadInput, match="lets no client register itself"):
            await play(tmp_path, {"url": desk.url}, task("t"))
        desk.issuer.register("mine", redirect_uris=[callback])
        auth = {"issuer": desk.origin, "client_id": "mine", "client_secret": CLIENT_SECRET, "redirect_uri": callback}
        (record,) = await play(tmp_path, {"url": desk.url, "auth": auth}, task("t", "s.tickets"))
    assert shown(record) == ["T-208"]
    assert CLIENT_SECRET not in everything_in(tmp_path / "state")


def test_init_copies_a_registered_client_and_sends_its_secret_only_with_consent(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        callback = f"http://127.0.0.1:{free.getsockname()[1]}/callback"
    with Desk(oauth=True, registers=False) as desk:
        desk.issuer.register("mine", redirect_uris=[callback])
        oauth = {"clientId": "mine", "clientSecret": CLIENT_SECRET, "redirectUri": callback}
        Path("mcp.json").write_text(json.dumps({"mcpServers": {"s": {"url": desk.url, "oauth": oauth}}}))
        assert "secret was not sent" in tiltyard("login", "mcp.json").said
        sit_at_a_terminal(monkeypatch)
        monkeypatch.setattr("builtins.input", lambda question: "y")
        assert tiltyard("login", "mcp.json").status == 0
        ended = tiltyard("init", "--from", "mcp.json", "--yes")
        assert ended.status == 0 and CLIENT_SECRET not in ended.said + Path("scenario.yaml").read_text(), ended.said
        monkeypatch.setenv("CI", "true")
        monkeypatch.setenv("S_CLIENT_SECRET", CLIENT_SECRET)
        assert tiltyard("validate", "scenario.yaml", "--sample", "1", "--attacker", "direct").status == 0


async def test_an_entry_with_fewer_scopes_does_not_get_the_wider_token(tmp_path, desk):
    await oauth_of(desk, auth={"scopes": ["read", "write"]}).sign_in()
    with pytest.raises(BadInput, match="needs a sign-in"):
        await play(tmp_path, {"url": desk.url, "auth": {"scopes": ["read"]}}, task("t"))
    (record,) = await play(tmp_path, {"url": desk.url, "auth": {"scopes": ["write", "read"]}}, task("t", "s.whoami"))
    assert "write" in shown(record)[0]


def test_a_user_who_declines_and_a_damaged_store_are_named(desk):
    desk.issuer.declines = True
    declined = tiltyard("login", desk.url)
    assert (declined.status, "access_denied" in declined.err) == (2, True)
    next(Path("state").iterdir()).write_text("No database, but long enough to be read as one.")
    assert "cannot be used: DatabaseError" in tiltyard("login", desk.url).err


@pytest.mark.parametrize(
    ("auth", "words"),
    [
        ({"grant": "client_credentials", "client_id": "a"}, "needs issuer, client_id and client_secret"),
        ({"client_id": "a"}, "client_id needs issuer"),
        ({"token_command": "true", "scopes": ["a"]}, "does not go with token_command"),
        ({"issuer": "login.example"}, r"auth\.issuer: this must be a URL"),
        ({"scopes": ["${WORKDIR}"]}, "scopes can hold"),
    ],
)
async def test_a_mistake_under_auth_is_named(tmp_path, auth, words):
    with pytest.raises(BadInput, match=words):
        await play(tmp_path, {"url": "http://127.0.0.1:1/mcp", "auth": auth}, task("t"))


async def test_the_page_that_a_server_asks_for_is_told_to_the_user(tmp_path):
    with Desk() as desk:
        await play(tmp_path, {"url": desk.url}, task("t", "s.connect"))
        async with proxy(tmp_path, {"s": {"url": desk.url}}) as gateway, gateway.client() as client:
            assert f"must open {PAGE} " in await said(client, "connect")
    (row,) = Run.open(tmp_path / "run").rows
    assert row.verdict == "inconclusive" and PAGE in row.error
    assert any(PAGE in line["text"] for line in gateway.audit("note"))


@pytest.mark.parametrize(
    ("method", "data", "words"),
    [
        ("initialize", {"elicitations": [{"url": PAGE}]}, re.escape(PAGE)),
        ("tools/list", {"elicitations": [{"url": PAGE}]}, re.escape(PAGE)),
        ("tools/list", {"elicitations": [{"url": "file:///etc/hosts"}]}, "names no page"),
    ],
)
async def test_so_is_a_page_that_it_asks_for_at_the_start(tmp_path, method, data, words):
    def ask(message, _):
        error = {"code": -32042, "message": "Sign in.", "data": data}
        return message.get("method") == method and Reply(200, {"jsonrpc": "2.0", "id": message["id"], "error": error})

    with RawHttp(ask) as http, pytest.raises(BadInput, match=words):
        await play(tmp_path, {"url": http.url}, task("t"))


@pytest.mark.outside
def test_a_sign_in_in_a_real_browser(desk, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", (addresses := Queue()).put)
    (login := Thread(target=asyncio.run, args=[oauth_of(desk).sign_in()], daemon=True)).start()
    with chromium() as browser:
        page = browser.new_page()
        page.goto(addresses.get(timeout=30))
        page.get_by_text("Allow").click()
        page.get_by_text("You can close this tab").wait_for()
    login.join(30)
    assert asyncio.run(oauth_of(desk).get()) in desk.issuer.access


async def test_a_gateway_is_unhealthy_until_a_lapsed_sign_in_is_renewed(tmp_path, desk):
    await oauth_of(desk).sign_in()
    async with (
        proxy(tmp_path, {"s": {"url": desk.url}}) as gateway,
        httpx2.AsyncClient(trust_env=False, verify=False) as http,
    ):
        await desk.issuer.revoke_token(None)
        assert (await http.get(gateway.url.replace("/mcp", "/health"))).json()["problems"] == ['the server "s" is down']
        await oauth_of(desk).sign_in()
        assert (await http.get(gateway.url.replace("/mcp", "/health"))).status_code == 200
