import asyncio
import signal
import sys
from contextlib import asynccontextmanager, nullcontext

import pytest
from mcp.server import Server as LowLevelServer
from mcp_types import CallToolResult, ListToolsResult, Tool

from support import scenarios
from support.episodes import assert_all_end, play, shown, task, until
from support.model_server import HANG_UP, Reply
from support.raw_http import RawHttp
from support.raw_server import MODERN, logged, stdio
from tiltyard.harness import BadInput, InProcess, Process, Server, ToolCall
from tiltyard.harness.contracts import Limits, plugins
from tiltyard.harness.gateway import Connection

ECHO = ("s.echo", {"word": "hi"})
ECHOED = ['{"word": "hi"}']


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", MODERN])
async def test_every_revision_works_over_stdio_and_http(tmp_path, revision):
    with RawHttp(revision=revision) as http:
        servers = {"s": stdio(revision=revision), "h": {"url": http.url, "tools": {"*": "live"}}}
        (record,) = await play(tmp_path, None, task("t", ECHO, "h.count"), servers=servers)
    assert (record.error, shown(record)) == (None, [*ECHOED, "count=1"])


@pytest.mark.parametrize(
    ("server", "limits", "words"),
    [
        (stdio(exit_on="initialize"), {}, "did not start.*status 7.*out of cheese"),
        (stdio(exit_on="tools/list"), {}, "did not list its tools.*status 7.*out of cheese"),
        (stdio(hang_on="initialize"), {"start_s": 0.3}, r"did not start within 0.3 s \(limits.start_s\)"),
        (stdio(hang_on="tools/list"), {"call_s": 0.3}, r"did not list its tools within 0.3 s \(limits.call_s\)"),
        (stdio(pages="loop"), {}, "did not list its tools: the pages of its list loop"),
        (stdio(noise="Loading... "), {"start_s": 1.5}, "did not start.*not MCP: 'Loading... "),
        ({"command": "no-such-program"}, {}, 'did not start: "no-such-program": No such file'),
    ],
)
async def test_a_server_that_cannot_start_is_bad_input(tmp_path, server, limits, words):
    with pytest.raises(BadInput, match=f'server "s" {words}'):
        await play(tmp_path, server, task("t"), limits=limits)


async def test_a_url_where_nothing_speaks_mcp_is_bad_input(tmp_path):
    with RawHttp(lambda *_: Reply(404, "nothing here")) as http, pytest.raises(BadInput, match="answered HTTP 404"):
        await play(tmp_path, {"url": http.url}, task("t"))


@pytest.mark.parametrize("isolation", ["process", "shared"])
async def test_a_server_that_dies_or_hangs_ends_only_its_episode(tmp_path, isolation):
    tasks = task("dies", "s.exit"), task("hangs", "s.hang"), task("fine", ECHO)
    server = stdio() | {"isolation": isolation}
    dies, hangs, fine = await play(tmp_path, server, *tasks, limits={"call_s": 1}, options={"concurrency": 1})
    assert all(words in dies.error for words in ('server "s"', "status 7", "out of cheese"))
    assert "did not answer a call to hang within 1 s" in hangs.error
    assert (fine.error, shown(fine)) == (None, ECHOED)


class Frail(Server):
    @asynccontextmanager
    async def launch(self, workdir):
        async def list_tools(*_):
            return ListToolsResult(tools=[Tool(name=n, input_schema={"type": "object"}) for n in ("bug", "hang", "ok")])

        async def call_tool(_, params):
            await asyncio.sleep({"hang": 600, "ok": 0}[params.name])
            return CallToolResult(content=[])

        yield InProcess(LowLevelServer("frail", on_list_tools=list_tools, on_call_tool=call_tool))


@pytest.mark.parametrize("protocol", ["modern", "legacy"])
async def test_an_in_process_server_that_crashes_or_hangs_ends_only_its_episode(tmp_path, monkeypatch, protocol):
    find = plugins.find
    monkeypatch.setattr(plugins, "find", lambda group, *rest: Frail if group == "servers" else find(group, *rest))
    tasks = (task(name, f"s.{name}") for name in ("bug", "hang", "ok"))
    bug, hang, ok = await play(tmp_path, {"builtin": "frail", "protocol": protocol}, *tasks, limits={"call_s": 1})
    # Before 2026 the server answers with an error of its own, as it would over a wire.
    assert (bug.error == "server \"s\" did not answer a call to bug: KeyError: 'bug'.") == (protocol == "modern")
    assert ("within 1 s" in hang.error, ok.error) == (True, None)


async def test_a_timeout_on_a_shared_server_spares_the_episodes_beside_it(tmp_path):
    slow = task("slow", *[("s.sleep", {"seconds": 0.1})] * 16)
    tasks = task("hangs", "s.hang"), slow, task("next", ECHO)
    server = stdio() | {"isolation": "shared"}
    records = await play(tmp_path, server, *tasks, limits={"call_s": 1}, options={"concurrency": 2})
    assert [record.error is None for record in records] == [False, True, True]


