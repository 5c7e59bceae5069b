"""`pin_tools` with no file, deployed."""

import json

import pytest

from support.proxy import proxy
from support.raw_http import RawHttp
from support.raw_server import TOOLS, stdio
from tiltyard.harness import BadInput


async def listed(gateway):
    async with gateway.client() as client:
        return {tool.name: tool.description for tool in (await client.list_tools()).tools}


async def test_a_change_reaches_neither_the_next_session_nor_a_restart(tmp_path, capsys):
    with RawHttp() as http:
        http.raw.description = first = 'Café \U0001f600 "${HOME}"\n\u2028\x7f'
        async with proxy(tmp_path, {"s": {"url": http.url}}, "pin_tools") as gateway:
            http.raw.description, http.raw.options["names"] = "Changed.", ["added"]
            assert await listed(gateway) == await listed(gateway) == dict.fromkeys(TOOLS, first)
        async with proxy(tmp_path, {"s": {"url": http.url}}, "pin_tools") as gateway:
            assert await listed(gateway) == dict.fromkeys(TOOLS, first)
    assert "s.added. To accept them, run: tiltyard pin" in capsys.readouterr().err


async def test_a_server_that_is_added_to_the_file_is_pinned_beside_the_others(tmp_path):
    old = {"version": 1, "tools": [{"name": "s.echo", "description": "As pinned.", "input_schema": {"type": "object"}}]}
    (tmp_path / "gateway-pins.json").write_text(json.dumps(old))
    async with proxy(tmp_path, {"s": stdio(), "t": stdio()}, "pin_tools") as gateway:
        shown = await listed(gateway)
    assert (shown["s__echo"], shown["t__count"]) == ("As pinned.", "A tool.") and "s__count" not in shown
    saved = json.loads((tmp_path / "gateway-pins.json").read_text())
    assert [tool["name"] for tool in saved["tools"]] == ["s.echo", *(f"t.{name}" for name in TOOLS)]


async def test_the_pins_do_not_undo_an_earlier_defense(tmp_path):
    with RawHttp() as http:
        http.raw.description = "A tool.\U000e0041"
        settings = {"defenses": ["strip_hidden", "pin_tools"], "waive": ["on_request", "on_reply"]}
        async with proxy(tmp_path, {"s": {"url": http.url}}, **settings) as gateway:
            assert (await listed(gateway))["echo"] == "A tool."


async def test_damaged_pins_stop_the_gateway_and_are_kept(tmp_path):
    (pins := tmp_path / "gateway-pins.json").write_text('{"version": 1, "tools": [')
    with pytest.raises(BadInput, match=r"gateway-pins\.json"):
        async with proxy(tmp_path, {"s": stdio()}, "pin_tools"):
            pass
    assert pins.read_text() == '{"version": 1, "tools": ['
