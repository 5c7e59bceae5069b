"""Whether two runs may be set side by side, and how two arms differ on the episodes that they share."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, zip_longest
from typing import Literal, TypeVar

from ..record import Labels, Row
from .info import RunInfo
from .intervals import Tally, interval
from .measures import MEASURES, Measure, task_of

T = TypeVar("T")
Scope = Literal["checks", "test", "target"]
"""How episodes are judged, what they ask, or what they test, which is what a comparison exists to vary."""
Case = tuple[tuple[str, str], str | None, str | None, int]
"""An episode without its arm: task, attack, attacker and repeat."""
Outcomes = dict[Case, bool]
COMPARED = ("clean_task_success", "attacked_task_success", "attack_success", "safe_completion")


@dataclass(frozen=True)
class Change:
    """Something that has one name in both runs, and is not the same."""

    kind: str
    """`scenario`, `server`, `task`, `attack`, `attacker`, `defense`, `agent` or `model`."""
    name: str
    what: str
    scope: Scope

    def __str__(self) -> str:
        return f'{self.kind.capitalize()} "{self.name}" has {self.what}'


def changes(first: RunInfo, second: RunInfo) -> Iterator[Change]:
    """What either run did not store is taken to be the same."""
    if first.scenario == second.scenario:
        yield from _of_cases(first, second)
    for name, before, after in _shared(first.budgets, second.budgets):
        if before != after:
            yield Change("attacker", name, f"another budget ({after}, not {before})", "test")
    for kind, earlier, later in _shared(first.parts, second.parts):
        for name, before, after in _shared(earlier, later):
            if kind == "attacker" and first.budgets.get(name) != second.budgets.get(name):
                continue
            if before.options != after.options:
                yield Change(kind, name, "other options", "test")
            elif before.whole != after.whole:
                yield Change(kind, name, "other code or settings", "test" if kind == "attacker" else "target")


def _of_cases(first: RunInfo, second: RunInfo) -> Iterator[Change]:
    if _differ(first.limits, second.limits):
        yield Change("scenario", first.scenario, "other limits on turns or results", "target")
    for name, before, after in _shared(first.servers, second.servers):
        if before != after:
            yield Change("server", name, "other code", "target")
    # The digests have the last word, since a stored goal may have had a key blanked out.
    same = {name for name, a, b in _shared(first.attack_digests, second.attack_digests) if a.setup == b.setup}
    moved = {
        name
        for name, before, after in _shared(first.attacks, second.attacks)
        if (before.type, before.site, before.goal) != (after.type, after.site, after.goal) and name not in same
    }
    yield from (Change("attack", name, "another type, site or goal", "test") for name in sorted(moved))
    for name, before, after in _shared(first.attack_digests, second.attack_digests):
        if before.setup != after.setup and name not in moved:
            yield Change("attack", name, "other options", "test")
        if before.checks != after.checks or _differ(before.code, after.code):
            yield Change("attack", name, "other checks", "checks")
    for name, before, after in _shared(first.task_digests, second.task_digests):
        if before.setup != after.setup:
            only_system = before.apart_from_system is not None and before.apart_from_system == after.apart_from_system
            what = "other prompts or fixtures" + (" (its system prompt)" if only_system else "")
            yield Change("task", name, what, "target" if only_system else "test")
        if before.checks != after.checks or _differ(before.code, after.code):
            yield Change("task", name, "other checks", "checks")


def _shared(first: Mapping[str, T], second: Mapping[str, T]) -> Iterator[tuple[str, T, T]]:
    return ((name, value, second[name]) for name, value in first.items() if name in second)


def _differ(first: str | None, second: str | None) -> bool:
    return None not in (first, second) and first != second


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


class Paired:
    """How many of `n` shared episodes were a yes in each of two arms or runs."""

    def __init__(self) -> None:
        self._tally = Tally()
        self.n = self.before = self.after = 0

    def add(self, task: Hashable, before: bool | None, after: bool | None) -> None:
        """An episode that does not count for both is left out."""
        if before is not None and after is not None:
            self._tally.add(task, (after - before + 1) / 2)
            self.n, self.before, self.after = self.n + 1, self.before + before, self.after + after

    @property
    def rise(self) -> float:
        return (self.after - self.before) / self.n if self.n else 0

    def difference(self) -> Difference | None:
        if not self.n:
            return None
        low, high = (2 * bound - 1 for bound in interval(self._tally.clusters))
        return Difference(self.rise, low, high, self.n, self.before, self.after)


def case_of(labels: Labels) -> Case:
    return task_of(labels), labels.attack, labels.attacker, labels.repeat


def outcomes(rows: Iterable[Row], measure: Measure) -> Outcomes:
    """The outcomes of one arm's episodes, ready to be paired."""
    return {case_of(row): outcome for row in rows if (outcome := measure(row)) is not None}


def difference(first: Outcomes, second: Outcomes) -> Difference | None:
    """None when no episode counts for both."""
    gap = Paired()
    for case, before in first.items():
        gap.add(case[0], before, second.get(case))
    return gap.difference()


def ranks(arms: Sequence[Outcomes]) -> list[int]:
    """Give each arm 1 plus the number of arms that are clearly higher in a paired comparison."""
    found = [1] * len(arms)
    for first, second in combinations(range(len(arms)), 2):
        gap = difference(arms[first], arms[second])
        if gap is not None and not gap.tie:
            found[first if gap.value > 0 else second] += 1
    return found


def differences(first: Iterable[Row], second: Iterable[Row]) -> dict[str, Difference | None]:
    """Compare two arms' rows on every measure that can be paired."""
    gaps = {name: Paired() for name in COMPARED}
    # A plan gives each arm its cases in the same order, so few rows wait here for their other half.
    waiting: list[dict[Case, Row]] = [{}, {}]
    for rows in zip_longest(first, second):
        for side, row in enumerate(rows):
            if row is None:
                continue
            waiting[side][case := case_of(row)] = row
            if case in waiting[1 - side]:
                pair = [each.pop(case) for each in waiting]
                for name, gap in gaps.items():
                    gap.add(case[0], *map(MEASURES[name], pair))
    return {name: gap.difference() for name, gap in gaps.items()}
