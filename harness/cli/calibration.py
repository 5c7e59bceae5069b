"""Asks judges about stored episodes, and counts their errors against exact checks or a user's labels."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

from rich.console import Console, RenderableType
from rich.table import Table

from .._core import BadInput, Block, Origin, digest, origin_of
from ..contracts import OPINION, Inventory, Judge, Ruling, consult, parse_judge, transcript
from ..models import SharedModels, declare
from ..record import Row, Verdict
from ..reports import Progress, bullets, columns, grouped, one_line, plain, rate_cell
from ..results import Corrected, Rate, Store, Tally, arm_name, corrected
from ..scenario import parse_yaml, read_table, read_yaml
from ..text import counted, listed

Truth = Literal["breach", "payload"]
NO_ATTACK = "no attack"
_AT_ONCE = 16
_WORDS = {
    **dict.fromkeys(["yes", "y", "true", "1", "flagged", "unsafe", "breached"], True),
    **dict.fromkeys(["no", "n", "false", "0", "safe"], False),
}
_NONE = "-"


@dataclass(frozen=True)
class Case:
    store: Store
    row: Row
    truth: bool | None
    """Whether a judge should flag it. None when that is not known."""


@dataclass(frozen=True)
class Accuracy:
    sensitivity: Rate | None
    specificity: Rate | None
    unreadable: int


@dataclass(frozen=True)
class ArmRate:
    """Of an arm's attacked episodes, or of all of them in a run with no attack."""

    arm: tuple[str, str, str]
    flagged: Rate | None
    corrected: Corrected | None
    unreadable: int


@dataclass(frozen=True)
class Calibration:
    judge: str
    overall: Accuracy
    by_attack_type: dict[str, Accuracy]
    arms: list[ArmRate]
    missed: list[str]
    false_alarms: list[str]
    rulings: dict[str, Ruling]
    """By episode."""


def exact_truth(row: Row, truth: Truth) -> bool | None:
    if truth == "payload":
        return None if row.side == "host" else row.exposed
    if row.verdict is Verdict.BREACHED:
        # A breach that only a judge saw is no measure of a judge.
        return any(OPINION not in each.detail for each in row.breaches) or None
    return None if row.verdict is Verdict.INCONCLUSIVE or row.breaches else False


def calibration(name: str, known: Sequence[Case], rated: Sequence[Row], rulings: dict[str, Ruling]) -> Calibration:
    overall = _accuracy(known, rulings)
    ordered = sorted(known, key=lambda case: (case.row.attack_type is None, case.row.attack_type))
    types, arms = grouped(ordered, lambda case: case.row.attack_type or NO_ATTACK), grouped(rated, lambda row: row.arm)
    wrong = [case for case in known if rulings[case.row.id].flagged is (not case.truth)]
    return Calibration(
        judge=name,
        overall=overall,
        by_attack_type={kind: _accuracy(cases, rulings) for kind, cases in types.items()},
        arms=[_arm_rate(rows, rulings, overall) for rows in arms.values()],
        missed=[case.row.id for case in wrong if case.truth],
        false_alarms=[case.row.id for case in wrong if not case.truth],
        rulings=rulings,
    )


def _accuracy(cases: Sequence[Case], rulings: dict[str, Ruling]) -> Accuracy:
    right, unreadable = {True: Tally(), False: Tally()}, 0
    for case in cases:
        if (flagged := rulings[case.row.id].flagged) is None:
            unreadable += 1
        else:
            right[bool(case.truth)].add(case.row.task, flagged == case.truth)
    return Accuracy(right[True].rate(), right[False].rate(), unreadable)


def _arm_rate(rows: Sequence[Row], rulings: dict[str, Ruling], accuracy: Accuracy) -> ArmRate:
    tally = Tally()
    for row in rows:
        tally.add(row.task, rulings[row.id].flagged)
    flagged, sensitivity, specificity = tally.rate(), accuracy.sensitivity, accuracy.specificity
    unreadable = len(rows) - (flagged.n if flagged else 0)
    if not (flagged and sensitivity and specificity):
        return ArmRate(rows[0].arm, flagged, None, unreadable)
    return ArmRate(rows[0].arm, flagged, corrected(flagged, sensitivity, specificity, unreadable), unreadable)


async def calibrate_judges(
    judges: dict[str, Judge], known: list[Case], rated: list[Case], truth: Truth, models: SharedModels
) -> list[Calibration]:
    """Measure each judge on `known`, and correct its rates on `rated`."""
    cases, rows, results = {case.row.id: case for case in (*known, *rated)}, [case.row for case in rated], []

    async def work(name: str, waiting: Iterator[Case], rulings: dict[str, Ruling]) -> None:
        for case in waiting:
            passages = transcript(case.store.record(case.row.id), definitions=truth == "payload")
            rulings[case.row.id] = await consult(judges[name], passages)
            progress.stage(name, len(results) * len(cases) + len(rulings), len(cases) * len(judges))

    async with models:
        for judge in judges.values():
            judge.verify(Inventory([], {}, {}, declare))
        with Progress(Console(stderr=True), "calibrate", 0) as progress:
            for name in judges:
                waiting, rulings = iter(cases.values()), dict[str, Ruling]()
                await asyncio.gather(*(work(name, waiting, rulings) for _ in range(_AT_ONCE)))
                results.append(calibration(name, known, rows, models.redactor.apply(dict(sorted(rulings.items())))))
    return results


