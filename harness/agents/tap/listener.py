"""An episode's model address, and the variables that lead a command to it."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response

from ..._core import AgentError
from ...serving import Unreadable, Wire
from ..served import OVER, Served
from .tap import EpisodeTap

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
    def __init__(self, tap: EpisodeTap, served: Served, doubt: Callable[[Exception], None]) -> None:
        """`doubt` hears of a request that could not be read. The agent goes on, but its episode proves nothing."""
        self._open: tuple[EpisodeTap, Callable[[Exception], None]] | None = tap, doubt
        self._served = served
        self._wire = Wire({})
        self._answers: dict[int, asyncio.Task[Response]] = {}

    def close(self) -> None:
        self._open, self._wire, self._answers = None, Wire({}), {}

    async def respond(self, request: Request) -> Response:
        if response := (wire := self._wire).without_a_model(request):
            return response
        if self._open is None:
            self._served.came_late()
            return wire.refusal(request, OVER)
        tap, doubt = self._open
        try:
            received = await wire.read(request)
        except Unreadable as error:
            doubt(AgentError(str(error)))
            return wire.refusal(request, str(error))

        async def answer() -> Response:
            return received.reply(await tap.answer(received))

        # An SDK that timed out asks again. Its model must not act twice for one request.
        key = hash(received.data)
        if key not in self._answers or request.headers.get("x-stainless-retry-count", "0") == "0":
            self._answers[key] = asyncio.create_task(self._served.watched(answer))
        # A failure ends the episode, and its cause stays there, since it may quote the provider.
        with suppress(Exception, asyncio.CancelledError):
            return await self._answers[key]
        return wire.refusal(request, OVER)