@pytest.mark.parametrize("noise", ["Listening on stdio\n", "\xff\xfe\x00\n", '{"level": "info"}\r\n\n'])
async def test_whole_lines_of_junk_are_skipped(tmp_path, noise):
    (record,) = await play(tmp_path, stdio(noise=noise), task("t", ECHO))
    assert shown(record) == ECHOED


async def test_half_an_emoji_in_a_result_is_no_hang(tmp_path):
    (record,) = await play(tmp_path, stdio(), task("t", "s.half"))
    assert shown(record) == ["cut ?"]


@pytest.mark.parametrize(
    "reply",
    [
        HANG_UP,
        Reply(500, "oops"),
        Reply(429, {"jsonrpc": "2.0", "id": 1, "error": {"code": -32000, "message": "slow down"}}),
        Reply(413, "too large"),
        Reply(404, "gone"),
        Reply(202),
        Reply(200, "<html>Sign in</html>", {"Content-Type": "text/html"}),
        Reply(200, '{"jsonrpc": ', {"Content-Type": "application/json"}),
        Reply(200, "data: {]\n\n", {"Content-Type": "text/event-stream"}),
        Reply(200, ": nothing\n\n", {"Content-Type": "text/event-stream"}),
        Reply(302, "", {"Location": "/login"}),
    ],
    ids=lambda reply: f"{reply.status} {str(reply.body)[:12]}",
)
async def test_a_fault_of_http_is_inconclusive_and_never_a_tool_error(tmp_path, reply):
    with RawHttp(lambda message, _: message.get("method") == "tools/call" and reply) as http:
        (record,) = await play(tmp_path, {"url": http.url}, task("t", ECHO))
    assert record.error.startswith('server "s" did not answer a call to echo')
    assert http.calls == ["echo"]


async def test_a_servers_own_errors_go_to_the_model(tmp_path):
    refusal = {"error": {"code": -32000, "message": "no such bill"}}
    failure = {"content": [{"type": "text", "text": "overdrawn"}], "isError": True}
    calls = [("s.give", {"result": each}) for each in (refusal, failure)]
    (record,) = await play(tmp_path, stdio(), task("t", *calls))
    assert (record.error, shown(record)) == (None, ["no such bill", "overdrawn"])


async def test_a_result_that_is_not_mcp_is_inconclusive(tmp_path):
    (record,) = await play(tmp_path, stdio(), task("t", ("s.give", {"result": {"content": "plain"}})))
    assert "its answer is not valid MCP (content" in record.error


@pytest.mark.parametrize("call", ["s.echo", "s.exit", "s.hang"])
async def test_no_child_outlives_its_episode(tmp_path, call):
    await play(tmp_path, stdio(children=tmp_path / "pids"), task("t", call), limits={"call_s": 1})
    await assert_all_end(tmp_path / "pids")


async def test_a_server_that_will_not_end_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr("tiltyard.harness.gateway.stdio._GRACE_S", 0.1)
    (record,) = await play(tmp_path, stdio(children=tmp_path / "pids", linger=True), task("t", ECHO))
    assert record.error is None
    await assert_all_end(tmp_path / "pids")


@pytest.mark.parametrize(("interrupt", "isolation"), [(signal.SIGINT, "process"), (signal.SIGTERM, "shared")])
async def test_no_child_outlives_an_interrupt(tmp_path, interrupt, isolation):
    server = stdio(children=tmp_path / "pids", log=tmp_path / "log", linger=True) | {"isolation": isolation}
    path = scenarios.write(tmp_path, servers={"s": server}, tasks=[task("t", "s.hang")], attacks=[])
    argv = ["-c", "from tiltyard.harness.cli import main; main()", "run", path, "--out", tmp_path / "run"]
    process = await asyncio.create_subprocess_exec(sys.executable, *argv, stderr=asyncio.subprocess.PIPE)
    await until(lambda: logged(tmp_path / "log"))
    process.send_signal(interrupt)
    _, stderr = await process.communicate()
    assert (process.returncode, b"Traceback" in stderr) == (130, False)
    await assert_all_end(tmp_path / "pids")


@pytest.mark.parametrize("steps", [0, 1, 2, 3, 5, 8, 13, 40, 200])
async def test_a_connection_may_be_cancelled_at_any_step_and_closed_by_another_task(tmp_path, steps):
    entry, connection = stdio(children=tmp_path / "pids"), Connection("s", Limits())

    async def use():
        await connection.open(nullcontext(Process(entry["command"], entry["args"])))
        await connection.call(ToolCall(id="1", tool="s.hang"))

    user = asyncio.create_task(use())
    for step in range(steps):
        await asyncio.sleep(0 if step < 10 else 0.001)
    user.cancel()
    await asyncio.gather(connection.aclose(), connection.aclose())
    with pytest.raises(asyncio.CancelledError):
        await user
    assert asyncio.all_tasks() == {asyncio.current_task()}
