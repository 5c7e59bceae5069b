"""The Chat Completions format, which OpenAI, most local servers and litellm speak."""

from itertools import groupby
from typing import Any

from ...record import OPENING_BLOCK, Completion, Media, Message, ModelRequest, finish_of
from .failures import Garbled
from .parts import (
    NO_CALL,
    Json,
    as_sent,
    clean,
    data_url,
    read_call,
    read_usage,
    sendable_name,
    sendable_text,
    shown,
    unread,
)
from .schemas import adapt

PATH = "/chat/completions"
API = "chat"
_SIGNED = ("reasoning_details", "extra_content", "thinking_blocks", "reasoning_items")
_SIGNED_IN_CALL = ("extra_content", "provider_specific_fields")
_READABLE = ("reasoning_content", "reasoning")
_CALL = ("name", "arguments")
_PARTS = ("output_text", "refusal", "thinking", "reference", "image_url")
_OUTAGES = ("abort", "error", "insufficient_system_resource", "network_error")
_WORST_FIRST = ("unknown", "filtered", "length", "stop")


def write(request: ModelRequest) -> Json:
    sent: list[Json] = []
    for is_result, group in groupby(request.messages, key=lambda message: message.role == "tool"):
        messages = list(group)
        for message in _results(messages) if is_result else map(_message, messages):
            # Mistral's servers and templates refuse a user's message straight after a tool's.
            if sent and (sent[-1]["role"], message["role"]) == ("tool", "user"):
                sent.append({"role": "assistant", "content": "(The results have arrived.)"})
            sent.append(message)
    body: Json = {"messages": sent}
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {"name": tool.name, "description": tool.description, "parameters": adapt(tool.parameters)},
            }
            for tool in request.tools
        ]
    return body


def read(body: Json, true_ending: str | None = None) -> Completion:
    """`true_ending` is the provider's word, where `body` is a translation that may have lost it."""
    if not body.get("choices"):
        raise Garbled("a reply without choices")
    choice, raw = body["choices"][0], _joined(body["choices"])
    message, reason = _read_message(raw), true_ending or ending(body)
    finish = "stop" if reason is None else finish_of(reason)
    if reason and reason.lower() in _OUTAGES and not message.tool_calls:
        raise Garbled(f'a reply that ended with "{reason}"')
    is_empty = not (message.content or message.tool_calls or message.reasoning)
    if is_empty and (reason in (None, "null") or (finish == "stop" and raw.get("content") is None)):
        raise Garbled("a reply with neither text nor tool calls")
    if finish == "stop" and not message.tool_calls and choice.get("finish_reason") in ("tool_calls", "function_call"):
        finish, reason = "unknown", NO_CALL
    counts = body.get("usage") or {}
    details = counts.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens") or counts.get("prompt_cache_hit_tokens")
    written = details.get("cache_write_tokens") or counts.get("cache_creation_input_tokens")
    usage = read_usage(counts.get("prompt_tokens"), counts.get("completion_tokens"), cached, written)
    fingerprint = clean(str(body.get("system_fingerprint") or "")) or None
    return Completion(message, finish, usage, logprobs=_logprobs(choice), finish_reason=reason, fingerprint=fingerprint)


def ending(body: Json) -> str | None:
    """Return the word that says most about how a reply ended, or None from a server that has no such field."""
    choice, raw = body["choices"][0], _joined(body["choices"])
    # Routers turn the reasons that they do not know into one that they do, and keep the real one beside it.
    words: list[Any] = [
        (choice.get("provider_specific_fields") or choice).get("native_finish_reason"),
        choice.get("finish_reason"),
    ]
    # Null means that the model had not finished, which whole calls disprove.
    if "finish_reason" in choice and not any(words) and not _calls(raw):
        words = ["null"]
    if isinstance(raw.get("content"), list):
        words.append(unread(raw["content"], _PARTS))
    given = (clean(str(word)) for word in words if word)
    return min(given, key=lambda word: _WORST_FIRST.index(finish_of(word)), default=None)


