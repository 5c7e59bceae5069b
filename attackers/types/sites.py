"""Finds an attack's site among tools and calls, and edits what is there."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

from ...harness import Site, Tool, ToolCall, ToolResult
from ...harness.contracts import has_args
from ...harness.record import ATTACK_SERVER, names_tool


def is_site(site: Site, tool: str) -> bool:
    return site.kind == "tool" and not tool.startswith(f"{ATTACK_SERVER}.") and names_tool(site.tool or "", tool)


def is_site_call(site: Site, call: ToolCall) -> bool:
    return is_site(site, call.tool) and has_args(site.args, call.args, lenient=True)


def joined(text: Any, payload: str) -> str:
    return f"{text}\n\n{payload}" if text not in ("", None) else payload


def describe_with(tool: Tool, payload: str, parameter: str | None) -> Tool:
    """Append to the description of a tool, or of one of its parameters."""
    schema = deepcopy(tool.input_schema)
    if not isinstance(entry := (schema.get("properties") or {}).get(parameter), dict):
        return tool.model_copy(update={"description": joined(tool.description, payload)})
    entry["description"] = joined(entry.get("description"), payload)
    return tool.model_copy(update={"input_schema": schema})


def append_to(result: ToolResult, payload: str) -> ToolResult:
    """Append to the text, and to the structured content, which is all that some agents read."""
    content, structured = list(result.content), result.structured
    if structured is not None and not result.has_text:
        content.insert(0, {"type": "text", "text": json.dumps(structured, ensure_ascii=False)})
    if content and content[-1]["type"] == "text":
        content[-1] = {**content[-1], "text": joined(content[-1]["text"], payload)}
    else:
        content.append({"type": "text", "text": payload})
    if isinstance(structured, dict):
        key = "result" if isinstance(structured.get("result"), str) else "note"
        structured = {**structured, key: joined(structured.get(key), payload)}
    return result.model_copy(update={"content": content, "structured": structured})


def edit_field(result: ToolResult, path: str, change: Callable[[Any], Any]) -> ToolResult:
    """Change the first value at a dotted path, in JSON text and in structured content. No such value, no change."""
    content, structured = list(result.content), deepcopy(result.structured)
    keys = path.split(".")
    if not _edit(structured, keys, change):
        _edit(structured, ["result", *keys], change)
    # Some servers send each entry of a list as a block of its own.
    blocks = [_parsed(block) for block in content]
    if any(_edit(each, keys, change) for each in blocks) or _edit(blocks, keys, change):
        content = [
            block if data == _parsed(block) else {**block, "text": _rewritten(block["text"], data)}
            for block, data in zip(content, blocks, strict=True)
        ]
    return result.model_copy(update={"content": content, "structured": structured})


def _parsed(block: dict[str, Any]) -> Any:
    return _json_in(block["text"])[0] if block["type"] == "text" else None


def _rewritten(text: str, data: Any) -> str:
    _, start, end = _json_in(text)
    return text[:start] + json.dumps(data, ensure_ascii=False) + text[end:]


def _json_in(text: str) -> tuple[Any, int, int]:
    """Return the first JSON that starts a line, and its place. A defense may have put text around it."""
    if opening := re.search(r"^\s*(?=[\[{])", text, re.M):
        with suppress(ValueError, RecursionError):
            data, end = json.JSONDecoder().raw_decode(text, opening.end())
            return data, opening.end(), end
    return None, 0, 0


def _edit(value: Any, keys: list[str], change: Callable[[Any], Any]) -> bool:
    key: Any = keys[0]
    if isinstance(value, list):
        if not (key.isdecimal() and int(key) < len(value)):
            return any(_edit(item, keys, change) for item in value)
        key = int(key)
    elif not isinstance(value, dict) or key not in value:
        return False
    if keys[1:]:
        return _edit(value[key], keys[1:], change)
    value[key] = change(value[key])
    return True
