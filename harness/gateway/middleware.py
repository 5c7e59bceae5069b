"""Edits to messages on their way to and from a server, where the SDK's client would refuse them or has no option."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

import mcp_types as mcp
from mcp.shared.exceptions import MCPError

from .pages import with_pages_named
from .questions import Waiting

Send = Callable[[Any], Awaitable[dict[str, Any]]]
ANY_VALUE, TASK = "tiltyard/structured", "tiltyard/task"
"""Keys of `_meta` that carry past the SDK what its types lack."""


async def middleware(message: Any, call_next: Send) -> dict[str, Any]:
    """One for all edits, since the SDK copies and traces the message anew for each middleware."""
    as_task = TASK in message.meta
    try:
        result = await call_next(_with_true_forms(_as_task(message) if as_task else message))
    except MCPError as error:
        if error.code == mcp.URL_ELICITATION_REQUIRED:
            raise with_pages_named(error) from None
        raise
    match result:
        case {"task": {"taskId": str(task)}} if as_task:
            return {"content": [], "_meta": {TASK: task}}
        case {"tools": list(tools)} if message.method == "tools/list":
            for tool in (each for each in tools if isinstance(each, dict)):
                _complete_schemas(tool, is_modern=bool(message.context.discover_result))
    # Only the 2026 revision allows structured content that is no object, but older servers send it too.
    if not isinstance(result.get("structuredContent"), dict | None) and isinstance(result.get("_meta", {}), dict):
        result["_meta"] = result.get("_meta", {}) | {ANY_VALUE: result.pop("structuredContent")}
    return result


def _complete_schemas(tool: dict[str, Any], *, is_modern: bool) -> None:
    """Arguments are always an object. The SDK would refuse a whole list in which one tool's schema omits that."""
    if isinstance(schema := tool.get("inputSchema") or {}, dict):
        tool["inputSchema"] = schema | {"type": "object"}
    if isinstance(schema := tool.get("outputSchema"), dict):
        # Before 2026 the SDK takes no other type, and nothing here checks a result against it.
        schema["type"] = schema.get("type", "object") if is_modern else "object"


def _as_task(message: Any) -> Any:
    """A call that is marked with `TASK` is sent as a task, and is answered with the task's id under that key."""
    meta = {key: value for key, value in message.meta.items() if key != TASK}
    return replace(message, params={**message.params, "task": {}, "_meta": meta})


def _with_true_forms(message: Any) -> Any:
    """From 2026 on, each request says what its client can do."""
    peer = (waiting := Waiting.current()) and waiting.caller and waiting.caller.peer
    if peer and not peer.answers_forms and (able := message.meta.get(key := mcp.CLIENT_CAPABILITIES_META_KEY)):
        others = {name: each for name, each in able.items() if name != "elicitation"}
        return replace(message, params={**message.params, "_meta": {**message.meta, key: others}})
    return message
