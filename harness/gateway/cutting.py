"""Bounds the size of a result, visibly, and makes all its text readable."""

import base64
import json
import re
import string
from typing import Any

from .._core import nests_too_deeply
from ..record import ToolResult, image_in

_IN_KEYS = (string.ascii_letters + string.digits + "_.~+/=-").encode()
_LONGEST_KEY = 200
_MEDIA_BYTES = 5_000_000
_TEXTUAL = re.compile(r"text/|application/([\w.-]+\+)?(json|xml|yaml)\b", re.I)


def decoded(result: ToolResult) -> ToolResult:
    if all(block["type"] != "resource" for block in result.content):
        return result
    return result.model_copy(update={"content": list(map(_decoded, result.content))})


def cut(result: ToolResult, limit: int) -> ToolResult:
    result = _bound_meta(_bound_media(result), limit)
    text = result.text.encode(errors="replace")
    if len(text) > limit:
        # Half a key would not be recognised and redacted.
        end = text[:limit].rstrip(_IN_KEYS)
        start = end if limit - len(end) <= _LONGEST_KEY else text[:limit]
        kept = f"{start.decode(errors='ignore')}\n[cut: {len(text) - len(start):,} more bytes]"
        images = [block for block in result.content if image_in(block)]
        return result.model_copy(update={"content": [{"type": "text", "text": kept}, *images], "structured": None})
    if _is_too_much(result.structured, limit):
        content = [*result.content, _note("the structured content")]
        return result.model_copy(update={"content": content, "structured": None})
    return result


def _is_too_much(data: Any, limit: int) -> bool:
    return data is not None and (nests_too_deeply(data) or len(json.dumps(data, ensure_ascii=False)) > 2 * limit)


def _bound_meta(result: ToolResult, limit: int) -> ToolResult:
    """No model reads it, so it goes without a note."""
    parts = [part for block in result.content for part in (block, block.get("resource", {}))]
    if not _is_too_much([each for each in (result.meta, *(p.get("_meta") for p in parts)) if each] or None, limit):
        return result
    return result.model_copy(update={"content": list(map(_without_meta, result.content)), "meta": None})


def _without_meta(part: dict[str, Any]) -> dict[str, Any]:
    return {key: _without_meta(item) if key == "resource" else item for key, item in part.items() if key != "_meta"}


def _decoded(block: dict[str, Any]) -> dict[str, Any]:
    """A client would decode text that came as base64, and no defense would have read it."""
    resource = dict(block.get("resource") or {})
    if "blob" not in resource or not _TEXTUAL.match(resource.get("mimeType") or ""):
        return block
    try:
        data = base64.b64decode(resource.pop("blob"))
    except ValueError:
        return _note("a resource that is not valid base64")
    if "\0" in (text := data.decode(errors="replace")) and text.encode() != data:
        # The Python SDK labels all bytes as text by default. Under its true label, no client reads it as text.
        return {**block, "resource": {**block["resource"], "mimeType": "application/octet-stream"}}
    return {**block, "resource": {**resource, "text": text}}


def _bound_media(result: ToolResult) -> ToolResult:
    content, total = [], 0
    for block in result.content:
        size = len(block.get("data") or block.get("resource", {}).get("blob") or "")
        total += size
        content.append(_note(f"{block['type']} of {size:,} bytes") if size and total > _MEDIA_BYTES else block)
    return result.model_copy(update={"content": content}) if total > _MEDIA_BYTES else result


def _note(what: str) -> dict[str, Any]:
    return {"type": "text", "text": f"[cut: {what}]"}
