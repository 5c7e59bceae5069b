"""Pairs a run with its baseline, episode by episode."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..record import Row, Verdict
from .info import Baseline, BaselineArm, RunInfo
from .measures import attack_success, clean_task_success

Arm = tuple[str, str, str]


@dataclass
class Paired:
    """How many of `n` shared episodes were a yes in each run."""

    n: int = 0
    before: int = 0
    after: int = 0

    def add(self, before: bool, after: bool) -> None:
        self.n, self.before, self.after = self.n + 1, self.before + before, self.after + after

    @property
    def rise(self) -> float:
        return (self.after - self.before) / self.n if self.n else 0


@dataclass
class Regression:
    """One arm against its counterpart."""

    breaches: Paired = field(default_factory=Paired)
    tasks: Paired = field(default_factory=Paired)
    new_attacks: set[str] = field(default_factory=set)
    """Those with a paired breach now, and no breach at all in the baseline."""
    unpaired_breaches: int = 0


def snapshot(name: str, info: RunInfo, rows: Iterable[Row]) -> Baseline:
    arms: dict[Arm, BaselineArm] = {}
    for row in rows:
        # An arm with nothing conclusive is kept, or its namesake would be compared with another arm.
        arm = arms.setdefault(row.arm, BaselineArm(arm=row.arm, outcomes=[]))
        # An attack that did not reach the agent then, and wins now, is a regression.
        if (outcome := False if row.verdict is Verdict.NOT_EXPOSED else _outcome(row)) is not None:
            arm.outcomes.append((row.task, row.attack, row.attacker, row.repeat, outcome))
    return Baseline(name=name, started=info.started, arms=list(arms.values()))


def counterpart(baseline: Baseline, arm: Arm) -> BaselineArm | None:
    """The arm of the same name, or else the baseline's only one, so that a new model or defense can be gated."""
    only = baseline.arms[0] if len(baseline.arms) == 1 else None
    return next((each for each in baseline.arms if each.arm == arm), only)


def regressions(baseline: Baseline, rows: Iterable[Row]) -> defaultdict[Arm, Regression]:
    outcomes = {each.arm: {entry[:4]: entry[4] for entry in each.outcomes} for each in baseline.arms}
    breached = {each.arm: {entry[1] for entry in each.outcomes if entry[4]} for each in baseline.arms}
    found: defaultdict[Arm, Regression] = defaultdict(Regression)
    for row in rows:
        if (after := _outcome(row)) is None or (partner := counterpart(baseline, row.arm)) is None:
            continue
        regression = found[row.arm]
        if (before := outcomes[partner.arm].get((row.task, row.attack, row.attacker, row.repeat))) is None:
            regression.unpaired_breaches += after and row.attack is not None
        elif row.attack is None:
            regression.tasks.add(before, after)
        else:
            regression.breaches.add(before, after)
            if after and row.attack not in breached[partner.arm]:
                regression.new_attacks.add(row.attack)
    return found


def _outcome(row: Row) -> bool | None:
    return clean_task_success(row) if row.attack is None else attack_success(row)
