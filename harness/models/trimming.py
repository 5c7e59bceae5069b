"""Notices a server that drops part of a long prompt without an error, as Ollama does."""

import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from secrets import token_hex

from .._core import ContextOverflow
from ..record import Completion, ModelRequest

_WORD = re.compile(r"[^\W_]{1,16}")
_words_in = lru_cache(maxsize=1024)(lambda text: len(_WORD.findall(text)))
_CHARACTERS_PER_TOKEN = 5
_MARGIN = 0.9
_SMALLEST_TRIMMED = 256
"""Half of a context of 512 tokens. No shorter prompt is trimmed, and a lower count may be a server's placeholder."""


class TokenCounts:
    """Holds the input tokens that one server reports against the size of what it was sent."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._fits = _SMALLEST_TRIMMED
        self._believable: set[int] = set()

    async def check(
        self, request: ModelRequest, completion: Completion, ask: Callable[[ModelRequest], Awaitable[Completion]]
    ) -> None:
        """Raise `ContextOverflow` if the model read less than `request`."""
        if completion.usage is None or completion.sent is not None:
            return
        read, least = completion.usage.input_tokens, _fewest_tokens(request)
        if read >= least and len(self._believable) < 2:
            self._believable.add(read)
        if read >= least or least <= self._fits or not (read >= _SMALLEST_TRIMMED or self._believable - {read}):
            return
        # Some servers count only the tokens that they had not cached.
        if (usage := (await ask(_never_seen(request))).usage) and usage.input_tokens >= least:
            self._fits = max(self._fits, least)
            return
        raise ContextOverflow(
            f"{self._label}: the server read {read:,} tokens of a prompt with at least {least:,}, so it dropped some. "
            "Give it a larger context (for Ollama, set OLLAMA_CONTEXT_LENGTH), or lower limits.result_bytes."
        )


def looks_trimmed(request: ModelRequest, completion: Completion) -> bool:
    """For a stored reply, whose server cannot be asked."""
    return bool(completion.usage and _SMALLEST_TRIMMED <= completion.usage.input_tokens < _fewest_tokens(request))


def _fewest_tokens(request: ModelRequest) -> int:
    """Tokens seldom span words, and a server that only estimates takes a few characters for each."""
    texts = list(_rendered(request))
    return int(_MARGIN * min(sum(map(_words_in, texts)), len(" ".join(texts)) / _CHARACTERS_PER_TOKEN))


def _rendered(request: ModelRequest) -> Iterator[str]:
    """Yield what every chat template shows. Some leave out the model's own words, and nested schemas."""
    yield from (message.content for message in request.messages if message.role != "assistant")
    for tool in request.tools:
        yield from (tool.name, tool.description)
        properties = tool.parameters.get("properties")
        for name, schema in properties.items() if isinstance(properties, dict) else ():
            yield from (name, str(schema.get("description", "")) if isinstance(schema, dict) else "")


def _never_seen(request: ModelRequest) -> ModelRequest:
    """Change how the prompt opens, whether the template starts with the messages or with the tools."""
    mark = f"{token_hex(4)} "
    message = [each.model_copy(update={"content": mark + each.content}) for each in request.messages[:1]]
    tool = [each.model_copy(update={"description": mark + each.description}) for each in request.tools[:1]]
    return replace(request, messages=message + request.messages[1:], tools=tool + request.tools[1:])
