"""What the HTTP server makes of requests that ordinary clients do not send."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress

import pytest
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from tiltyard.harness.serving import http
from tiltyard.harness.serving.protocol import MAX_HEAD_BYTES, MAX_PIPELINED

POST = b"POST / HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n"
UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
LAST = POST + b"Connection: close\r\nContent-Length: 3\r\n\r\nend"


async def echo(scope, receive, send):
    with suppress(ClientDisconnect):
        body = await (request := Request(scope, receive)).body()
        await Response(b"<%b%b>" % (body, request.headers.get("late", "").encode()))(scope, receive, send)


@asynccontextmanager
async def connected(app=echo):
    async with http.serve(app) as address, asyncio.timeout(20):
        reader, writer = await asyncio.open_connection(*address.removeprefix("http://").split(":"))
        with closing(writer):
            yield reader, writer


@pytest.mark.parametrize(
    "parts",
    [
        [POST + UPGRADE + b"Content-Length: 2\r\n\r\nhi"],
        [POST + UPGRADE + b"Content-Length: 2\r\n\r\n", b"hi"],
        [POST + UPGRADE + CHUNKED + b"\r\n"],
        [POST + CHUNKED + b"Late: header\r\n\r\n"],
    ],
    ids=["upgrade", "upgrade in two parts", "upgrade in chunks", "trailer"],
)
async def test_an_offer_to_upgrade_and_trailers_are_ignored(parts):
    async with connected() as (reader, writer):
        for part in parts:
            writer.write(part)
            await asyncio.sleep(0.01)
        writer.write(LAST)
        _, first, second = (await reader.read()).split(b"HTTP/1.1 200 OK")
    assert first.endswith(b"<hi>") and second.endswith(b"<end>")


@pytest.mark.parametrize(
    "request_",
    [
        POST + b"Long: " + b"x" * MAX_HEAD_BYTES,
        POST + b"a: b\r\n" * (MAX_HEAD_BYTES // 6),
        b"GET /" + b"x" * MAX_HEAD_BYTES,
        POST + b"Host: elsewhere.test\r\n\r\n",
        b"GET / HTTP/1.1\r\n\r\n",
        b"CONNECT / HTTP/1.1\r\nHost: localhost\r\n\r\n",
        POST + b"Content-Length: 1\r\n" + CHUNKED,
        POST + CHUNKED.replace(b"0", b"?"),
    ],
    ids=["long header", "many headers", "long path", "two hosts", "no host", "tunnel", "two lengths", "bad chunk"],
)
async def test_a_request_that_is_unbounded_or_ambiguous_ends_its_connection(request_):
    async with connected() as (reader, writer):
        writer.write(request_)
        assert (await reader.read()).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize(
    "rest",
    [b"\0", POST + b"Host: elsewhere.test\r\n\r\n", (POST + b"\r\n") * (MAX_PIPELINED + 1)],
    ids=["junk", "two hosts", "pipeline"],
)
async def test_a_request_that_runs_gets_its_own_answer_though_what_follows_it_is_refused(rest):
    async with connected() as (reader, writer):
        writer.write(POST + b"Content-Length: 2\r\n\r\nhi" + rest)
        answer = await reader.read()
    assert answer.startswith(b"HTTP/1.1 200") and answer.endswith(b"connection: close\r\n\r\n<hi>")


async def test_the_bound_on_headers_counts_neither_bodies_nor_earlier_requests():
    body, padding = b"x" * 10 * MAX_HEAD_BYTES, b"Long: %b\r\n" % (b"x" * (MAX_HEAD_BYTES // 2))
    async with connected() as (reader, writer):
        for sent in (body, b"", b"", b""):
            writer.write(POST + padding + b"Content-Length: %d\r\n\r\n%b" % (len(sent), sent))
            assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
            assert await reader.readexactly(len(sent) + 2) == b"<%b>" % sent


async def test_a_request_learns_that_its_client_has_left_though_another_waits_behind_it():
    has_left = asyncio.Event()

    async def listen(scope, receive, send):
        while (await receive())["type"] != "http.disconnect":
            pass
        has_left.set()

    async with connected(listen) as (_, writer):
        writer.write((POST + b"\r\n") * 2)
        writer.close()
        await asyncio.wait_for(has_left.wait(), 5)
