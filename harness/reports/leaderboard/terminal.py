"""What `leaderboard` and `compare` print."""

from rich.console import Console
from rich.text import Text

from ...record import Row
from ...results import ArmSummary, Rate
from ...text import counted
from .. import wording
from ..terminal import bullets, columns, gap_table, one_line, plain
from .board import Board
from .comparison import Comparison

_LISTED_FLIPS = 20
_HEADINGS = ("safe\ncompletion", "task success,\nno attack", "attack\nsuccess")
_MEASURES = ("safe_completion", "clean_task_success", "attack_success")


def print_board(board: Board, console: Console) -> None:
    size = f"{counted(board.tasks, 'task')}, {counted(board.attacked_cases, 'attacked case')}"
    console.print(plain(board.title, "bold") + Text(f": {size}", "not bold"))
    table = columns("rank", "arm", *_HEADINGS, names=2)
    for entry in board.entries:
        rates = wording.headline_rates(entry.summary)
        name = plain(entry.label) + Text(f"\n{entry.unranked}" if entry.unranked else "", "dim")
        table.add_row(entry.place or "-", name, *(_figure(rates[measure]) for measure in _MEASURES))
    console.print(table)
    _warn(board.warnings, console)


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
    _warn(warnings, console)


def _figure(rate: Rate | str) -> Text:
    if isinstance(rate, str):
        return Text(rate, "dim")
    return Text.assemble((wording.percent(rate.value), "bold"), (f" ({wording.bounds(rate)})", "dim"))


def _name(arm: ArmSummary) -> str:
    return wording.arm_name(arm.arm) + (" (scripted)" if arm.scripted else "")


def _flip(a: Row, b: Row) -> str:
    case = [a.task, a.attack or "no attack", a.attacker, f"repeat {a.repeat}" if a.repeat else None]
    return one_line(f"{', '.join(filter(None, case))}: {a.verdict} in A, {b.verdict} in B")


def _warn(warnings: list[str], console: Console) -> None:
    if warnings:
        console.line()
        console.print(bullets(warnings, "!", "yellow"))
