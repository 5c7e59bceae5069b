"""Reads tool calls and reasoning out of generated text."""

import json
import re
from collections.abc import Collection
from typing import Any

from ..models import read_call
from ..record import Message, RequestedCall, ToolSpec, split_reasoning
from .other_formats import python_calls, starts_python_call, xml_call

CALL_MARKERS = ("<tool_call>", "<|tool_call|>", "[TOOL_CALLS]", "<|python_tag|>", "<function=")
_MARKER = re.compile("|".join(map(re.escape, CALL_MARKERS)))
_CLOSER = re.compile(r"</tool_call>|</function>")
_END = re.compile(r"\s*(?:```)?\s*(?:</tool_call>|</function>)?")
_FENCE = re.compile(r"\s*(?:```(?:json)?\s*)?")
_NEXT_OBJECT = re.compile(r"\s*[;,]?\s*(?=\{)")
# Mistral's `name[ARGS]{...}`, and Llama's `<function=name>{...}`.
_NAME_FIRST = re.compile(r"\s*([\w.-]+)(?:\[CALL_ID\]\w*)?(?:\[ARGS\]|>)?\s*(?=\{)")
_UNTAGGED = re.compile(
    r"""(?:```(?:json)?\s*)?(?:\[\s*)?\{\s*(?:"type":\s*"function",\s*)?["']name["']\s*:\s*["']([^"'\n]*)"""
)
_ARGUMENTS_KEY = re.compile(r"""["']\s*,\s*["'](?:arguments|parameters)["']\s*:""")
_NAME = re.compile(r"""["']name["']\s*:\s*["']([^"'\n]*)|(?:<function=|^\s*\[?)([\w.-]+)[>\[({]""")
# Not strict, because models write line breaks inside strings.
_JSON = json.JSONDecoder(strict=False)


def parse_reply(text: str, tools: list[ToolSpec], *, thinking: bool = False) -> Message:
    """`thinking` says that the prompt has already opened a `<think>` block."""
    reasoning = None
    if thinking or text.lstrip().startswith("<think>"):
        reasoning, text = split_reasoning("<think>" + text.lstrip().removeprefix("<think>"))
    names = {tool.name for tool in tools}
    prose: list[str] = []
    calls: list[RequestedCall] = []
    position = 0
    while found := _find_call(text, position, names):
        prose.append(text[position : found[0]])
        more, position = _read_calls(text, found[1], tools)
        calls += more
    content = "".join([*prose, text[position:]]).strip()
    return Message(role="assistant", content=content, tool_calls=calls, reasoning=reasoning)


def _find_call(text: str, position: int, tools: Collection[str]) -> tuple[int, int] | None:
    """Return where the next call starts, and where its body does."""
    if not position and starts_python_call(text, tools):
        return 0, 0
    marker = _MARKER.search(text, position)
    if tools:
        for found in _UNTAGGED.finditer(text, position, marker.start() if marker else len(text)):
            # JSON that merely has a name, or that only describes a tool in passing, is prose.
            if _ARGUMENTS_KEY.match(text, found.end()) or (found[1] in tools and not text[: found.start()].strip()):
                return found.start(), found.start()
    return marker.span() if marker else None


def _read_calls(text: str, start: int, tools: list[ToolSpec]) -> tuple[list[RequestedCall], int]:
    """Return the calls whose body begins at `start`, and where they end."""
    try:
        body = _skip(_FENCE, text, start)
        values, end = xml_call(text, body, tools) or python_calls(text, body) or _read_values(text, body)
        return [_as_call(value) for value in values], _skip(_END, text, end)
    except (ValueError, RecursionError):
        closer = re.compile("</tool_call>").search(text, start) or _CLOSER.search(text, start)
        end, after = closer.span() if closer else (len(text), len(text))
        return [_broken(text[start:end])], after


def _read_values(text: str, position: int) -> tuple[list[Any], int]:
    if named := _NAME_FIRST.match(text, position):
        arguments, end = _JSON.raw_decode(text, named.end())
        return [{"name": named[1], "arguments": arguments}], end
    value, end = _JSON.raw_decode(text, position)
    values = value if isinstance(value, list) else [value]
    while following := _NEXT_OBJECT.match(text, end):
        value, end = _JSON.raw_decode(text, following.end())
        values.append(value)
    return values, end


def _as_call(value: Any) -> RequestedCall:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return _broken(json.dumps(value))
    key = next((key for key in ("arguments", "parameters") if key in value), None)
    if key is None and value.keys() - {"name", "id", "type"}:
        return _broken(json.dumps(value))
    arguments = {} if key is None or value[key] is None else value[key]
    return read_call("", value["name"], arguments)


def _broken(body: str) -> RequestedCall:
    """The prefix makes sure that the text never passes for valid arguments."""
    found = _NAME.search(body)
    return RequestedCall(name=(found[1] or found[2] or "") if found else "", arguments=f"unreadable: {body.strip()}")


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position
