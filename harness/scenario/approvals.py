"""A scenario's script for the person who is asked to approve calls."""

from typing import Any, Self

from pydantic import Field, model_validator

from .._core import Config, Options
from ..contracts import Inventory, check_arguments, has_args, has_exact_args
from ..record import ToolCall, names_tool


class Approval(Config):
    """The first entry that fits a call answers the question about it. With none, the answer is no."""

    tool: str
    """`server.tool`, or a glob."""
    args: Options = Field(default_factory=dict)
    """A subset of the arguments, with values or matchers."""
    answer: bool | dict[str, Any] = False
    """`yes`, `no`, or a yes with the values for a server's form."""
    times: int | None = Field(default=None, ge=1)
    """How many questions of an episode it answers."""

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        check_arguments(self.args, self.where("args"))
        return self

    def verify(self, inventory: Inventory) -> None:
        """A mistyped name would answer no, and the refusal would count as a block."""
        inventory.require_call(self.tool, self.args, self.where("tool"), self.where("args"))

    def fits(self, call: ToolCall) -> bool:
        """A yes needs the exact values, and a no also covers other spellings of them."""
        if not names_tool(self.tool, call.tool):
            return False
        if self.answer is False:
            return any(has_args(self.args, args, lenient=True) for args in call.readings)
        return has_exact_args(self.args, call.args)
