"""MCP over streamable HTTP or the old HTTP+SSE, and the bearer tokens that a command of the user's prints."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from .._core import MAX_MESSAGE_BYTES, ServerError, cap_reply, describe, innermost, route
from .._system import run_command
from ..contracts import Remote
from ..text import Redactor, last_words
from .refusals import note_reply

_TOKEN = re.compile(r"(?:Bearer )?([!-~]+)")
_NOT_THE_CALLS_FAULT = (401, 403, 407, 408, 429)
_FIRST_TRY = "tiltyard.first_try"
_MADE_UP_BY_THE_SDK = (
    *("Failed to parse JSON response", "Failed to parse SSE message", "SSE stream failed", "Unexpected content type"),
    *("Server returned an error response", "server answered a request with 202", "Redirect to "),
)


@dataclass(frozen=True)
class Address(Remote):
    is_sse: bool = False
    """Whether to speak the transport of revision 2024-11-05."""
    refused_with: set[int] = field(default_factory=set)
    """The statuses of the errors that it has answered."""


class Tokens(Protocol):
    async def get(self, refusal: httpx2.Response | None = None) -> str | None:
        """Return the bearer token to send, and after a 401 a new one. Raises `ServerError`."""


def sent_token(response: httpx2.Response) -> str:
    return response.request.headers.get("Authorization", "").removeprefix("Bearer ")


class TokenCommand:
    """Lasts for a run, so that the command runs once and not for every episode."""

    def __init__(self, command: str | list[str], folder: Path, seconds: float, redactor: Redactor) -> None:
        """`redactor` is taught each token."""
        self._command, self._folder, self._seconds = command, folder, seconds
        self._token: str | None = None
        self._running = asyncio.Lock()
        self._redactor = redactor

    async def get(self, refusal: httpx2.Response | None = None) -> str:
        """Return the token. Requests that were all refused with the same one share one new run of the command."""
        async with self._running:
            if self._token is None or (refusal and self._token == sent_token(refusal)):
                self._token = await self._run()
                self._redactor.add([self._token])
            return self._token

    async def _run(self) -> str:
        try:
            # It is the user's own program, and may need any variable to sign in.
            finished = await run_command(self._command, self._folder, self._seconds, os.environ)
        except (OSError, ValueError) as error:
            raise ServerError(f"its token_command failed: {describe(error)}") from None
        if finished.exit_code:
            # Its output may be a token, which it may have logged too.
            stderr = last_words(Redactor(finished.stdout.split()).text(finished.stderr))
            raise ServerError(f"its token_command exited with status {finished.exit_code}. {stderr}".strip())
        if not (found := _TOKEN.fullmatch(finished.stdout.strip())):
            raise ServerError("its token_command must print the token and nothing else")
        return found[1]


class Http:
    """The SDK turns faults of the transport into ordinary errors, which would go to the model and read as safe."""

    def __init__(self, remote: Remote, token: Tokens | None = None) -> None:
        self._remote = remote if isinstance(remote, Address) else Address(remote.url, remote.headers)
        self._events: httpx2.Response | None = None
        self._bearer = _Bearer(token) if token else None
        self._status: int | None = None
        self.refusals = 0

    @asynccontextmanager
    async def streams(self) -> AsyncGenerator[tuple[Any, Any]]:
        if self._bearer:
            await self._bearer.start()
        client = httpx2.AsyncClient(
            auth=self._bearer,
            headers=self._remote.headers,
            timeout=None,
            **route(self._remote.url),
            event_hooks={"response": [note_reply, self._note]},
        )
        async with self._over_sse(client) if self._remote.is_sse else self._streamable(client) as (read, write):
            yield read, write

    @asynccontextmanager
    async def _streamable(self, client: httpx2.AsyncClient) -> AsyncGenerator[Any]:
        transport = streamable_http_client(
            self._remote.url, http_client=client, keep_open_on_network_error=True, max_sse_event_size=MAX_MESSAGE_BYTES
        )
        async with client, transport as streams:
            yield streams

    @asynccontextmanager
    async def _over_sse(self, client: httpx2.AsyncClient) -> AsyncGenerator[Any]:
        def ours(headers: Any = None, timeout: Any = None, auth: Any = None) -> httpx2.AsyncClient:
            return client

        transport = sse_client(self._remote.url, httpx_client_factory=ours, max_sse_event_size=MAX_MESSAGE_BYTES)
        async with AsyncExitStack() as stack:
            try:
                streams = await stack.enter_async_context(transport)
            except Exception as error:
                if isinstance(innermost(error), httpx2.NetworkError):
                    raise
                # The SDK's own words hold the whole address.
                raise ServerError("it opened no SSE stream that names an endpoint on its own host") from None
            yield streams

    @property
    def has_ended(self) -> bool:
        """Whether nothing that is sent now could be answered, as the old SSE transport's one stream has closed."""
        return bool(self._events and self._events.is_closed)

    def is_at_fault(self, message: str, refusals_before: int) -> bool:
        """Whether an error stands for a fault of the transport, and not for the server's answer."""
        lost = self._status == 404 and message in ("Not Found", "Session terminated")
        return self.refusals > refusals_before or lost or message.startswith(_MADE_UP_BY_THE_SDK)

    def clues(self) -> str:
        # Some services put the key in the path, under no name by which it could be found.
        address = urlsplit(self._remote.url)
        status = f" and answered HTTP {self._status}" if self._status else ""
        problem = f" After that, {self._bearer.problem}" if self._bearer and self._bearer.problem else ""
        return f" It is at {address.scheme}://{address.netloc.rpartition('@')[2]}{status}.{problem}"

    async def _note(self, response: httpx2.Response) -> None:
        status, request = response.status_code, response.request
        # The stream that a GET opens lasts as long as the session, and the SDK caps each of its events.
        if not (request.method == "GET" and response.is_success):
            await cap_reply(response)
        elif self._remote.is_sse:
            self._events = response
        is_needed = request.method == "POST" or self._remote.is_sse
        if is_needed and status >= 400 and not (status == 401 and request.extensions.get(_FIRST_TRY)):
            self._remote.refused_with.add(status)
            self._status = status
            self.refusals += status >= 500 or status in _NOT_THE_CALLS_FAULT
            if self._events:
                # The SDK sends nothing more after this, but would wait for the answer until its stream ends.
                await self._events.aclose()


class _Bearer(httpx2.Auth):
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._latest: str | None = None
        self.problem = ""

    async def start(self) -> None:
        self._latest = await self._tokens.get()

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        if (response := (yield await self._signed(request))).status_code == 401:
            yield await self._signed(request, response)

    async def _signed(self, request: httpx2.Request, refusal: httpx2.Response | None = None) -> httpx2.Request:
        try:
            self._latest, self.problem = await self._tokens.get(refusal), "" if refusal else self.problem
        except ServerError as error:
            # Raised here, it would end the whole connection. The second 401 ends only this request.
            self.problem = str(error)
        if self._latest:
            request.headers["Authorization"] = f"Bearer {self._latest}"
        request.extensions[_FIRST_TRY] = refusal is None
        return request
