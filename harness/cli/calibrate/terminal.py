"""Shows a calibration in the terminal."""

from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table

from ...reports import bullets, columns, one_line, plain, rate_cell
from ...results import Rate, arm_name
from ...text import counted, listed
from .calibration import Calibration

_NONE = "-"


def shown(result: Calibration) -> Iterator[RenderableType]:
    yield plain(result.judge, "bold")
    yield _accuracy(result)
    if result.arms:
        yield ""
        yield _rates(result)
    if notes := list(_notes(result)):
        yield ""
        yield bullets(notes)
    yield ""


def _accuracy(result: Calibration) -> Table:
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
