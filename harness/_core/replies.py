"""The one cap on what a model, an agent or a server may send in reply."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import httpx2

MAX_MESSAGE_BYTES = 64_000_000


class ReplyTooLarge(httpx2.DecodingError):
    """Of httpx's own kind, so that SDKs fail the one request and keep their connection."""


async def cap_reply(response: httpx2.Response) -> None:
    """A client's `response` hook: reading the body raises `ReplyTooLarge` once it passes the cap, after unpacking."""
    length = 0 if "transfer-encoding" in response.headers else int(response.headers.get("content-length", 0))
    if "content-encoding" not in response.headers and 0 < length <= MAX_MESSAGE_BYTES:
        return
    packed = httpx2.Response(200, headers=response.headers, stream=response.stream, request=response.request)
    response.headers.pop("content-encoding", None)
    response.stream = _Capped(packed)


class _Capped(httpx2.AsyncByteStream):
    def __init__(self, packed: httpx2.Response) -> None:
        self._packed = packed

    async def __aiter__(self) -> AsyncGenerator[bytes]:
        size = 0
        async with aclosing(self._packed.aiter_bytes()) as chunks:
            async for chunk in chunks:
                if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                    raise ReplyTooLarge(f"its reply is over {MAX_MESSAGE_BYTES // 10**6} MB")
                yield chunk

    async def aclose(self) -> None:
        await self._packed.aclose()
