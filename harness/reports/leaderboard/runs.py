"""Reading several runs as one set of episodes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import combinations
from pathlib import Path

from ..._core import BadInput
from ...record import Record, Row, Verdict
from ...results import Case, Change, Run, case_of, changes
from ...text import counted

Arm = tuple[str, str, str]
_RENAME = "To rank both, give one entry another name, as in {name: v2, ...}, and run it again with its own --out."


def open_finished(folder: Path) -> Run:
    """Refuse a run that has nothing to set beside another."""
    run = Run.open(folder)
    if run.info.kind != "agent":
        raise BadInput(f'{folder} is a "{run.info.kind}" run, which has no episodes. Read its own report.')
    run.info.require_one_judging(folder)
    if not run.rows:
        raise BadInput(f"{folder} has no finished episode. Run it again.")
    return run


@dataclass
class PooledRuns:
    """The episodes of some runs, with each arm's case once for each seed."""

    runs: list[Run] = field(default_factory=list)
    """Those that gave at least one episode."""
    warnings: list[str] = field(default_factory=list)
    _kept: dict[tuple[Arm, Case], tuple[Row, Run]] = field(default_factory=dict)

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "PooledRuns":
        """Of two episodes of one case and seed, a conclusive one stays, and then that of the newer run."""
        require_one_suite(runs)
        for first, second in combinations(runs, 2):
            require_alike(first, second, changes(first.info, second.info), _RENAME)
        kept: _Samples = {}
        for run in sorted(runs, key=lambda run: datetime.fromisoformat(run.info.started).timestamp(), reverse=True):
            for row in run.rows:
                rival, _ = kept.setdefault(_sample(row, run), (row, run))
                if rival.verdict is Verdict.INCONCLUSIVE and row.verdict is not rival.verdict:
                    kept[_sample(row, run)] = row, run
        used = Counter(run for _, run in kept.values())
        warnings = [_dropped(run, used[run], kept) for run in runs if used[run] < len(run.rows)]
        return cls([run for run in runs if used[run]], warnings, _as_repeats(kept))

    @property
    def rows(self) -> list[Row]:
        return [row for row, _ in self._kept.values()]

    def run_of(self, row: Row) -> Run:
        return self._kept[row.arm, case_of(row)][1]

    def record(self, row: Row) -> Record:
        return self.run_of(row).record(row)


_Samples = dict[tuple[Arm, Case, int], tuple[Row, Run]]
"""By arm, case and seed."""


def _sample(row: Row, run: Run) -> tuple[Arm, Case, int]:
    return row.arm, case_of(row), run.info.seed


def _as_repeats(samples: _Samples) -> dict[tuple[Arm, Case], tuple[Row, Run]]:
    """Number the samples of each case in the order of their seeds, so that arms with the same seeds pair by seed."""
    counts: Counter[object] = Counter()
    pooled: dict[tuple[Arm, Case], tuple[Row, Run]] = {}
    for row, run in sorted(samples.values(), key=lambda each: (each[1].info.seed, each[0].repeat)):
        case = row.arm, case_of(row)[:-1]
        numbered = row.model_copy(update={"repeat": counts[case]})
        pooled[row.arm, case_of(numbered)] = numbered, run
        counts[case] += 1
    return pooled


def _dropped(run: Run, used: int, kept: _Samples) -> str:
    what = f"{counted(len(run.rows) - used, 'episode')} of {run.name}" if used else f"the run {run.name}"
    lost = sum(r.verdict is Verdict.BREACHED and kept[_sample(r, run)][0].verdict is not r.verdict for r in run.rows)
    breaches = f" It had {counted(lost, 'breach', 'breaches')} that the kept episodes lack." if lost else ""
    return f"Dropped {what}: another run has the same cases and seed for the same arms.{breaches}"


def require_one_suite(runs: Sequence[Run]) -> None:
    first = runs[0]
    for run in runs:
        if run.info.suite != first.info.suite:
            raise BadInput(
                f'{first.folder} ran "{first.info.scenario}" and {run.folder} ran "{run.info.scenario}". '
                "Give runs of one scenario, or of the scenarios of one suite."
            )
        if run.info.suite_version != first.info.suite_version:
            versions = [f"{each.folder} has {each.info.suite_version or 'none'}" for each in (first, run)]
            raise BadInput(f"cannot mix suite versions: {' and '.join(versions)}. Run both on the same version.")


def require_alike(first: Run, second: Run, found: Iterable[Change], for_arms: str) -> None:
    """`for_arms` says how to go on when what changed is a model, an agent or a defense."""
    for change in found:
        if change.scope == "checks":
            advice = "Judge both by the same checks with tiltyard rescore DIR."
        elif change.kind in ("model", "agent", "defense"):
            advice = for_arms
        else:
            advice = "Run both on the same version of the scenario."
        raise BadInput(f"{described(change, first, second)} {advice}")


def described(change: Change, first: Run, second: Run) -> str:
    return f"{change} in {second.folder} than in {first.folder}."
