"""Servers on the HTTP+SSE transport of revision 2024-11-05."""

import json
from pathlib import Path

import pytest

from support.command import tiltyard
from support.episodes import play, shown, task
from support.proxy import proxy, said
from support.remote_server import Desk
from tiltyard.harness import BadInput


@pytest.mark.parametrize(("entry", "first"), [({}, "POST"), ({"type": "sse"}, "GET")])
async def test_a_run_finds_the_transport_once(tmp_path, entry, first):
    with Desk(sse=True) as desk:
        records = await play(tmp_path, {"url": desk.url} | entry, task("t", "s.tickets"), repeats=3)
    assert [shown(record) for record in records] == [["T-208"]] * 3
    methods = [method for method, path in desk.requests if path == "/desk"]
    assert methods[0] == first and "POST" not in methods[methods.index("GET") :]


async def test_a_gateway_connects(tmp_path):
    with Desk(sse=True) as desk:
        async with proxy(tmp_path, {"s": {"url": desk.url}}) as gateway, gateway.client() as client:
            assert await said(client, "tickets") == "T-208"


async def test_a_refused_call_ends_its_episode_with_the_status_and_not_a_deadline(tmp_path):
    with Desk(sse=True, refuse=lambda body: b"tools/call" in body and 503) as desk:
        (record,) = await play(tmp_path, {"url": desk.url}, task("t", "s.tickets"))
    assert "HTTP 503" in record.error and "limits.call_s" not in record.error


@pytest.mark.parametrize("entry", [{}, {"type": "sse"}])
async def test_an_address_with_no_server_says_so_without_its_path(tmp_path, entry):
    with Desk(sse=True) as desk, pytest.raises(BadInput, match="HTTP 404") as raised:
        await play(tmp_path, {"url": f"{desk.origin}/a-private-path"} | entry, task("t"))
    assert "private" not in str(raised.value)


@pytest.mark.parametrize("entry", [{}, {"type": "sse"}])
def test_init_and_pin_read_it_from_an_mcp_json(tmp_path, monkeypatch, entry):
    monkeypatch.chdir(tmp_path)
    with Desk(sse=True) as desk:
        Path("mcp.json").write_text(json.dumps({"mcpServers": {"desk": {"url": desk.url} | entry}}))
        assert tiltyard("init", "--from", "mcp.json", "--yes").status == 0
        assert "desk.tickets" in tiltyard("pin", "mcp.json", "--yes").out
        assert "desk.tickets" in tiltyard("pin", "scenario.yaml", "--force").out
    assert ("type: sse" in Path("scenario.yaml").read_text()) == bool(entry)
