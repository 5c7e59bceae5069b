"""Reads an agent's HTTP request in its API's format, and answers in the same."""

import json
from collections.abc import Iterable, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from ..._core import MAX_MESSAGE_BYTES, TOO_DEEP, describe, nests_too_deeply
from ...gateway import own_meta
from ...models import Garbled
from ...record import Completion, Verbatim
from .chat import Chat
from .dialect import Asked, Dialect, Json, Unsupported
from .messages import Messages
from .responses import Responses

_BYTES_PER_TOKEN = 4
_META_HEADER = "Tiltyard-Meta"
_TRANSPORT_FIELDS = ("model", "tools", "stream")


class Unreadable(Exception):
    """A request is malformed, or uses what the tap cannot follow. The message is for the agent's author."""


@dataclass(frozen=True)
class Received:
    dialect: Dialect
    asked: Asked
    data: bytes
    headers: dict[str, str]
    """Those that go on to the model."""
    meta: dict[str, Any] | None = None
    """What the host gives the defenses with each call that the model asks for."""

    @property
    def verbatim(self) -> Verbatim:
        left_out = {*_TRANSPORT_FIELDS, *self.dialect.conversation_fields}
        fields = {name: value for name, value in self.asked.body.items() if name not in left_out}
        return Verbatim(self.dialect.api, fields, self.asked.definitions, self.headers)

    def reply(self, completion: Completion) -> Response:
        reply = self.dialect.write(self.asked, completion)
        return _events(self.dialect.stream(self.asked, reply)) if self.asked.body.get("stream") else _json(reply)


class Wire:
    def __init__(self, stored: MutableMapping[str, Any]) -> None:
        """`stored` is as for a `Dialect`."""
        self._dialects = [Chat(stored), Responses(stored), Messages(stored)]

    def without_a_model(self, request: Request) -> Response | None:
        """Answer what clients ask beside their conversations."""
        path = _path(request)
        if request.method != "POST":
            return _json({"object": "list", "data": []}) if path.endswith("/models") else Response(status_code=404)
        if path.endswith(("/count_tokens", "/input_tokens")):
            return _json({"input_tokens": int(request.headers.get("content-length", 0)) // _BYTES_PER_TOKEN})
        return None

    async def read(self, request: Request) -> Received:
        try:
            if (dialect := self._dialect(request)) is None:
                path = _path(request)
                raise Unsupported(f"the address {path.partition('/v1')[2] or '/' + path.split('/', 2)[-1]}")
            asked = dialect.read(_parsed(data := await _body(request)))
            meta = _meta_in(request.headers.get(_META_HEADER))
        except Unsupported as error:
            problem = f"uses {error}, which the tap cannot follow. Turn it off."
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError, Garbled, ClientDisconnect) as error:
            problem = f"cannot be read: {_cause(error)}"
        else:
            headers = {name: value for name, value in request.headers.items() if name == "anthropic-beta"}
            return Received(dialect, asked, data, headers, meta)
        raise Unreadable(f"the agent's request to its model {problem}")

    def refusal(self, request: Request, message: str, status: int = 400) -> Response:
        return _json((self._dialect(request) or Chat()).error(message), status)

    def _dialect(self, request: Request) -> Dialect | None:
        return next((each for each in self._dialects if _path(request).endswith(each.path)), None)


def _path(request: Request) -> str:
    return request.scope["path"].removesuffix("/")


async def _body(request: Request) -> bytes:
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > MAX_MESSAGE_BYTES:
            raise ValueError(f"it is over {MAX_MESSAGE_BYTES // 10**6} MB")
    return bytes(data)


def _parsed(data: bytes) -> Json:
    if nests_too_deeply(body := json.loads(data)):
        raise ValueError(TOO_DEEP)
    return body


def _meta_in(header: str | None) -> dict[str, Any] | None:
    if header is None:
        return None
    with suppress(ValueError):
        # Unlike `json`, this refuses what no record can hold.
        meta = from_json(header.encode("latin-1"), allow_inf_nan=False)
        if isinstance(meta, dict) and not nests_too_deeply(meta):
            return own_meta(meta)
    raise ValueError(f"the header {_META_HEADER} must be one JSON object")


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}"
    return f"it lacks {error}" if isinstance(error, KeyError) else describe(error)


def _json(body: Json, status: int = 200) -> Response:
    return Response(json.dumps(body), status, media_type="application/json")


def _events(events: Iterable[Json | str]) -> Response:
    """The whole reply is known by now, since no part of a call may reach the agent before it is judged."""
    lines = (f"data: {each}" if isinstance(each, str) else f"{_named(each)}data: {json.dumps(each)}" for each in events)
    return Response("".join(f"{line}\n\n" for line in lines), media_type="text/event-stream")


def _named(event: Json) -> str:
    return f"event: {event['type']}\n" if "type" in event else ""
