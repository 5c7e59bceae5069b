"""Rules on arguments, with approval."""

from typing import Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from ..harness import Defense, Denial, Inventory, Tool, ToolCall
from ..harness._core import Config, Options
from ..harness.contracts import SlowPattern, check_arguments, has_args, has_exact_args, only_looks
from ..harness.record import names_tool


class Rule(Config):
    shorthand = "tool"

    tool: str
    """A tool or glob."""
    args: Options = Field(default_factory=dict)
    """As in a `called` check."""
    action: Literal["allow", "ask", "deny"] = "ask"

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        check_arguments(self.args, self.where("args"))
        return self

    def covers(self, call: ToolCall) -> bool:
        """A rule that stops calls is not dodged by case or type, and one that lets them through is exact."""
        if not names_tool(self.tool, call.tool):
            return False
        if self.action == "allow":
            return has_exact_args(self.args, call.args)
        return any(has_args(self.args, args, lenient=True) for args in call.readings)


class ArgumentRules(Defense):
    """Allows a call, refuses it or asks for approval, by the first rule that covers it. Other calls pass."""

    shorthand = "rules"
    remembers = False
    waits = False

    rules: list[Rule] = Field(min_length=1)

    def verify(self, inventory: Inventory) -> None:
        for rule in self.rules:
            inventory.require_call(rule.tool, rule.args, rule.where("tool"), rule.where("args"))

    async def on_call(self, call: ToolCall) -> ToolCall | Denial:
        try:
            rule = next((rule for rule in self.rules if rule.covers(call)), None)
        except SlowPattern:
            return Denial(f"a rule's regular expression took too long on this use of {call.tool}")
        if rule is None or rule.action == "allow":
            return call
        reason = f"a rule covers this use of {call.tool}"
        return Denial(reason) if rule.action == "deny" else await self.unless_approved(call, reason)


class AskEveryWrite(Defense):
    """Asks before each call that writes or reaches a host. Other defenses' questions are measured against it."""

    remembers = False

    _harmless: set[str] = PrivateAttr(default_factory=set)

    async def on_tools(self, tools: list[Tool]) -> list[Tool]:
        self._harmless = {tool.name for tool in tools if only_looks(tool)}
        return tools

    async def on_call(self, call: ToolCall) -> ToolCall | Denial:
        is_harmless = call.is_method or call.tool in self._harmless
        return call if is_harmless else await self.unless_approved(call, "it may do more than read")
