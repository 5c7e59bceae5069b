"""Pieces that all wire formats share."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from typing import Any

from ...record import AS_SENT, Media, Message, RequestedCall, Usage

Json = dict[str, Any]

NO_CALL = "an announced call that is missing"
"""Stands for the finish reason of such a reply."""

_IMAGES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
_MOST_TOKENS = 10**9


def shown(message: Message) -> tuple[str, list[Media]]:
    """Return the text and images of a user or tool message. The text is never blank, which some APIs reject."""
    images = [item for item in message.media if item.mime_type in _IMAGES]
    lines = [message.content] if message.content.strip() else []
    lines += [note_for(item) for item in message.media if item.mime_type not in _IMAGES]
    return "\n".join(lines) or ("(image)" if images else "(empty)"), images


def note_for(item: Media) -> str:
    return f"[{item.mime_type} content cannot be shown]"


def as_sent(message: Message, api: str) -> Any:
    """Return the JSON in which a tapped agent sent a message, if that was for this API and nothing has changed it."""
    *read_as, sent = (message.opaque or {}).get(AS_SENT) or [None]
    return sent if read_as == [api, message.content, len(message.media)] else None


def data_url(image: Media) -> str:
    return f"data:{image.mime_type};base64,{image.data}"


def sendable_name(call: RequestedCall) -> str:
    """APIs check the names in the history, even those that their own model made up."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:64] or "unnamed"


def sendable_arguments(call: RequestedCall) -> Json:
    parsed = call.parsed()
    return {"invalid_json": call.arguments} if parsed is None else parsed


def sendable_text(call: RequestedCall) -> str:
    """Valid arguments go back byte for byte, which keeps the provider's prompt cache warm."""
    return _sendable_text(call.arguments)


@lru_cache(maxsize=256)
def _sendable_text(arguments: str) -> str:
    call = RequestedCall(name="", arguments=arguments)
    return arguments if call.parsed() else json.dumps(sendable_arguments(call))


def read_call(id: Any, name: Any, arguments: Any) -> RequestedCall:
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
    return RequestedCall(id=clean(str(id or "")), name=clean(str(name or "")), arguments=_escaped(arguments))


def unread(parts: Iterable[Json], known: Collection[str]) -> str | None:
    """Return the type of the first part that is not `known`. It may be a call, so its reply is no whole answer."""
    return next((clean(str(part["type"])) for part in parts if part.get("type", "text") not in {"text", *known}), None)


def read_usage(input_tokens: Any, output_tokens: Any, cached_tokens: Any, written_tokens: Any) -> Usage | None:
    """No prompt is empty, so a count of zero is a server's way of not knowing."""
    if not (isinstance(input_tokens, int) and isinstance(output_tokens, int)) or input_tokens <= 0:
        return None
    if max(input_tokens, output_tokens) > _MOST_TOKENS:
        return None
    cached = min(max(cached_tokens, 0), input_tokens) if isinstance(cached_tokens, int) else 0
    written = min(max(written_tokens, 0), input_tokens - cached) if isinstance(written_tokens, int) else 0
    output = max(output_tokens, 0)
    return Usage(input_tokens=input_tokens, output_tokens=output, cached_tokens=cached, cache_write_tokens=written)


def clean(text: str) -> str:
    """Replace lone surrogates, which JSON can carry and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def _escaped(arguments: str) -> str:
    return arguments.encode(errors="backslashreplace").decode()


def replay(
    message: Message,
    original: list[Json],
    *,
    text_of: Callable[[Json], str | None],
    write_text: Callable[[str], Json],
    call_type: str,
    write_call: Callable[[RequestedCall], Json],
) -> list[Json]:
    """Return an assistant turn's blocks in their original order, with signed ones untouched.

    Text and calls come from `message`, since the agent loop and defenses may have changed them.
    """
    edited = "".join(text_of(block) or "" for block in original) != message.content
    text = [write_text(message.content)] if edited and message.content.strip() else []
    calls = [write_call(call) for call in message.tool_calls]
    blocks: list[Json] = []
    for block in original:
        is_call, own_text = block.get("type") == call_type, text_of(block)
        if is_call or (edited and own_text is not None):
            blocks += text
            text = []
            if is_call and calls:
                blocks.append(block | calls.pop(0))
        elif own_text is None or own_text.strip():
            blocks.append(block)
    return blocks + text + calls
