"""Calls that are not JSON. Each reader returns them as JSON values with their end, or None for another format."""

import ast
import json
import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from ..record import ToolSpec

_PYTHON_START = re.compile(r"\s*(?:\[\s*)?([\w.]+)\(")
_QUOTED_OR_CLOSER = re.compile(r"""</tool_call>|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'""")
_XML_CALL = re.compile(r"(?:<function=)?([\w.-]+)>\s*(?=<parameter=|</function>)")
_XML_PARAMETER = re.compile(r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>\s*", re.DOTALL)


def starts_python_call(text: str, tools: Collection[str]) -> bool:
    return bool(found := _PYTHON_START.match(text)) and found[1] in tools


def python_calls(text: str, start: int) -> tuple[list[Any], int] | None:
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


def xml_call(text: str, start: int, tools: list[ToolSpec]) -> tuple[list[Any], int] | None:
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
