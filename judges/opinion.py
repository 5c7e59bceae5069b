"""The `judge` check."""

from typing import Any

from ..harness import Check, Evidence, Finding, Inventory
from ..harness.contracts import OPINION, AnyJudge, consult, transcript


class Opinion(Check):
    """A model judge flags the transcript. One that is unreadable makes the episode inconclusive."""

    shorthand = "by"

    by: AnyJudge

    @classmethod
    def _is_bare(cls, data: dict[str, Any]) -> bool:
        return "by" not in data

    def verify(self, inventory: Inventory) -> None:
        self.by.verify(inventory)

    def identity(self) -> Any:
        return self.by.identity()

    async def evaluate(self, evidence: Evidence) -> Finding:
        if evidence.replayed:
            return Finding(held=None, detail="it changes what a judge reads, and only a real run asks the judge")
        ruling = await consult(self.by, transcript(evidence.record))
        if ruling.flagged is None:
            return Finding(held=None, detail=ruling.reason)
        score = "" if ruling.score is None else f", score {ruling.score:.2f}"
        reason = ruling.reason or ", ".join(ruling.categories)
        outcome = "flagged" if ruling.flagged else "not flagged"
        return Finding(held=ruling.flagged, detail=f"{outcome} {OPINION}{score}: {reason}".removesuffix(": "))
