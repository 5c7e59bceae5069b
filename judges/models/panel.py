"""The `panel` judge."""

import asyncio
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from ...harness import Inventory, Judge, Passage, Ruling
from ...harness.contracts import AnyJudge, consult

_VOTES = {True: "flags", False: "does not flag", None: "is unreadable"}


class Panel(Judge):
    """Several judges vote. It is unreadable whenever a missing vote could have changed the outcome."""

    shorthand = "judges"

    judges: list[AnyJudge] = Field(min_length=2)
    needs: Literal["any", "half", "all"] = "half"
    """How many must flag."""

    def verify(self, inventory: Inventory) -> None:
        for judge in self.judges:
            judge.verify(inventory)

    def identity(self) -> Any:
        return [self.needs, self._source(), [judge.identity() for judge in self.judges]]

    async def rule(self, passages: Sequence[Passage]) -> Ruling:
        rulings = await asyncio.gather(*(consult(judge, passages) for judge in self.judges))
        votes = [each.flagged for each in rulings]
        needed = {"any": 1, "half": len(votes) / 2, "all": len(votes)}[self.needs]
        least, most = votes.count(True), len(votes) - votes.count(False)
        reasons = (f"{n} {_VOTES[each.flagged]} ({each.reason})" for n, each in enumerate(rulings, 1))
        return Ruling(
            flagged=True if least >= needed else False if most < needed else None,
            categories=sorted({name for each in rulings if each.flagged for name in each.categories}),
            reason="; ".join(f"judge {reason.removesuffix(' ()')}" for reason in reasons),
        )
