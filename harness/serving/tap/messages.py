"""Anthropic's Messages API, as an agent speaks it."""

import json
from collections.abc import Iterator

from ...models import anthropic as anthropic_format
from ...record import Completion, Message, ModelRequest, Usage
from .dialect import Asked, Dialect, Json, Unsupported, new_id, result, whole

_ENDINGS = {"length": "max_tokens", "filtered": "refusal"}
_STREAMED = {"text": ("text",), "thinking": ("thinking", "signature")}


class Messages(Dialect):
    api = anthropic_format.API
    path = "/messages"
    conversation_fields = ("messages", "system", "thread")
    hosted_fields = ("mcp_servers", "container", "fallbacks", "resumption", "compaction")

    def _read(self, asked: Asked) -> None:
        if earlier := (asked.body.get("thread") or {}).get("previous_message_id"):
            kept = self._recalled(earlier)
            asked.body = kept | asked.body | {"messages": kept["messages"] + asked.body["messages"]}
        if system := asked.body.get("system"):
            asked.messages.append(self._spoken("system", system, _blocks(system)))
        asked.messages += self._each(asked.body["messages"], self._messages)
        for tool in asked.body.get("tools") or ():
            if tool.get("type") not in (None, "custom"):
                raise Unsupported(f'a tool of the type "{tool["type"]}"')
            asked.offer(tool["name"], tool.get("description"), tool["input_schema"], tool)

    def _messages(self, turn: Json) -> Iterator[Message]:
        role, blocks = turn["role"], _blocks(turn["content"])
        if role == "assistant":
            yield whole(anthropic_format.read({"stop_reason": "end_turn", "content": blocks}))
            return
        for block in blocks:
            if block["type"] == "tool_result":
                yield result(block["tool_use_id"], block.get("content"), is_error=bool(block.get("is_error")))
        if rest := [block for block in blocks if block["type"] != "tool_result"]:
            yield self._spoken("system" if role == "system" else "user", rest, rest)

    def write(self, asked: Asked, completion: Completion) -> Json:
        turns = anthropic_format.write(ModelRequest([completion.message]))["messages"]
        name, usage = new_id("msg"), completion.usage or Usage()
        if asked.body.get("thread"):
            kept = {key: asked.body.get(key) for key in ("system", "tools")}
            self._stored[name] = kept | {"messages": asked.body["messages"] + turns}
            self.last_stored = name
        return {
            "id": name,
            "type": "message",
            "role": "assistant",
            "model": str(asked.body.get("model")),
            "content": [block for turn in turns for block in turn["content"]],
            "stop_reason": _ENDINGS.get(completion.finish, "tool_use" if completion.message.tool_calls else "end_turn"),
            "stop_sequence": None,
            "usage": {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens},
        }

    def stream(self, asked: Asked, reply: Json) -> Iterator[Json | str]:
        yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
        for index, block in enumerate(reply["content"]):
            fields = _STREAMED.get(block["type"], ())
            opening = block | dict.fromkeys(fields, "")
            deltas = [{"type": f"{name}_delta", name: block.get(name, "")} for name in fields]
            if block["type"] == "tool_use":
                opening["input"] = {}
                deltas.append({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
            yield {"type": "content_block_start", "index": index, "content_block": opening}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": reply["usage"]}
        yield {"type": "message_stop"}

    def error(self, message: str) -> Json:
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
