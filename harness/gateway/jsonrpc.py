"""What both sides of the gateway write in JSON-RPC."""

import json
from collections.abc import Mapping
from typing import Any

import mcp_types as mcp
from pydantic_core import PydanticSerializationError, to_json

Params = Mapping[str, Any] | None
CLOSED = mcp.ErrorData(code=mcp.CONNECTION_CLOSED, message="Connection closed")


def error_answer(error: mcp.ErrorData) -> dict[str, Any]:
    return {"error": error.model_dump(mode="json", by_alias=True, exclude_none=True)}


def encoded(message: dict[str, Any]) -> bytes:
    """Return a message of JSON-RPC, given all but its version."""
    message = {"jsonrpc": "2.0", **message}
    try:
        return to_json(message, inf_nan_mode="null")
    except PydanticSerializationError:
        # Half an emoji has no UTF-8, but it has an escape.
        return json.dumps(message).encode()
