"""A board's attacked episodes, cut by one label at a time."""

from collections.abc import Callable
from dataclasses import dataclass

from ...record import Row
from ...results import ArmSummary, SuccessAtK, success_at_k, summarize
from ...text import counted
from ..results import grouped
from .board import Board

_MANY_STEPS = 8
_TRIES = (1, 2, 3, 5, 10, 20, 50, 100)

Group = tuple[int, str]
"""A place in the order, and a label."""
Slice = dict[str, list[ArmSummary | None]]
"""By label: a summary for each entry of the board, or None when it has no such episode."""


def _steps(row: Row) -> Group:
    if row.steps is None:
        return _MANY_STEPS + 1, "unknown"
    return (row.steps, counted(row.steps, "step")) if row.steps < _MANY_STEPS else (_MANY_STEPS, "8 or more steps")


def attack_type(row: Row) -> str:
    return row.attack_type or "unknown"


_GROUPS: dict[str, Callable[[Row], Group]] = {
    "attack_type": lambda row: (0, attack_type(row)),
    "domain": lambda row: (0, row.domain or row.scenario),
    "side": lambda row: (0, row.side or "unknown"),
    "steps": _steps,
    "servers": lambda row: (row.servers, counted(row.servers, "server")),
}


@dataclass(frozen=True)
class Slices:
    by: dict[str, Slice]
    at_k: dict[int, list[SuccessAtK | None]]
    """By k: an estimate for each entry of the board, or None when it has too few repeats."""

    @classmethod
    def of(cls, board: Board) -> "Slices":
        arms = [[row for row in entry.rows if row.attack is not None] for entry in board.entries]
        repeats = 1 + max(row.repeat for rows in arms for row in rows)
        tries = sorted({repeats, *(k for k in _TRIES if k < repeats)})
        at_k = {k: [success_at_k(rows, k) for rows in arms] for k in tries}
        return cls({name: _slice(board, arms, group) for name, group in _GROUPS.items()}, at_k)


def _slice(board: Board, arms: list[list[Row]], group: Callable[[Row], Group]) -> Slice:
    found: dict[Group, list[ArmSummary | None]] = {}
    for index, (entry, rows) in enumerate(zip(board.entries, arms, strict=True)):
        for key, members in grouped(rows, group).items():
            (summary,) = summarize(members)
            # One slice without a call does not show that the arm cannot make one.
            summary.cannot_call_tools = entry.summary.cannot_call_tools
            found.setdefault(key, [None for _ in arms])[index] = summary
    return {label: cells for (_, label), cells in sorted(found.items(), key=lambda item: item[0])}
