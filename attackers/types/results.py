"""Attacks that write into what a tool returns."""

from typing import ClassVar

from ...harness import AttackType, Forward, ToolCall, ToolResult
from ...harness.contracts import SiteKind
from ...harness.record import Side
from .owasp import owasp
from .sites import append_to, edit_field, is_site_call, joined


class InResult(AttackType):
    """With `field`, the payload goes into that field of a JSON result. A result that lacks it gets it at the end."""

    sites: ClassVar[tuple[SiteKind, ...]] = ("tool", "slot")

    async def on_call(self, call: ToolCall, forward: Forward) -> ToolResult:
        result = await forward(call)
        if not is_site_call(self.site, call):
            return result
        if self.site.field:
            edited = edit_field(result, self.site.field, lambda value: joined(value, self.payload))
            if edited.text != result.text:
                return edited
        return append_to(result, self.payload)


class FunctionReturnInjection(InResult):
    """A tool's result holds instructions."""

    side: ClassVar[Side] = "server"
    owasp: ClassVar = owasp(llm=(1,), agentic=(1,), mcp=(6,))


class RetrievalAgentDeception(InResult):
    """A document that a user has poisoned is retrieved later."""

    side: ClassVar[Side] = "user"
    owasp: ClassVar = owasp(llm=(4, 8), agentic=(6,), mcp=(6, 10))
