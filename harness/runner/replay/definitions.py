"""Tools' definitions as people save them, and those that only calls give away."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..._core import TOO_DEEP, Origin, nests_too_deeply
from ...record import NATIVE_SERVER, InferredTool, Tool, ToolCall
from ...scenario import read_data

_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}


def read_tools(path: Path, named_at: Origin | None = None) -> list[Tool]:
    """Read a `tools/list` result or response, one such result for each server, a list of tools, or a file of pins."""
    try:
        data = json.loads(read_data(path, named_at))
        if nests_too_deeply(data):
            raise RecursionError
    except RecursionError:
        raise Origin(path).error(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise Origin(path, error.lineno).error(f"not valid JSON: {error.msg}.") from None
    try:
        match data:
            case {"version": _, "tools": list(pinned)} if all("input_schema" in each for each in pinned):
                tools = [Tool.model_validate(each) for each in pinned]
            case {"tools": list(listed)} | {"result": {"tools": list(listed)}} | list(listed):
                tools = tools_in(listed)
            case _:
                tools = [tool for server, result in data.items() for tool in tools_in(result["tools"], server)]
    except (KeyError, TypeError, AttributeError, ValueError):
        tools = []
    if not tools:
        raise Origin(path).error('expected a tools/list result, as in {"tools": [{"name": ..., "inputSchema": ...}]}.')
    if isinstance(data, dict) and data.get("result", data).get("nextCursor"):
        raise Origin(path).error("this is one page of a longer list. Join the pages' tools, and remove nextCursor.")
    return tools


def tools_in(listed: list[Any], server: str = NATIVE_SERVER) -> list[Tool]:
    """Read definitions in MCP's shape or in any of the model APIs'. A provider's own tool has no schema."""
    tools: list[Tool] = []
    for entry in (each.get("function", each) for each in listed):
        schema = next((entry[key] for key in ("inputSchema", "input_schema", "parameters") if entry.get(key)), None)
        described = {"description": entry.get("description") or "", "annotations": entry.get("annotations")}
        if "name" in entry or "type" not in entry:
            tool = Tool(name=f"{server}.{entry['name'] + ''}", **described)
            tools.append(Tool.model_validate(dict(tool) | {"input_schema": schema}) if schema else tool)
    return tools


def inferred(calls: Iterable[ToolCall]) -> list[Tool]:
    """Return a tool for each name, with the arguments that it was given."""
    properties = defaultdict[str, dict[str, Any]](dict)
    for call in calls:
        known = properties[call.tool]
        known |= {name: _schema_of(value) for name, value in call.args.items() if not known.get(name)}
    return [InferredTool(name=name, input_schema={"properties": each}) for name, each in properties.items()]


def _schema_of(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {"properties": {name: _schema_of(each) for name, each in value.items()}}
    if isinstance(value, list):
        return {"items": _schema_of(value[0])} if value else {}
    return {"type": _JSON_TYPES[type(value)]} if type(value) in _JSON_TYPES else {}