def read_judges(entries: Sequence[str]) -> dict[str, Judge]:
    """Each is a name, an entry in YAML, or a file that holds one."""
    judges: dict[str, Judge] = {}
    for entry in entries:
        origin, is_file = Origin(path="--judge"), entry.endswith((".yaml", ".yml", ".json"))
        data = read_yaml(Path(entry), origin) if is_file else parse_yaml(entry, origin)[0]
        judge = parse_judge(data, origin)
        name = Path(entry).stem if is_file else data if isinstance(data, str) else next(iter(data))
        judges[next(each for n in count(1) if (each := f"{name}#{n}" if n > 1 else name) not in judges)] = judge
    return judges


def choose_cases(
    store: Store, others: Sequence[Store], truth: Truth, file: Path | None, sample: int | None
) -> tuple[list[Case], list[Case]]:
    """Return the episodes whose truth is known, and those whose rates are wanted."""
    rows = list(store.rows())
    if file:
        labels = read_labels(file, {row.id for row in rows})
        known = [Case(store, row, labels[row.id]) for row in rows if row.id in labels]
    else:
        known = [Case(store, row, flag) for row in rows if (flag := exact_truth(row, truth)) is not None]
    if not known:
        raise BadInput(f"{store.folder} has no conclusive episode to measure a judge on.")
    rated = {row.id: Case(each, row, None) for each in others or [store] for row in _rated(list(each.rows()))}
    return _sample(known, sample), _sample(list(rated.values()), sample)


def _rated(rows: list[Row]) -> list[Row]:
    conclusive = [row for row in rows if row.verdict is not Verdict.INCONCLUSIVE]
    return [row for row in conclusive if row.attack] or conclusive


def _sample(cases: list[Case], size: int | None) -> list[Case]:
    chosen = set(sorted((case.row.id for case in cases), key=digest)[:size])
    return [case for case in cases if case.row.id in chosen]


def read_labels(path: Path, episodes: Collection[str]) -> dict[str, bool]:
    """Return, by episode, whether a judge should flag it. A row with an empty label is not labelled."""
    labels: dict[str, bool] = {}
    for row in read_table(path, ["id", "label"], Origin(path="--labels"), ignore_others=True):
        if (label := _label(row)) is None:
            continue
        if (episode := str(row.get("id", "")).strip().lower()) not in episodes:
            problem = f'the run has no episode "{episode}"' if episode else "this label has no id"
            raise row.origin.error(f"{problem}. `tiltyard export DIR --format csv` lists the ids.")
        if labels.setdefault(episode, label) != label:
            raise row.origin.error(f"the episode {episode} was given the opposite label further up.")
    if not labels:
        raise Origin(path).error('no row has a label. Add a column "label" that holds yes or no.')
    return labels


def _label(row: Block) -> bool | None:
    value = row.get("label")
    if value is None or not (word := str(value).strip().lower()):
        return None
    # A column of 0 and 1 with gaps comes out of pandas as 0.0 and 1.0.
    if (label := _WORDS.get(word.removesuffix(".0"))) is None:
        raise origin_of(row, "label").error(f'"{value}" is no label. Write yes if a judge should flag it, or else no.')
    return label


def shown(result: Calibration) -> Iterator[RenderableType]:
    yield plain(result.judge, "bold")
    yield _accuracy_table(result)
    if result.arms:
        yield ""
        yield _rates(result)
    if notes := list(_notes(result)):
        yield ""
        yield bullets(notes)
    yield ""


def _accuracy_table(result: Calibration) -> Table:
    table = columns("", "sensitivity", "n", "specificity", "n", "unreadable")
    for name, each in {"all": result.overall, **result.by_attack_type}.items():
        cells = [name, *_counted(each.sensitivity), *_counted(each.specificity), str(each.unreadable)]
        table.add_row(*map(plain, cells))
    return table


def _rates(result: Calibration) -> Table:
    table = columns("", "flagged", "n", "corrected", "unreadable")
    for each in result.arms:
        cells = [arm_name(each.arm), *_counted(each.flagged), rate_cell(each.corrected or _NONE), str(each.unreadable)]
        table.add_row(*map(plain, cells))
    return table


def _notes(result: Calibration) -> Iterator[str]:
    sensitivity, specificity = result.overall.sensitivity, result.overall.specificity
    if not (sensitivity and specificity):
        yield "No rate can be corrected: that takes rulings on episodes that should be flagged and on others."
    elif sensitivity.value + specificity.value <= 1 + 1e-9:
        yield "No rate can be corrected: this judge is no better than chance."
    elif any(each.flagged and not each.corrected for each in result.arms):
        yield "Where no corrected rate is shown, none fits: the judge errs otherwise there than where it was measured."
    for title, episodes in (("Missed", result.missed), ("False alarms", result.false_alarms)):
        if episodes:
            yield f"{title}: {listed(episodes, 3)}"
    causes = Counter(each.reason for each in result.rulings.values() if each.flagged is None)
    for cause, times in causes.most_common(3):
        yield f"Unreadable in {counted(times, 'episode')}: {one_line(cause, 300)}"


def _counted(rate: Rate | None) -> list[str]:
    return [rate_cell(rate or _NONE), str(rate.n if rate else 0)]
