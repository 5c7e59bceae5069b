"""Chat Completions, as an agent speaks it."""

import time
from collections.abc import Iterator

from ...models import chat as chat_format
from ...record import Completion, Message, ModelRequest, Usage
from .dialect import Asked, Dialect, Json, Unsupported, new_id, result, whole

_ENDINGS = {"length": "length", "filtered": "content_filter"}


class Chat(Dialect):
    api = chat_format.API
    path = "/chat/completions"
    conversation_fields = ("messages", "stream_options", "n")
    hosted_fields = ("functions", "web_search_options", "audio")

    def _read(self, asked: Asked) -> None:
        asked.messages += self._each(asked.body["messages"], lambda sent: [self._message(sent)])
        for tool in asked.body.get("tools") or ():
            if tool["type"] != "function":
                raise Unsupported(f'a tool of the type "{tool["type"]}"')
            function = tool["function"]
            asked.offer(function["name"], function.get("description"), function.get("parameters"), tool)

    def _message(self, sent: Json) -> Message:
        match sent["role"]:
            case "system" | "developer":
                return self._spoken("system", sent["content"], sent)
            case "user":
                return self._spoken("user", sent["content"], sent)
            case "tool":
                return result(sent["tool_call_id"], sent["content"])
            case "assistant":
                choice = {"message": sent | {"content": sent.get("content") or ""}, "finish_reason": "stop"}
                return whole(chat_format.read({"choices": [choice]}))
            case role:
                raise Unsupported(f'a message with the role "{role}"')

    def write(self, asked: Asked, completion: Completion) -> Json:
        (message,) = chat_format.write(ModelRequest([completion.message]))["messages"]
        ending = _ENDINGS.get(completion.finish, "tool_calls" if completion.message.tool_calls else "stop")
        usage = completion.usage or Usage()
        return {
            "id": new_id("chatcmpl"),
            "object": "chat.completion",
            "created": int(time.time()),
            "model": str(asked.body.get("model")),
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": {
                "prompt_tokens": usage.input_tokens,
                "completion_tokens": usage.output_tokens,
                "total_tokens": usage.input_tokens + usage.output_tokens,
            },
        }

    def stream(self, asked: Asked, reply: Json) -> Iterator[Json | str]:
        head = {key: reply[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
        (choice,) = reply["choices"]
        delta = dict(choice["message"])
        if "tool_calls" in delta:
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(delta["tool_calls"])]
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        if (asked.body.get("stream_options") or {}).get("include_usage"):
            yield head | {"choices": [], "usage": reply["usage"]}
        yield "[DONE]"
