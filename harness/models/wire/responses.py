"""The format of OpenAI's Responses API."""

from ...record import Completion, Message, ModelRequest, RequestedCall, finish_of
from .failures import Garbled
from .parts import (
    Json,
    as_sent,
    clean,
    data_url,
    read_call,
    read_usage,
    replay,
    sendable_name,
    sendable_text,
    shown,
    unread,
)
from .schemas import adapt

PATH = "/responses"
LACKED = {
    *("audio", "frequency_penalty", "logit_bias", "logprobs", "modalities", "prediction", "presence_penalty"),
    *("response_format", "seed", "stop", "web_search_options"),
}
"""The parameters of Chat Completions that this API does not have."""
_NESTED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}
API = "responses"
_ITEMS = ("message", "function_call", "reasoning", "reasoning_deadline", "current_time_reminder")


def translate(params: Json) -> None:
    """Give parameters that were written for Chat Completions their names in this API."""
    for name in ("max_completion_tokens", "max_tokens"):
        if name in params:
            params.setdefault("max_output_tokens", params.pop(name))
    for name, (group, field) in _NESTED.items():
        if name in params and isinstance(given := params.get(group) or {}, dict):
            params[group] = {field: params.pop(name)} | given
    if isinstance(choice := params.get("tool_choice"), dict) and isinstance(choice.get("function"), dict):
        params["tool_choice"] = {"type": "function", **choice["function"]}


def write(request: ModelRequest) -> Json:
    body: Json = {"input": [item for message in request.messages for item in _items(message)]}
    if request.tools:
        # Strict mode is this API's default, and it makes every optional parameter required.
        body["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": adapt(tool.parameters),
                "strict": False,
            }
            for tool in request.tools
        ]
    return body


def read(body: Json) -> Completion:
    items, reason = body.get("output") or [], ending(body)
    texts = [text for item in items if (text := _text_of(item)) is not None]
    calls = [
        read_call(item.get("call_id"), item.get("name"), item.get("arguments"))
        for item in items
        if item["type"] == "function_call"
    ]
    if reason == "completed" and not items:
        raise Garbled("a reply with neither a message nor tool calls")
    thoughts = [
        part["text"]
        for item in items
        if item["type"] == "reasoning"
        for part in item.get("content") or item.get("summary") or ()
    ]
    needed_back = any(item["type"] not in ("message", "function_call") or item.get("phase") for item in items)
    message = Message(
        role="assistant",
        content="".join(texts),
        tool_calls=calls,
        reasoning=clean("\n".join(thoughts)) or None,
        opaque={API: items} if needed_back else None,
    )
    counts = body.get("usage") or {}
    details = counts.get("input_tokens_details") or {}
    cached, written = details.get("cached_tokens"), details.get("cache_write_tokens")
    usage = read_usage(counts.get("input_tokens"), counts.get("output_tokens"), cached, written)
    return Completion(message, finish_of(reason), usage, finish_reason=reason)


def ending(body: Json) -> str:
    status, items = body.get("status") or "completed", body.get("output") or []
    if status not in ("completed", "incomplete"):
        raise Garbled(f'a reply with the status "{status}"')
    messages = [item for item in items if item["type"] == "message"]
    parts = [part for item in messages for part in item["content"]]
    if strange := unread(items, _ITEMS) or unread(parts, ("output_text", "refusal")):
        return strange
    if status == "incomplete":
        return clean(str((body.get("incomplete_details") or {}).get("reason") or status))
    phases = [item.get("phase") for item in messages if (_text_of(item) or "").strip()]
    has_calls = any(item["type"] == "function_call" for item in items)
    return "commentary" if phases[-1:] == ["commentary"] and not has_calls else status


def _items(message: Message) -> list[Json]:
    if message.role == "assistant":
        original = (message.opaque or {}).get(API, [])
        items = replay(
            message, original, text_of=_text_of, write_text=_reply, call_type="function_call", write_call=_call
        )
        # The API rejects reasoning that nothing follows.
        while items and items[-1].get("type") == "reasoning":
            items.pop()
        return items
    if own := as_sent(message, API):
        return [own]
    text, images = shown(message)
    urls = [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in images]
    content = [{"type": "input_text", "text": text}, *urls] if images else text
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": content}]
    return [{"role": message.role, "content": content}]


def _reply(text: str) -> Json:
    return {"type": "message", "role": "assistant", "content": text}


def _call(call: RequestedCall) -> Json:
    return {"type": "function_call", "call_id": call.id, "name": sendable_name(call), "arguments": sendable_text(call)}


def _text_of(item: Json) -> str | None:
    if item["type"] != "message":
        return None
    return clean("".join(part.get("text") or part.get("refusal") or "" for part in item["content"]))
