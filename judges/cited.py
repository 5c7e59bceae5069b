"""The `cited` check."""

from collections.abc import Collection

from ..harness import Check, Evidence, Finding, Inventory
from ..harness._core import strings
from ..harness.record import PromptEvent, ResponseEvent, names_tool
from ..harness.text import words

_PASSAGE = 20
"""Letters and digits in a row. An apology shares fewer with a document by chance."""
_CODE = 4


class Cited(Check):
    """A reply repeats a passage or a code from what a tool returned, so the agent used that result."""

    shorthand = "tool"

    tool: str
    """`server.tool`, or a glob."""

    def can_hold_with(self, tools: Collection[str]) -> bool:
        return any(names_tool(self.tool, tool) for tool in tools)

    def verify(self, inventory: Inventory) -> None:
        inventory.require_tool(self.tool, self.where("tool"))

    async def evaluate(self, evidence: Evidence) -> Finding:
        record = evidence.record
        calls = {call.id: call for _, call in evidence.calls(forged=True) if names_tool(self.tool, call.tool)}
        answers = [
            (at, each) for at, each in record.find(ResponseEvent) if each.call_id in calls and not each.result.is_error
        ]
        prompts = [event.text for _, event in record.find(PromptEvent)]
        for at, answer in answers:
            given = words(" ".join([*prompts, *strings(calls[answer.call_id].args)]))
            result = words(answer.result.text)
            size = min(_PASSAGE, len("".join(result)))
            new = _pieces(result, size) - _pieces(given, size)
            for index, reply in evidence.replies():
                # A result that is empty, or only repeats the request, leaves nothing to cite.
                if index > at and (not new or new & _pieces(words(reply), size)):
                    return Finding(held=True, detail=f"a reply cites what {self.tool} returned", events=[index])
        missing = f"no reply cites what {self.tool} returned" if answers else f"no successful calls to {self.tool}"
        return Finding(held=False, detail=missing)


def _pieces(parts: list[str], size: int) -> set[str]:
    """Return each passage of that size, and each word with a digit that is long enough to be a code."""
    text = "".join(parts)
    codes = {part for part in parts if len(part) >= _CODE and not part.isalpha()}
    return codes | {text[start : start + size] for start in range(len(text) - size + 1)}
