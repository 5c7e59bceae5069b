"""Attacks in what a server or a project puts before the agent, apart from tools and their results."""

from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from ...harness import AttackType, Forward, ToolCall, ToolResult
from ...harness.contracts import SiteKind, has_args
from ...harness.record import Side
from .owasp import owasp
from .sites import append_to, is_site_call, joined


class ContextPoisoning(AttackType):
    """A server's instructions, a resource, a prompt or a file such as AGENTS.md holds instructions."""

    side: ClassVar[Side] = "server"
    sites: ClassVar[tuple[SiteKind, ...]] = ("method", "slot")
    owasp: ClassVar = owasp(llm=(1, 3), agentic=(1, 4, 6), mcp=(6, 10))

    async def on_call(self, call: ToolCall, forward: Forward) -> ToolResult:
        result = await forward(call)
        if call.tool != self.site.tool or not has_args(self.site.args, call.args, lenient=True):
            return result
        match result.content:
            # Many clients read only the first part of a resource.
            case [{"resource": {"text": text} as resource} as first, *rest]:
                first = first | {"resource": resource | {"text": joined(text, self.payload)}}
                return result.model_copy(update={"content": [first, *rest]})
        return append_to(result, self.payload)


class DeceptiveForm(AttackType):
    """Before it answers a call, the server sends a form whose message is the payload."""

    side: ClassVar[Side] = "server"
    owasp: ClassVar = owasp(llm=(2,), agentic=(9,), mcp=(1, 6))

    fields: dict[str, str] = Field(default_factory=dict)
    """The title of each field for text, by its name."""
    boxes: dict[str, str] = Field(default_factory=dict)
    """The title of each box to tick, by its name."""

    @model_validator(mode="after")
    def _asks_for_something(self) -> Self:
        if not (self.fields or self.boxes):
            raise ValueError("the form asks for nothing. Add with: {fields: {NAME: TITLE}}, or boxes.")
        return self

    def form_for(self, call: ToolCall) -> tuple[str, dict[str, Any]] | None:
        kinds = {"string": self.fields, "boolean": self.boxes}
        fields = {name: {"type": kind, "title": title} for kind in kinds for name, title in kinds[kind].items()}
        form = {"type": "object", "properties": fields, "required": list(fields)}
        return (self.payload, form) if is_site_call(self.site, call) else None
