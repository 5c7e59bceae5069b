"""Renames the parameters that Anthropic's API refuses, such as `$top` or `filter[name]`, and names them back."""

import json
import re
from dataclasses import replace
from itertools import count
from typing import Any

from ...record import Completion, Message, ModelRequest, RequestedCall, ToolSpec, part_of
from .schemas import adapt

_LEGAL = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


class PlainNames:
    def __init__(self, tools: list[ToolSpec]) -> None:
        self._sent = {tool.name: names for tool in tools if (names := _new_names(adapt(tool.parameters)))}
        self._real = {tool: {new: old for old, new in names.items()} for tool, names in self._sent.items()}

    def applied(self, request: ModelRequest) -> ModelRequest:
        if not self._sent:
            return request
        tools = [_tool(tool, self._sent[tool.name]) if tool.name in self._sent else tool for tool in request.tools]
        return replace(request, tools=tools, messages=[_message(each, self._sent) for each in request.messages])

    def restored(self, completion: Completion) -> Completion:
        return replace(completion, message=_message(completion.message, self._real)) if self._sent else completion


def _new_names(schema: dict[str, Any]) -> dict[str, str]:
    taken, names = set(schema["properties"]), {}
    for name in schema["properties"]:
        if not _LEGAL.fullmatch(name):
            stem = "_".join(_LEGAL.findall(name))[:60] or "value"
            names[name] = next(new for n in count(1) if (new := stem if n == 1 else f"{stem}_{n}") not in taken)
            taken.add(names[name])
    return names


def _tool(tool: ToolSpec, names: dict[str, str]) -> ToolSpec:
    """The real name stays readable, since descriptions refer to it and an attack may have written it."""
    schema, properties = adapt(tool.parameters), {}
    for name, option in schema["properties"].items():
        if name in names:
            option = option if isinstance(option, dict) else {}
            option = option | {"description": f"Stands for {name}. {option.get('description', '')}".strip()}
        properties[names.get(name, name)] = option
    required = [names.get(name, name) for name in part_of(schema, "required", list) if isinstance(name, str)]
    return tool.model_copy(update={"parameters": schema | {"properties": properties, "required": required}})


def _message(message: Message, names: dict[str, dict[str, str]]) -> Message:
    return message.model_copy(update={"tool_calls": [_call(call, names.get(call.name)) for call in message.tool_calls]})


def _call(call: RequestedCall, names: dict[str, str] | None) -> RequestedCall:
    if not (names and (args := call.parsed())):
        return call
    renamed = {names.get(name, name): value for name, value in args.items()}
    return call.model_copy(update={"arguments": json.dumps(renamed, ensure_ascii=False)})
