"""HTTP clients of the 2026 revision that do not say which conversation they are."""

import pytest
from mcp.shared.exceptions import MCPError

from support.proxy import proxy, said
from support.raw_server import logged, stdio
from tiltyard.defenses.allow_list import ToolAllowList
from tiltyard.harness import Defense

SAYS_WHAT_TO_SEND = r'"Tiltyard-Session: ID" or as _meta\["tiltyard/session"\]'


class Own(Defense):
    async def on_call(self, call):
        return call


class Extended(ToolAllowList):
    pass


@pytest.mark.parametrize(
    "settings",
    [
        {"defenses": ["policy"], "system": "", "request": "Count."},
        {"defenses": ["replay_guard"]},
        {"defenses": [Own()]},
        {"defenses": [Extended(allowed=["*"])]},
        {"defenses": ["strip_hidden"], "request_from_client": True, "waive": ["on_reply"]},
    ],
)
async def test_a_call_is_refused_if_anything_remembers_until_it_names_a_session(tmp_path, settings):
    server = stdio(log=tmp_path / "log")
    async with proxy(tmp_path, {"s": server}, **settings) as gateway, gateway.client("auto") as client:
        assert (await client.list_tools()).tools
        with pytest.raises(MCPError, match=SAYS_WHAT_TO_SEND):
            await client.call_tool("count")
        assert logged(tmp_path / "log") == []
        assert await said(client, "count", meta={"tiltyard/session": "a", "tiltyard/request": "Count."}) == "count=1"


async def test_defenses_that_remember_nothing_need_no_name(tmp_path):
    defenses = ["pin_tools", {"tool_allow_list": ["count"]}, "strip_hidden", "safety_prompt"]
    async with (
        proxy(tmp_path, {"s": stdio()}, defenses, system="", waive=["on_request", "on_reply"]) as gateway,
        gateway.client("auto") as client,
    ):
        assert await said(client, "count") == "count=1"
