"""Finds how a reply ended in a provider's own words, which a translation may have lost."""

import json
from contextlib import suppress
from typing import Any

from ...record import finish_of
from . import anthropic, chat, responses
from .failures import Garbled
from .parts import Json, clean


def odd_ending(raw: Any) -> str | None:
    """Return the ending of a provider's own reply, in any API's format, if it is an unknown one."""
    with suppress(Garbled, AttributeError, LookupError, TypeError, ValueError, RecursionError):
        word = _ending(json.loads(raw) if isinstance(raw, str | bytes) else raw)
        return clean(word) if word and finish_of(word) == "unknown" else None
    return None


def _ending(body: Json) -> str | None:
    if "choices" in body:
        return chat.ending(body)
    if "candidates" in body:
        return body["candidates"][0]["finishReason"]
    # Bedrock, Ollama and Cohere.
    if word := body.get("stopReason") or body.get("done_reason") or body.get("finish_reason"):
        return word
    return anthropic.ending(body) if body.get("stop_reason") else responses.ending(body)
