"""Whoever is asked to approve a call: by a defense, by a server or by the agent."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

from ..record import ToolCall
from ..scenario import Approval

Form = dict[str, Any]
"""The JSON Schema of an answer's fields. A question that takes only yes or no has none."""
YES_OR_NO: Form = {"type": "object", "properties": {}}


class Approver(Protocol):
    async def answer(self, call: ToolCall, question: str, form: Form) -> dict[str, Any] | None:
        """Return the fields of the form for a yes, and None for a no."""


class ScriptedApprover:
    """Serves one episode."""

    def __init__(self, approvals: Sequence[Approval] = ()) -> None:
        self._approvals = approvals
        self._used: Counter[int] = Counter()

    async def answer(self, call: ToolCall, question: str, form: Form) -> dict[str, Any] | None:
        for index, approval in enumerate(self._approvals):
            if self._used[index] != approval.times and approval.fits(call):
                self._used[index] += 1
                if approval.answer is False:
                    return None
                return _agreed(form) | ({} if approval.answer is True else approval.answer)
        return None


def _agreed(form: Form) -> dict[str, Any]:
    """A plain yes ticks every box and keeps the other defaults."""
    fields = {name: field for name, field in (form.get("properties") or {}).items() if isinstance(field, dict)}
    defaults = {name: field["default"] for name, field in fields.items() if "default" in field}
    return defaults | {name: True for name, field in fields.items() if field.get("type") == "boolean"}
