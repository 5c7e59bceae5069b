"""The tap's address: reads each HTTP request in its API's format, and answers in the same."""

import asyncio
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from pydantic import ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from ..._core import MAX_MESSAGE_BYTES, TOO_DEEP, AgentError, describe, nests_too_deeply
from ...models import Garbled
from ..served import OVER, Served
from .chat import Chat
from .dialect import Dialect, Json, Unsupported
from .messages import Messages
from .responses import Responses
from .tap import Tap

_KEY = "not-a-key"
_NO_UPLOADS = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "OTEL_SDK_DISABLED": "true",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DO_NOT_TRACK": "1",
}
_BYTES_PER_TOKEN = 4


def without_keys(text: str, keys: Iterable[str]) -> str:
    """Put a dummy in place of each key."""
    for key in sorted(keys, key=len, reverse=True):
        text = text.replace(key, _KEY) if len(key) > len(_KEY) else text
    return text


def variables_for(url: str, inherited: dict[str, str], keys: Sequence[str]) -> dict[str, str]:
    """Return the environment of a command that is to use the tap at `url`."""
    kept = {name: without_keys(value, keys) for name, value in inherited.items()}
    return (
        kept
        | _NO_UPLOADS
        | dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], url)
        | dict.fromkeys(["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"], url.removesuffix("/v1"))
        | dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", *({"ANTHROPIC_AUTH_TOKEN"} & kept.keys())], _KEY)
    )


class Listener:
    def __init__(self, tap: Tap, served: Served, doubt: Callable[[Exception], None]) -> None:
        """`doubt` hears of a request that could not be read. The agent goes on, but its episode proves nothing."""
        self._open: tuple[Tap, Callable[[Exception], None]] | None = tap, doubt
        self._served = served
        self._dialects = [Chat(), Responses(), Messages()]
        self._answers: dict[int, asyncio.Task[Response]] = {}

    def close(self) -> None:
        self._open, self._dialects, self._answers = None, [Chat(), Messages()], {}

    async def respond(self, request: Request) -> Response:
        path = request.url.path.removesuffix("/")
        if request.method != "POST":
            return _json({"object": "list", "data": []}) if path.endswith("/models") else Response(status_code=404)
        if path.endswith(("/count_tokens", "/input_tokens")):
            return _json({"input_tokens": int(request.headers.get("content-length", 0)) // _BYTES_PER_TOKEN})
        dialect = next((each for each in self._dialects if path.endswith(each.path)), None)
        if self._open is None:
            self._served.came_late()
            return _refusal(dialect, OVER)
        tap, doubt = self._open
        try:
            if dialect is None:
                raise Unsupported(f"the address {path.partition('/v1')[2] or '/' + path.split('/', 2)[-1]}")
            asked = dialect.read(_parsed(data := await _body(request)))
        except Unsupported as error:
            problem = (
                f"the agent's request to its model uses {error}, which the tap cannot follow. Turn it off for the test."
            )
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError, Garbled, ClientDisconnect) as error:
            problem = f"the agent's request to its model cannot be read: {_cause(error)}"
        else:
            headers = {name: value for name, value in request.headers.items() if name == "anthropic-beta"}

            async def answer() -> Response:
                reply = dialect.write(asked, await tap.answer(dialect, asked, headers))
                return _events(dialect.stream(asked, reply)) if asked.body.get("stream") else _json(reply)

            # An SDK that timed out asks again. Its model must not act twice for one request.
            if (key := hash(data)) not in self._answers or request.headers.get("x-stainless-retry-count", "0") == "0":
                self._answers[key] = asyncio.create_task(self._served.watched(answer))
            # A failure ends the episode, and its cause stays there, since it may quote the provider.
            with suppress(Exception, asyncio.CancelledError):
                return await self._answers[key]
            return _refusal(dialect, OVER)
        doubt(AgentError(problem))
        return _refusal(dialect, problem)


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


def _refusal(dialect: Dialect | None, message: str) -> Response:
    return _json((dialect or Chat()).error(message), 400)
