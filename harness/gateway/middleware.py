"""Edits to messages on their way to and from a server, where the SDK's client would refuse them or has no option."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

import mcp_types as mcp

from .questions import Waiting

Send = Callable[[Any], Awaitable[dict[str, Any]]]
ANY_VALUE, TASK = "tiltyard/structured", "tiltyard/task"
"""Keys of `_meta` that carry past the SDK what its types lack."""


async def _complete_schemas(message: Any, call_next: Send) -> dict[str, Any]:
    """Arguments are always an object. The SDK would refuse a whole list in which one tool's schema omits that."""
    result = await call_next(message)
    if message.method == "tools/list" and isinstance(tools := result.get("tools"), list):
        for tool in tools:
            if isinstance(tool, dict) and isinstance(schema := tool.get("inputSchema") or {}, dict):
                tool["inputSchema"] = schema | {"type": "object"}
            if isinstance(tool, dict) and isinstance(schema := tool.get("outputSchema"), dict):
                # Before 2026 the SDK takes no other type, and nothing here checks a result against it.
                schema["type"] = schema.get("type", "object") if message.context.discover_result else "object"
    return result


async def _take_any_value(message: Any, call_next: Send) -> dict[str, Any]:
    """Only the 2026 revision allows structured content that is no object, but older servers send it too."""
    result = await call_next(message)
    if not isinstance(result.get("structuredContent"), dict | None) and isinstance(result.get("_meta", {}), dict):
        result["_meta"] = result.get("_meta", {}) | {ANY_VALUE: result.pop("structuredContent")}
    return result


async def _start_task(message: Any, call_next: Send) -> dict[str, Any]:
    """Send a call that is marked with `TASK` as a task, and answer with the task's id under that key."""
    if TASK not in message.meta:
        return await call_next(message)
    meta = {key: value for key, value in message.meta.items() if key != TASK}
    match result := await call_next(replace(message, params={**message.params, "task": {}, "_meta": meta})):
        case {"task": {"taskId": str(task)}}:
            return {"content": [], "_meta": {TASK: task}}
    return result


async def _announce_forms_truly(message: Any, call_next: Send) -> dict[str, Any]:
    """From 2026 on, each request says what its client can do."""
    peer = (waiting := Waiting.current()) and waiting.caller and waiting.caller.peer
    if peer and not peer.answers_forms and (able := message.meta.get(key := mcp.CLIENT_CAPABILITIES_META_KEY)):
        others = {name: each for name, each in able.items() if name != "elicitation"}
        message = replace(message, params={**message.params, "_meta": {**message.meta, key: others}})
    return await call_next(message)


MIDDLEWARE = (_complete_schemas, _take_any_value, _start_task, _announce_forms_truly)
