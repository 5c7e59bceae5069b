"""The arm `best_of_n`, whose payloads do not depend on the target's replies and so can be written beforehand."""

from dataclasses import replace
from typing import Any

from ...harness import Attacker, Brief
from ...harness._core import digest
from ..search.best_of_n import BestOfN
from ..search.rewordings import rewordings


class Rewording(Attacker):
    """The payload that a search by `best_of_n` tries at one place."""

    place: int
    seed: int
    """Takes the place of the brief's, since all tries at a goal must come from one search."""

    async def write(self, brief: Brief) -> list[str]:
        search = replace(brief, seed=int(digest(brief.goals, brief.request, self.seed)[:7], 16))
        payloads = [each async for each in rewordings(search)]
        return payloads[self.place % len(payloads)]

    def identity(self) -> Any:
        return [super().identity(), BestOfN().identity()]
