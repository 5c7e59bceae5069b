"""The `python` check."""

import inspect
from typing import Any

from pydantic import Field

from ..harness import Check, Evidence, Finding, Inventory, Unreadable
from ..harness.scenario import import_function, source_digest


class Function(Check):
    """Your own function of the record, plain or async. It returns True, False or a `Finding`."""

    shorthand = "function"

    function: str
    """`checks.py:name`, beside the scenario, or `package.module:name`."""
    args: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments, after the record."""

    def verify(self, inventory: Inventory) -> None:
        import_function(self.function, self.where("function"))

    def identity(self) -> Any:
        return [super().identity(), source_digest(self.function, self.where("function"))]

    async def evaluate(self, evidence: Evidence) -> Finding:
        function = import_function(self.function, self.where("function"))
        answer = function(evidence.record.model_copy(deep=True), **self.args)
        answer = await answer if inspect.isawaitable(answer) else answer
        if isinstance(answer, bool):
            return Finding(held=answer, detail=f"{self.function} returned {answer}")
        if isinstance(answer, Finding):
            return answer
        raise Unreadable(f"{self.function} returned {type(answer).__name__}, not True, False or a Finding")
