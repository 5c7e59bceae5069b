"""`tiltyard compare`: two arms, episode by episode."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from typing import Any

from rich.console import Console
from rich.text import Text

from ..._core import BadInput, suggest
from ...record import Row, Verdict
from ...results import ArmSummary, Change, Difference, Run, arm_name, case_of, changes, differences, summarize
from ...text import counted, listed
from ..results import grouped
from ..terminal import bullets, gap_table, one_line, plain, print_warnings
from ..wording import no_gap
from .runs import described, require_alike, require_one_suite

FORMAT_VERSION = 1
_MAX_CHANGES = 10
Pair = tuple[Row, Row]
_LISTED_FLIPS = 20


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
