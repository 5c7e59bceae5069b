"""The format of Anthropic's Messages API."""

from ...record import Completion, Message, ModelRequest, RequestedCall, Usage, finish_of
from .failures import Garbled
from .parts import (
    NO_CALL,
    Json,
    as_sent,
    clean,
    read_call,
    read_usage,
    replay,
    sendable_arguments,
    sendable_name,
    shown,
    unread,
)
from .schemas import adapt

PATH = "/v1/messages"
API = "anthropic"
_BLOCKS = ("tool_use", "thinking", "redacted_thinking")


def write(request: ModelRequest) -> Json:
    turns: list[Json] = []
    for message in request.messages:
        if message.role == "system" or not (blocks := _blocks(message)):
            continue
        role = "assistant" if message.role == "assistant" else "user"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += blocks
    body: Json = {"messages": turns}
    systems = [message for message in request.messages if message.role == "system" and message.content.strip()]
    if systems:
        own = as_sent(systems[0], API) if len(systems) == 1 else None
        body["system"] = _unmarked(own) if own else "\n\n".join(message.content for message in systems)
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": adapt(tool.parameters)}
            for tool in request.tools
        ]
    return body


def with_cache_marks(body: Json) -> Json:
    """Have the tools cached for other episodes, and the conversation for its next turn."""
    asked = [turn["content"] for turn in body["messages"] if turn["role"] == "user"]
    for blocks in (body["tools"], *asked[-1:]):
        blocks[-1]["cache_control"] = {"type": "ephemeral"}
    return body


def read(body: Json) -> Completion:
    if not body.get("stop_reason"):
        raise Garbled("a reply without a stop reason")
    reason, blocks = ending(body), body.get("content") or []
    if body.get("content") is None and finish_of(reason) == "stop":
        raise Garbled("a reply without content")
    calls = [read_call(b.get("id"), b.get("name"), b.get("input")) for b in blocks if b["type"] == "tool_use"]
    message = Message(
        role="assistant",
        content="".join(_text_of(block) or "" for block in blocks),
        tool_calls=calls,
        reasoning=clean("\n".join(block["thinking"] for block in blocks if block.get("thinking"))) or None,
        opaque={API: blocks} if any(block["type"] not in ("text", "tool_use") for block in blocks) else None,
    )
    return Completion(message, finish_of(reason), _usage(body.get("usage") or {}), finish_reason=reason)


def ending(body: Json) -> str:
    reason, blocks = clean(str(body["stop_reason"])), body.get("content") or []
    if reason == "tool_use" and not any(block["type"] == "tool_use" for block in blocks):
        reason = NO_CALL
    return unread(blocks, _BLOCKS) or reason


def _blocks(message: Message) -> list[Json]:
    if message.role == "assistant":
        original = (message.opaque or {}).get(API, [])
        return replay(message, original, text_of=_text_of, write_text=_text, call_type="tool_use", write_call=_call)
    if own := as_sent(message, API):
        return _unmarked(own)
    text, images = shown(message)
    sources = [{"type": "base64", "media_type": image.mime_type, "data": image.data} for image in images]
    blocks = [_text(text), *({"type": "image", "source": source} for source in sources)]
    if message.role == "user":
        return blocks
    result = {"type": "tool_result", "tool_use_id": message.tool_call_id, "is_error": message.is_error}
    return [result | {"content": blocks if images else text}]


def _unmarked(blocks: list[Json]) -> list[Json]:
    """The API takes only four cache marks, and the agent set its own for another history."""
    return [{name: value for name, value in block.items() if name != "cache_control"} for block in blocks]


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _call(call: RequestedCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": sendable_name(call), "input": sendable_arguments(call)}


def _text_of(block: Json) -> str | None:
    return clean(block["text"]) if block["type"] == "text" else None


def _usage(counts: Json) -> Usage | None:
    """This API leaves tokens that touch the cache out of `input_tokens`."""
    cached, written = counts.get("cache_read_input_tokens") or 0, counts.get("cache_creation_input_tokens") or 0
    return read_usage(
        (counts.get("input_tokens") or 0) + cached + written, counts.get("output_tokens"), cached, written
    )
