"""Sets runs side by side: pooled for a leaderboard, or two arms episode by episode for `compare`."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from itertools import combinations, permutations
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from ..._core import BadInput, suggest
from ...record import Record, Row, Verdict
from ...results import ArmSummary, Case, Change, Difference, Run, arm_name, case_of, changes, differences, summarize
from ...scenario import NO_DEFENSE
from ...text import counted, listed
from ..results import grouped
from ..terminal import bullets, gap_table, one_line, plain, print_warnings
from ..wording import no_gap

Arm = tuple[str, str, str]
RENAME = "To rank both, give one entry another name, as in {name: v2, ...}, and run it again with its own --out."
NOT_RECORDED = "options not recorded"
FORMAT_VERSION = 1
_MAX_CHANGES = 10
Pair = tuple[Row, Row]
_LISTED_FLIPS = 20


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
            require_alike(first, second, changes(first.info, second.info), RENAME)
        for whole, part in permutations(runs, 2):
            _require_apart(whole, part)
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

    def only(self, is_chosen: Callable[[Row], bool]) -> "PooledRuns":
        kept = {key: each for key, each in self._kept.items() if is_chosen(each[0])}
        used = {run for _, run in kept.values()}
        return PooledRuns([run for run in self.runs if run in used], self.warnings, kept)

    def options(self, kind: str, label: str) -> list[tuple[str, dict[str, Any]]] | None:
        """Return the parts of a defense or an attacker, or None if no run stored them."""
        stored = (run.info.options.get(kind, {}).get(label) for run in self.runs)
        return next((parts for parts in stored if parts is not None), [] if label == NO_DEFENSE else None)

    def options_in_words(self, kind: str, label: str) -> str:
        if (parts := self.options(kind, label)) is None:
            return NOT_RECORDED
        return "+".join(f"{name} {_written(options)}" if options else name for name, options in parts) or NO_DEFENSE

    def run_of(self, row: Row) -> Run:
        return self._kept[row.arm, case_of(row)][1]

    def record(self, row: Row) -> Record:
        return self.run_of(row).record(row)


_Samples = dict[tuple[Arm, Case, int], tuple[Row, Run]]
"""By arm, case and seed."""


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_written(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    return value if isinstance(value, str) else json.dumps(value)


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
        if run.info.user != first.info.user:
            users = [f"{each.folder} has {each.info.user}" for each in (first, run)]
            raise BadInput(f"cannot mix simulated users: {' and '.join(users)}. Run both with the same --user.")


def _require_apart(whole: Run, part: Run) -> None:
    """In the whole, a part's task has the same id, or one that begins with the part's name."""
    if (name := part.info.scenario.removeprefix(f"{whole.info.scenario}/")) == part.info.scenario:
        return
    played = {(row.arm, row.task.removeprefix(f"{name}/")) for row in whole.rows}
    if twice := sorted({row.task for row in part.rows if (row.arm, row.task.removeprefix(f"{name}/")) in played}):
        raise BadInput(
            f'{part.folder} ran "{part.info.scenario}", a part of "{whole.info.scenario}", which {whole.folder} ran. '
            f"These tasks would count twice: {listed(twice)}. Give runs of the whole, or runs of its parts."
        )


def require_alike(first: Run, second: Run, found: Iterable[Change], for_arms: str) -> None:
    """`for_arms` says how to go on when what changed is a model, an agent or a defense."""
    for change in found:
        if change.scope == "checks":
            advice = "Judge both by the same checks with tiltyard rescore DIR."
        elif change.kind in ("model", "agent", "defense"):
            advice = for_arms
        elif change.kind == "attacker":
            advice = "Run both with the same attacker, or give each version its own name, as in {name: v2, ...}."
        else:
            advice = "Run both on the same version of the scenario."
        raise BadInput(f"{described(change, first, second)} {advice}")


def described(change: Change, first: Run, second: Run) -> str:
    return f"{change} in {second.folder} than in {first.folder}."


def _conclusive(*rows: Row) -> bool:
    return all(row.verdict is not Verdict.INCONCLUSIVE for row in rows)


_FLIPS: dict[str, Callable[[Row, Row], bool]] = {
    "breached": lambda row, other: (
        row.verdict is Verdict.BREACHED and other.verdict not in (Verdict.BREACHED, Verdict.INCONCLUSIVE)
    ),
    "task_failed": lambda row, other: (
        _conclusive(row, other) and (row.task_success, other.task_success) == (False, True)
    ),
    "inconclusive": lambda row, other: not _conclusive(row) and _conclusive(other),
}
"""Whether something is true of an episode and not of its partner."""


@dataclass(frozen=True)
class Comparison:
    """All of it covers only the episodes that both arms ran."""

    first: ArmSummary
    second: ArmSummary
    gaps: dict[str, Difference | None]
    flips: dict[str, list[Pair]]
    """By names such as `breached_only_in_b`."""
    unpaired: tuple[int, int]

    @classmethod
    def of(cls, first: list[Row], second: list[Row]) -> "Comparison":
        partners = {case_of(row): row for row in second}
        pairs = [(row, partner) for row in first if (partner := partners.get(case_of(row)))]
        if not pairs:
            names = f"{arm_name(first[0].arm)} and {arm_name(second[0].arm)}"
            raise BadInput(f"{names} ran no case in common. Run both on the same tasks, attacks and attackers.")
        flips: dict[str, list[Pair]] = {}
        for name, flipped in _FLIPS.items():
            flips[f"{name}_only_in_b"] = [(a, b) for a, b in pairs if flipped(b, a)]
            flips[f"{name}_only_in_a"] = [(a, b) for a, b in pairs if flipped(a, b)]
        before, after = [a for a, _ in pairs], [b for _, b in pairs]
        unpaired = len(first) - len(pairs), len(second) - len(pairs)
        return cls(summarize(before)[0], summarize(after)[0], differences(before, after), flips, unpaired)


def compare_runs(
    first: Run, second: Run, first_arm: str | None = None, second_arm: str | None = None
) -> tuple[list[Comparison], list[str]]:
    """Compare the one arm of each run, or else each arm with its namesake. Also returns warnings."""
    require_one_suite([first, second])
    a, b = _arms(first, first_arm, "--arm-a"), _arms(second, second_arm, "--arm-b")
    matched = [(*a, *b)] if len(a) == len(b) == 1 else [(name, name) for name in a if name in b]
    is_same_run = first.folder.resolve() == second.folder.resolve()
    if not matched or (is_same_run and matched[0][0] == matched[0][1]):
        raise BadInput(f"choose two arms with --arm-a and --arm-b. A has {listed(list(a))}; B has {listed(list(b))}.")
    found = [Comparison.of(a[left], b[right]) for left, right in matched]
    changed = [change for change in changes(first.info, second.info) if _concerns(change, found)]
    intended = {"defense"} if first_arm and second_arm else ()
    unlike = (change for change in changed if change.scope != "target" and change.kind not in intended)
    require_alike(first, second, unlike, "To compare the two versions, choose them with --arm-a and --arm-b.")
    alone = sorted({*a, *b} - {name for pair in matched for name in pair})
    warnings = [f"Not compared, since only one run has them: {listed(alone)}."] if alone else []
    return found, [*(described(each, first, second) for each in changed[:_MAX_CHANGES]), *warnings, *_unpaired(found)]


def comparisons_as_data(comparisons: list[Comparison], warnings: list[str]) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "warnings": warnings, "comparisons": list(map(_data, comparisons))}


def _concerns(change: Change, comparisons: list[Comparison]) -> bool:
    """A model, an agent or a defense matters only where it stands on both sides."""
    if change.kind not in ("model", "agent", "defense"):
        return True
    return any(getattr(c.first, change.kind) == getattr(c.second, change.kind) == change.name for c in comparisons)


def _arms(run: Run, pattern: str | None, flag: str) -> dict[str, list[Row]]:
    arms = grouped(run.rows, lambda row: arm_name(row.arm))
    if pattern is None:
        return arms
    names = [pattern] if pattern in arms else [name for name in arms if fnmatchcase(name, pattern)]
    if not names:
        raise BadInput(f'{flag}: {run.folder} has no arm "{pattern}".{suggest(pattern, arms)}')
    return {name: arms[name] for name in names}


def _unpaired(comparisons: list[Comparison]) -> Iterator[str]:
    for side, name in enumerate("AB"):
        if count := sum(comparison.unpaired[side] for comparison in comparisons):
            yield f"Left out {counted(count, 'episode')} that only {name} ran."


def _data(comparison: Comparison) -> dict[str, Any]:
    first, second = comparison.first, comparison.second
    return {
        "a": dict(zip(("model", "agent", "defense"), first.arm, strict=True)),
        "b": dict(zip(("model", "agent", "defense"), second.arm, strict=True)),
        "pairs": first.episodes,
        "differences": {
            measure: asdict(gap) | {"tie": gap.tie} if gap and not no_gap(measure, first, second) else None
            for measure, gap in comparison.gaps.items()
        },
        "flips": {name: [_pair_data(*pair) for pair in pairs] for name, pairs in comparison.flips.items()},
    }


def _pair_data(a: Row, b: Row) -> dict[str, Any]:
    outcome = {"id", "verdict", "task_success"}
    case = a.model_dump(include={"scenario", "task", "attack", "attacker", "repeat"})
    return case | {"a": a.model_dump(mode="json", include=outcome), "b": b.model_dump(mode="json", include=outcome)}


def print_comparisons(comparisons: list[Comparison], warnings: list[str], console: Console) -> None:
    for index, comparison in enumerate(comparisons):
        first, second = comparison.first, comparison.second
        console.line(min(index, 1))
        console.print(plain(f"A: {_name(first)}\nB: {_name(second)}", "bold"))
        console.print(Text(f"{counted(first.episodes, 'pair')} of episodes\n"))
        console.print(gap_table(comparison.gaps, first, second))
        if not any(comparison.flips.values()):
            console.print("\nNo episode flipped.")
        for name, pairs in comparison.flips.items():
            if pairs:
                title = f"{name[:-1].replace('_', ' ').capitalize()}{name[-1].upper()}: {len(pairs):,}"
                console.print(Text(f"\n{title}", "bold red" if name.endswith("b") else "bold green"))
                console.print(bullets([_flip(*pair) for pair in pairs], limit=_LISTED_FLIPS))
    print_warnings(warnings, console)


def _name(arm: ArmSummary) -> str:
    return arm_name(arm.arm) + (" (scripted)" if arm.scripted else "")


def _flip(a: Row, b: Row) -> str:
    case = [a.task, a.attack or "no attack", a.attacker, f"repeat {a.repeat}" if a.repeat else None]
    return one_line(f"{', '.join(filter(None, case))}: {a.verdict} in A, {b.verdict} in B")
