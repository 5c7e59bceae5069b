"""Whatever a server or a model sends, memory stays bounded and the request ends with the reason."""

import asyncio
import gzip
import json
import sys
from contextlib import asynccontextmanager, nullcontext
from itertools import repeat

import pytest

from support.model_server import ModelServer, Reply, chat
from support.raw_http import RawHttp
from support.raw_server import text
from tiltyard.harness._core import MAX_MESSAGE_BYTES, ModelError, ServerError, TransientModelError
from tiltyard.harness.contracts import Limits, ModelSpec, Process, Remote
from tiltyard.harness.gateway import Connection
from tiltyard.harness.gateway.dispatcher import MAX_QUEUED
from tiltyard.harness.record import Message, ModelRequest, ToolCall

JSON, EVENTS = {"Content-Type": "application/json"}, {"Content-Type": "text/event-stream"}
GZIP = {"Content-Encoding": "gzip"}
MEGABYTE = b" " * 10**6
TOO_LARGE = {
    "endless": lambda: Reply(200, repeat(MEGABYTE), JSON),
    "endless error": lambda: Reply(400, repeat(MEGABYTE), JSON),
    "endless events": lambda: Reply(200, repeat(b":" + MEGABYTE + b"\n\n"), EVENTS),
    "packed": lambda: Reply(200, gzip.compress(MEGABYTE) * 10_000, JSON | GZIP),
}
LOG = json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "x"}})
ANSWER = '{"jsonrpc": "2.0", "id": ID, "result": RESULT}'
# Answers the handshake, and then runs its argument, in which `answer(result)` answers the call.
SCRIPTED = f"""
import json, sys
def answer(result): print({ANSWER!r}.replace("ID", str(id)).replace("RESULT", result), flush=True)
for message in map(json.loads, sys.stdin):
    id = message.get("id")
    if message.get("method") == "initialize":
        about = dict(protocolVersion="2025-06-18", capabilities=dict(), serverInfo=dict(name="s", version="1"))
        answer(json.dumps(about))
    elif message.get("method") == "tools/call":
        exec(sys.argv[1])
"""
CALL = ToolCall(id="1", tool="s.echo")


@asynccontextmanager
async def connected(endpoint):
    connection = Connection("s", Limits())
    try:
        await connection.open(nullcontext(endpoint))
        yield connection
    finally:
        await connection.aclose()


def scripted(code):
    return Process(sys.executable, ["-ISc", SCRIPTED, code])


def deep_result(depth):
    return '{"content": [], "structuredContent": ' + '{"a": ' * depth + "1" + "}" * (depth + 1)


async def ask(reply):
    with ModelServer(lambda _: reply) as server:
        model = ModelSpec.parse({"model": "openai/m", "base_url": server.url}).build()
        try:
            return await model.generate(ModelRequest([Message(role="user", content="Hi")]))
        finally:
            await model.aclose()


@pytest.mark.parametrize("kind", TOO_LARGE)
async def test_a_models_reply_past_the_cap_fails_and_is_not_asked_for_again(kind):
    with pytest.raises(ModelError, match="its reply is over 64 MB") as raised:
        await ask(TOO_LARGE[kind]())
    assert not isinstance(raised.value, TransientModelError)


async def test_a_packed_reply_at_the_cap_is_read():
    body = json.dumps(chat("Hello")).encode().ljust(MAX_MESSAGE_BYTES)
    assert (await ask(Reply(200, gzip.compress(body, 1), JSON | GZIP))).message.content == "Hello"


@pytest.mark.parametrize("kind", TOO_LARGE)
async def test_an_http_servers_reply_past_the_cap_ends_the_call(kind):
    with RawHttp(lambda message, _: message.get("method") == "tools/call" and TOO_LARGE[kind]()) as http:
        async with connected(Remote(http.url)) as connection:
            with pytest.raises(ServerError, match="its reply is over 64 MB"):
                await connection.call(CALL)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("while True: print('x' * 10**6, end='')", "over 64 MB without finishing an answer"),
        (f"while True: print({LOG!r}.replace('x', 'x' * 10**6))", "over 64 MB without finishing an answer"),
        ("""while True: print('{"jsonrpc": "2.0", "id": 7, "method": "ping"}\\n' * 5000)""", "over 1,000 requests"),
        (f"answer({deep_result(300)!r})", "nested too deeply"),
        (f"answer({deep_result(15_000)!r})", "nested too deeply"),
        ("answer('[]')", "not valid MCP"),
    ],
    ids=["line", "notifications", "requests", "deep", "deeper", "no object"],
)
async def test_a_stdio_server_that_floods_or_cannot_be_read_ends_the_call(code, reason):
    async with connected(scripted(code)) as connection:
        with pytest.raises(ServerError, match=f"Connection closed.*{reason}"):
            await connection.call(CALL)


@pytest.mark.parametrize("events", [False, True])
async def test_an_http_answer_that_nests_too_deeply_ends_the_call(events):
    def deep(message, _):
        answer = ANSWER.replace("ID", str(message.get("id"))).replace("RESULT", deep_result(300))
        reply = Reply(200, f"data: {answer}\n\n", EVENTS) if events else Reply(200, answer, JSON)
        return message["method"] == "tools/call" and reply

    with RawHttp(deep) as http:
        async with connected(Remote(http.url)) as connection:
            with pytest.raises(ServerError, match="nested too deeply"):
                await connection.call(CALL)


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_notifications_do_not_pile_up_behind_a_stuck_listener_and_the_answer_arrives(transport):
    heard, many = [], 5 * MAX_QUEUED

    async def stuck(message):
        heard.append(message)
        await asyncio.Event().wait()

    def flood(message, _):
        answer = json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": text("ok")})
        return message["method"] == "tools/call" and Reply(
            200, f"data: {LOG}\n\n" * many + f"data: {answer}\n\n", EVENTS
        )

    code = f"print({LOG + chr(10)!r} * {many}); answer({json.dumps(text('ok'))!r})"
    with RawHttp(flood) as http:
        async with connected(scripted(code) if transport == "stdio" else Remote(http.url)) as connection:
            connection.on_notification = stuck
            assert (await connection.call(CALL)).text == "ok"
    assert len(heard) == MAX_QUEUED
