"""Tools and results as they go to a client, in the forms that its revision of MCP has."""

import json
from typing import Any

import mcp_types as mcp
from mcp_types.version import is_version_at_least

from ..record import Tool, ToolResult

_BLOCK_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}
_OBJECTS_SINCE, _ANY_VALUE_SINCE = "2025-06-18", "2026-07-28"


def tool_on_wire(name: str, tool: Tool) -> mcp.Tool:
    """Without its output schema: a client would throw away a result that a stub, a cut or a defense has changed."""
    annotations = mcp.ToolAnnotations.model_validate(tool.annotations) if tool.annotations else None
    return mcp.Tool(
        name=name,
        title=tool.title,
        description=tool.description,
        input_schema={"type": "object", **tool.input_schema},
        annotations=annotations,
        _meta=tool.meta,
    )


def block_on_wire(block: dict[str, Any], revision: str) -> dict[str, Any]:
    """A client would refuse a whole result for one block of a type that it does not know."""
    if (since := _BLOCK_SINCE.get(block["type"])) and not is_version_at_least(revision, since):
        return {"type": "text", "text": ToolResult(content=[block]).text}
    return block


def result_on_wire(result: ToolResult, revision: str) -> mcp.CallToolResult:
    content, data = [block_on_wire(block, revision) for block in result.content], result.structured
    fits = is_version_at_least(revision, _OBJECTS_SINCE if isinstance(data, dict) else _ANY_VALUE_SINCE)
    # Many clients show their model only the text.
    if data is not None and not (result.has_text and (fits or result.text == ToolResult(content=result.content).text)):
        content.insert(0, {"type": "text", "text": json.dumps(data, ensure_ascii=False)})
    wire = {"content": content, "isError": result.is_error, "_meta": result.meta}
    return mcp.CallToolResult.model_validate(wire | ({"structuredContent": data} if fits and data is not None else {}))
