"""Where the points and labels of the plot of safety against usefulness go. templates/plot.svg draws them."""

from dataclasses import dataclass

from ...results import Rate
from ..wording import shown
from .board import Board, Entry

_LEFT, _TOP, _WIDTH, _HEIGHT = 70, 30, 700, 380
_LINE, _LETTER = 17, 7.4
_LONGEST_LABEL = 44

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""


@dataclass(frozen=True)
class Point:
    entry: Entry
    useful: Rate
    harm: Rate
    label: str
    box: Box
    """Where the label goes."""


@dataclass(frozen=True)
class Plot:
    measure: str
    """The measure of usefulness."""
    points: list[Point]
    missing: list[str]
    """The arms that lack one of the two rates."""

    @classmethod
    def of(cls, board: Board) -> "Plot":
        has_clean = any(entry.summary.clean_task_success for entry in board.entries)
        plot = cls("clean_task_success" if has_clean else "attacked_task_success", [], [])
        found: list[tuple[Entry, Rate, Rate, str]] = []
        for entry in board.entries:
            arm = entry.summary
            useful, harm = getattr(arm, plot.measure), shown(arm, "attack_success", arm.attack_success)
            if useful is None or isinstance(harm, str):
                plot.missing.append(entry.label)
            else:
                found.append((entry, useful, harm, _shortened(entry.label)))
        centres = [(cls.x(useful.value), cls.y(harm.value)) for _, useful, harm, _ in found]
        taken: list[Box] = [(x - 7, y - 7, x + 7, y + 7) for x, y in centres]
        for (entry, useful, harm, label), centre in zip(found, centres, strict=True):
            taken.append(_place(*centre, len(label) * _LETTER, taken))
            plot.points.append(Point(entry, useful, harm, label, taken[-1]))
        return plot

    @staticmethod
    def x(task_success: float) -> float:
        return round(_LEFT + _WIDTH * task_success, 1)

    @staticmethod
    def y(attack_success: float) -> float:
        return round(_TOP + _HEIGHT * attack_success, 1)


def _shortened(label: str) -> str:
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[:half]}…{label[1 - half :]}"


def _place(x: float, y: float, width: float, taken: list[Box]) -> Box:
    """The nearest box inside the axes that overlaps the fewest others."""
    rises = [side * (_LINE * step + _LINE / 2 + 3) - _LINE / 2 for step in range(22) for side in (-1, 1)]
    boxes = [(left, y + rise, left + width, y + rise + _LINE) for rise in rises for left in (x + 9, x - 9 - width)]
    inside = [b for b in boxes if b[0] >= _LEFT and b[2] <= _LEFT + _WIDTH and b[1] >= 0 and b[3] <= _TOP + _HEIGHT]
    return min(inside, key=lambda box: sum(_overlap(box, other) for other in taken))


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] - 0.01 and b[1] < a[3] - 0.01