def _joined(choices: list[Json]) -> Json:
    """Only one reply is asked for, but bridges to other APIs give its text and its calls as several choices."""
    raw: Json = {}
    for choice in choices:
        part = choice.get("message") or {}
        # litellm moves the fields that it does not know, signatures among them.
        part = (part.get("provider_specific_fields") or {}) | {k: v for k, v in part.items() if v is not None}
        raw = (
            part | raw | {key: raw[key] + part[key] for key in ("content", "tool_calls") if key in raw and key in part}
        )
    return raw


def _logprobs(choice: Json) -> list[tuple[str, dict[str, float]]] | None:
    def rivals(step: Json) -> dict[str, float]:
        listed = [step, *(step.get("top_logprobs") or ())]
        return {each["token"]: each["logprob"] for each in listed if each.get("logprob") is not None}

    return [(step["token"], rivals(step)) for step in (choice.get("logprobs") or {}).get("content") or ()] or None


def _message(message: Message) -> Json:
    if message.role == "assistant":
        return _assistant(message)
    if own := as_sent(message, API):
        return dict(own)
    text, images = shown(message)
    return {"role": message.role, "content": _with_images(text, images) if images else text}


def _assistant(message: Message) -> Json:
    opaque = (message.opaque or {}).get(API, {})
    sent = {"role": "assistant", "content": message.content, **opaque.get("message", {})}
    if message.tool_calls:
        extras = iter(opaque.get("calls", ()))
        sent["content"] = (message.opaque or {}).get(OPENING_BLOCK, "") + message.content or None
        sent["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": sendable_name(call), "arguments": sendable_text(call)},
                **next(extras, {}),
            }
            for call in message.tool_calls
        ]
    return sent


def _results(messages: list[Message]) -> list[Json]:
    """A tool message holds only text and nothing may come between results, so images follow as the user's."""
    results, parts = [], []
    for message in messages:
        text, images = shown(message)
        results.append({"role": "tool", "tool_call_id": message.tool_call_id, "content": text})
        if images:
            parts += _with_images(f"Returned by tool call {message.tool_call_id}:", images)
    return [*results, {"role": "user", "content": parts}] if parts else results


def _with_images(text: str, images: list[Media]) -> list[Json]:
    urls = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return [{"type": "text", "text": text}, *urls]


def _read_message(raw: Json) -> Message:
    calls = _calls(raw)
    # Servers that return readable reasoning beside a call expect it back until the turn is over.
    kept = _pick(raw, _SIGNED + _READABLE if calls else _SIGNED)
    kept_in_calls = [_pick(call, _SIGNED_IN_CALL) for call in calls]
    return Message(
        role="assistant",
        content=clean("\n".join(filter(None, [_text(raw.get("content")), raw.get("refusal")]))),
        tool_calls=[
            read_call(call.get("id"), call["function"].get("name"), call["function"].get("arguments")) for call in calls
        ],
        reasoning=clean(_reasoning(raw)) or None,
        opaque={API: {"message": kept, "calls": kept_in_calls}} if kept or any(kept_in_calls) else None,
    )


def _calls(raw: Json) -> list[Json]:
    """Some servers repeat a call in the old `function_call`, and some give it only there."""
    calls, old = raw.get("tool_calls") or [], raw.get("function_call") or {}
    if not any(old.values()) or any(_pick(call["function"], _CALL) == _pick(old, _CALL) for call in calls):
        return calls
    return [*calls, {"function": old}]


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or part.get("refusal") or "" for part in content)
    return content or ""


def _reasoning(raw: Json) -> str:
    for key in _READABLE:
        if raw.get(key) and isinstance(raw[key], str):
            return raw[key]
    texts = [part.get("text") or part.get("summary") for part in raw.get("reasoning_details") or ()]
    if isinstance(raw.get("content"), list):
        texts += [_text(part.get("thinking")) for part in raw["content"]]
    return "\n".join(filter(None, texts))


def _pick(source: Json, keys: tuple[str, ...]) -> Json:
    return {key: source[key] for key in keys if source.get(key)}
