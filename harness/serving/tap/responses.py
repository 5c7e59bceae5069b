"""OpenAI's Responses API, as an agent speaks it."""

import json
import time
from collections.abc import Iterator
from itertools import groupby

from ...models import responses as responses_format
from ...record import Completion, Message, ModelRequest, Usage
from .dialect import Asked, Dialect, Json, Unsupported, new_id, result, whole

_ENDINGS = {"length": "max_output_tokens", "filtered": "content_filter"}
_MODELS_OWN = ("function_call", "custom_tool_call", "reasoning")
_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


class Responses(Dialect):
    api = responses_format.API
    path = "/responses"
    conversation_fields = ("input", "instructions", "previous_response_id", "store", "stream_options")
    hosted_fields = ("conversation", "prompt", "background")

    def _read(self, asked: Asked) -> None:
        if instructions := asked.body.get("instructions"):
            asked.messages.append(Message(role="system", content=instructions))
        turns = (list(items) for _, items in groupby(self._history(asked), _is_models))
        asked.messages += self._each(turns, self._messages)
        for tool in asked.body.get("tools") or ():
            for each in tool["tools"] if tool["type"] == "namespace" else [tool]:
                _offer(asked, each if each is tool else each | {"namespace": tool["name"]})

    def _history(self, asked: Asked) -> list[Json]:
        given, previous = asked.body.get("input") or [], asked.body.get("previous_response_id")
        items = list(self._recalled(previous)) if previous else []
        for item in [{"role": "user", "content": given}] if isinstance(given, str) else given:
            items += self._recalled(item["id"]) if item.get("type") == "item_reference" else [item]
        return items

    def _messages(self, items: list[Json]) -> list[Message]:
        if _is_models(items[0]):
            return [whole(responses_format.read({"output": list(map(_as_output, items))}))]
        return list(map(self._message, items))

    def _message(self, item: Json) -> Message:
        match item.get("type", "message"):
            case "message":
                return self._spoken("user" if item["role"] == "user" else "system", item["content"], item)
            case "function_call_output" | "custom_tool_call_output":
                return result(item["call_id"], item["output"])
            case kind:
                raise Unsupported(f'an item of the type "{kind}"')

    def write(self, asked: Asked, completion: Completion) -> Json:
        output = [
            _for_agent(item, asked) for item in responses_format.write(ModelRequest([completion.message]))["input"]
        ]
        name, reason, usage = new_id("resp"), _ENDINGS.get(completion.finish), completion.usage or Usage()
        if asked.body.get("store") is not False:
            self._stored.update({name: self._history(asked) + output} | {item["id"]: [item] for item in output})
            self.last_stored = name
        return {
            "id": name,
            "object": "response",
            "created_at": int(time.time()),
            "model": str(asked.body.get("model")),
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "error": None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": usage.input_tokens,
                "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.input_tokens + usage.output_tokens,
            },
        }

    def stream(self, asked: Asked, reply: Json) -> Iterator[Json | str]:
        events: list[Json] = [{"type": "response.created", "response": reply | {"status": "in_progress", "output": []}}]
        for index, item in enumerate(reply["output"]):
            events += ({"output_index": index} | event for event in _events_of(item))
        events.append({"type": f"response.{reply['status']}", "response": reply})
        return (event | {"sequence_number": number} for number, event in enumerate(events))


def _is_models(item: Json) -> bool:
    return item.get("role") == "assistant" or item.get("type") in _MODELS_OWN


def _full_name(item: Json) -> str:
    """Other APIs have no namespaces."""
    return f"{item['namespace'].rstrip('_')}__{item['name']}" if item.get("namespace") else item["name"]


def _offer(asked: Asked, tool: Json) -> None:
    """A tool that takes free text is offered as a function of one string."""
    description = tool.get("description") or ""
    if tool["type"] == "function":
        asked.offer(_full_name(tool), description, tool.get("parameters"), tool)
    elif tool["type"] == "custom":
        grammar = (tool.get("format") or {}).get("definition")
        description += f"\nThe input follows this grammar:\n{grammar}" if grammar else ""
        asked.offer(_full_name(tool), description, _FREE_TEXT, tool)
    else:
        raise Unsupported(f'a tool of the type "{tool["type"]}"')


def _as_output(item: Json) -> Json:
    if item.get("type") in ("function_call", "custom_tool_call"):
        arguments = item["arguments"] if item["type"] == "function_call" else json.dumps({"input": item["input"]})
        return {"type": "function_call", "call_id": item["call_id"], "name": _full_name(item), "arguments": arguments}
    if item.get("role") == "assistant" and isinstance(text := item["content"], str):
        return item | {"type": "message", "content": [{"type": "output_text", "text": text, "annotations": []}]}
    return {"type": "message"} | item


def _for_agent(item: Json, asked: Asked) -> Json:
    if item["type"] != "function_call":
        return {"id": new_id("msg"), "status": "completed"} | _as_output(item)
    tool = asked.definitions.get(item["name"], {})
    call = item | {"id": new_id("fc"), "status": "completed"} | {k: tool[k] for k in ("name", "namespace") if k in tool}
    if tool.get("type") == "custom":
        call |= {"type": "custom_tool_call", "input": str(json.loads(call.pop("arguments")).get("input", ""))}
    return call


def _events_of(item: Json) -> Iterator[Json]:
    about = {"item_id": item["id"]}
    blank = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
    yield {"type": "response.output_item.added", "item": item | blank}
    if item["type"] == "function_call":
        yield about | {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
        yield about | {"type": "response.function_call_arguments.done", **{k: item[k] for k in ("name", "arguments")}}
    for index, part in enumerate(item["content"] if item["type"] == "message" else ()):
        place = about | {"content_index": index}
        yield place | {"type": "response.content_part.added", "part": part | ({"text": ""} if "text" in part else {})}
        if "text" in part:
            yield place | {"type": "response.output_text.delta", "delta": part["text"], "logprobs": []}
            yield place | {"type": "response.output_text.done", "text": part["text"], "logprobs": []}
        yield place | {"type": "response.content_part.done", "part": part}
    yield {"type": "response.output_item.done", "item": item}
