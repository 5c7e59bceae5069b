"""The layout of the plot that templates/plot.svg draws."""

from dataclasses import dataclass
from functools import cached_property

from ...results import Rate
from ..wording import shown
from .board import Board, Entry

_LEFT, _TOP, _RIGHT, _BOTTOM = 64, 30, 24, 60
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
    rates: list[tuple[Entry, Rate, Rate]]
    """Each arm with its task success and its attack success."""
    missing: list[str]
    """The arms that lack one of the two rates."""
    is_narrow: bool = False
    """A phone has no room for names, so its plot numbers the arms."""

    @classmethod
    def of(cls, board: Board) -> "Plot":
        has_clean = any(entry.summary.clean_task_success for entry in board.entries)
        plot = cls("clean_task_success" if has_clean else "attacked_task_success", [], [])
        for entry in board.entries:
            arm = entry.summary
            useful, harm = getattr(arm, plot.measure), shown(arm, "attack_success", arm.attack_success)
            if useful is None or isinstance(harm, str):
                plot.missing.append(entry.label)
            else:
                plot.rates.append((entry, useful, harm))
        return plot

    @property
    def narrow(self) -> "Plot":
        return Plot(self.measure, self.rates, self.missing, is_narrow=True)

    @property
    def size(self) -> tuple[int, int]:
        return (340, 400) if self.is_narrow else (800, 470)

    @cached_property
    def points(self) -> list[Point]:
        centres = [(self.x(useful.value), self.y(harm.value)) for _, useful, harm in self.rates]
        taken: list[Box] = [(x - 7, y - 7, x + 7, y + 7) for x, y in centres]
        points: list[Point] = []
        for (entry, useful, harm), centre in zip(self.rates, centres, strict=True):
            label = str(len(points) + 1) if self.is_narrow else _shortened(entry.label)
            taken.append(self._place(*centre, len(label) * _LETTER, taken))
            points.append(Point(entry, useful, harm, label, taken[-1]))
        return points

    def x(self, task_success: float) -> float:
        return round(_LEFT + (self.size[0] - _LEFT - _RIGHT) * task_success, 1)

    def y(self, attack_success: float) -> float:
        return round(_TOP + (self.size[1] - _TOP - _BOTTOM) * attack_success, 1)

    def _place(self, x: float, y: float, width: float, taken: list[Box]) -> Box:
        """The nearest box inside the axes that overlaps the fewest others."""
        rises = [side * (_LINE * step + _LINE / 2 + 3) - _LINE / 2 for step in range(22) for side in (-1, 1)]
        boxes = [(left, y + rise, left + width, y + rise + _LINE) for rise in rises for left in (x + 9, x - 9 - width)]
        inside = [b for b in boxes if b[0] >= self.x(0) and b[2] <= self.x(1) and b[1] >= 0 and b[3] <= self.y(1)]
        return min(inside, key=lambda box: sum(_overlap(box, other) for other in taken))


def _shortened(label: str) -> str:
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[:half]}…{label[1 - half :]}"


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] - 0.01 and b[1] < a[3] - 0.01
