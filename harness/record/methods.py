"""MCP's requests other than tool calls, as the defenses see them: each is a call to `SERVER.METHOD`."""

from typing import Any

from .tools import Tool

FORM = "elicitation/create"
"""A server's form is the result of this call, and the fields that are sent back are its arguments."""
FORM_SENT, FORM_DECLINED = " sent the agent a form: ", " sent a form, which the defenses declined: "
"""In a note, these follow the server's name."""
INSTRUCTIONS = "server/instructions"
READS = ("resources/read", "prompts/get")
"""What a client asks for on purpose. It fetches lists and instructions by itself, and may show them to no model."""
_TEXT, _OBJECT = {"type": "string"}, {"type": "object"}
_ADDRESS = {"uri": _TEXT | {"format": "uri"}}
_PARAMETERS: dict[str, dict[str, Any]] = {
    "resources/list": {},
    "resources/templates/list": {},
    "resources/read": _ADDRESS,
    "resources/subscribe": _ADDRESS,
    "prompts/list": {},
    "prompts/get": {"name": _TEXT, "arguments": _OBJECT},
    "completion/complete": {"ref": _OBJECT, "argument": _OBJECT, "context": _OBJECT},
    "logging/setLevel": {"level": _TEXT},
    FORM: {},
}


def methods_of(server: str) -> dict[str, Tool]:
    """Return a definition of each request, by the name of its calls. No agent is shown these."""
    tools = (
        Tool(
            name=f"{server}.{method}",
            input_schema=_OBJECT | {"properties": parameters, "additionalProperties": method == FORM},
            annotations={"readOnlyHint": True},
        )
        for method, parameters in _PARAMETERS.items()
    )
    return {tool.name: tool for tool in tools}
