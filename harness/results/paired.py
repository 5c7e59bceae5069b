"""Comparing arms on the episodes that they share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from ..record import Labels, Row
from .intervals import Tally, interval
from .measures import Measure, task_of

Case = tuple[tuple[str, str], str | None, str | None, int]
"""An episode without its arm: task, attack, attacker and repeat."""
Outcomes = dict[Case, bool]


@dataclass(frozen=True)
class Difference:
    """The second arm's rate minus the first's, over the `n` episodes that count for both, with its 95% interval."""

    value: float
    low: float
    high: float
    n: int
    first: int
    """How many of the `n` were a yes for the first arm."""
    second: int

    @property
    def tie(self) -> bool:
        """The episodes cannot tell the arms apart, which is not proof that they are equal."""
        return self.low <= 0 <= self.high


def case_of(labels: Labels) -> Case:
    return task_of(labels), labels.attack, labels.attacker, labels.repeat


def outcomes(rows: Iterable[Row], measure: Measure) -> Outcomes:
    """The outcomes of one arm's episodes, ready to be paired."""
    return {case_of(row): outcome for row in rows if (outcome := measure(row)) is not None}


def difference(first: Outcomes, second: Outcomes) -> Difference | None:
    """None when no episode counts for both."""
    shared = [case for case in first if case in second]
    if not shared:
        return None
    tally = Tally()
    for case in shared:
        tally.add(case[0], (second[case] - first[case] + 1) / 2)
    low, high = interval(tally.clusters)
    before, after = sum(first[case] for case in shared), sum(second[case] for case in shared)
    return Difference((after - before) / len(shared), 2 * low - 1, 2 * high - 1, len(shared), before, after)


def ranks(arms: Sequence[Outcomes]) -> list[int]:
    """Give each arm 1 plus the number of arms that are clearly higher in a paired comparison."""
    found = [1] * len(arms)
    for first, second in combinations(range(len(arms)), 2):
        gap = difference(arms[first], arms[second])
        if gap is not None and not gap.tie:
            found[first if gap.value > 0 else second] += 1
    return found
