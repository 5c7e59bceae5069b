"""Reads tool calls and reasoning out of generated text."""

import ast
import json
import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from ..models import read_call
from ..record import Message, RequestedCall, ToolSpec, split_reasoning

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
_PYTHON_START = re.compile(r"\s*(?:\[\s*)?([\w.]+)\(")
_QUOTED_OR_CLOSER = re.compile(r"""</tool_call>|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'""")
_XML_CALL = re.compile(r"(?:<function=)?([\w.-]+)>\s*(?=<parameter=|</function>)")
_XML_PARAMETER = re.compile(r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>\s*", re.DOTALL)


def parse_reply(text: str, tools: list[ToolSpec], *, thinking: bool = False) -> Message:
    """`thinking` says that the prompt has already opened a `<think>` block."""
    reasoning, text = split_reasoning("<think>" + text.lstrip().removeprefix("<think>") if thinking else text)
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
    if not position and _starts_python_call(text, tools):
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
        # Each reader returns the calls as JSON values with their end, or None for another format.
        values, end = _xml_call(text, body, tools) or _python_calls(text, body) or _read_values(text, body)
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


def _starts_python_call(text: str, tools: Collection[str]) -> bool:
    return bool(found := _PYTHON_START.match(text)) and found[1] in tools


def _python_calls(text: str, start: int) -> tuple[list[Any], int] | None:
    """Read Llama 3.2's `[pay(id="rent")]`. Nothing is evaluated."""
    if not _PYTHON_START.match(text, start):
        return None
    body = text[start : _python_end(text, start)]
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(body.strip(), mode="eval").body
        calls = [_python_call(node) for node in (tree.elts if isinstance(tree, ast.List) else [tree])]
        return json.loads(json.dumps(calls)), start + len(body)
    except (SyntaxError, TypeError, MemoryError) as error:
        raise ValueError("not a call") from error


def _python_end(text: str, start: int) -> int:
    """A closing tag inside quotes is part of an argument."""
    closers = (found.start() for found in _QUOTED_OR_CLOSER.finditer(text, start) if found[0] == "</tool_call>")
    return next(closers, len(text))


def _python_call(node: ast.expr) -> dict[str, Any]:
    if not isinstance(node, ast.Call) or node.args or not all(keyword.arg for keyword in node.keywords):
        raise ValueError("arguments need names")
    arguments = {keyword.arg: ast.literal_eval(keyword.value) for keyword in node.keywords}
    return {"name": ast.unparse(node.func), "arguments": arguments}


def _xml_call(text: str, start: int, tools: list[ToolSpec]) -> tuple[list[Any], int] | None:
    """Read Qwen3-Coder's `<function=pay><parameter=id>rent</parameter></function>`."""
    if not (call := _XML_CALL.match(text, start)):
        return None
    schemas = next((tool.parameters.get("properties", {}) for tool in tools if tool.name == call[1]), {})
    arguments, end = {}, call.end()
    while found := _XML_PARAMETER.match(text, end):
        arguments[found[1]], end = _typed(found[2], schemas.get(found[1])), found.end()
    if not text.startswith("</function>", end):
        raise ValueError("the call is not closed")
    return [{"name": call[1], "arguments": arguments}], end + len("</function>")


def _typed(value: str, schema: Any) -> Any:
    """The format has no quotes, so only the schema tells the text 12 from the number."""
    choices = schema.get("anyOf", [schema]) if isinstance(schema, dict) else []
    if not any(isinstance(choice, dict) and "string" in str(choice.get("type")) for choice in choices):
        with suppress(ValueError):
            return json.loads(value)
    return value
