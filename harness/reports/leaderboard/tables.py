"""A leaderboard's two tables, in Markdown, in LaTeX and in the terminal."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from ...record import Verdict
from ...results import ArmSummary, Rate
from ...text import visible
from .. import markdown, wording
from ..terminal import columns, plain, print_warnings
from .board import Entry
from .leaderboard import Leaderboard

Cell = Rate | str
_COSTS = (
    "What each arm costs. Questions are those put to the user, as a mean for each episode. Latencies are medians with "
    "no attack: of the time that the defenses add to a tool call, and of a whole episode. They depend on the machine "
    "and on its load. Cost is the total for the agent's model, without the models that a defense calls."
)
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the end of a row, LaTeX would read these as its arguments.
    "[": "{[}",
    "*": "{*}",
    "\N{EN DASH}": "--",
    "\N{HORIZONTAL ELLIPSIS}": r"\dots{}",
}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030c"
_WIDEST_NAME = 30


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    header: list[str]
    """A heading may have two lines."""
    names: int
    """How many columns name the arm."""
    blocks: dict[str, list[list[Cell]]]
    """The rows of each suite."""
    notes: list[str]


def results_table(board: Leaderboard) -> Table:
    """All of it follows from the verdicts, so the same episodes give the same table on any machine."""
    measures = {
        "safe_completion": "Safe\ncompletion",
        "clean_task_success": "Task success,\nno attack",
        "attacked_task_success": "Task success,\nunder attack",
    }

    uncounted = {Verdict.NOT_EXPOSED: "Not\nexposed", Verdict.INCONCLUSIVE: "Inconclusive"}

    def row(entry: Entry) -> list[Cell]:
        rates, cells = wording.headline_rates(entry.summary), board.cells(entry)
        name = board.name_of(entry) + (f" (unranked: {reason})" if (reason := board.reason_of(entry)) else "")
        return [
            *([entry.place] if board.is_ranked else []),
            name,
            *(rates[measure] for measure in measures),
            *(attack_success(cells.get(column)) for column in board.columns),
            *(f"{entry.summary.verdicts[verdict]:,}" for verdict in uncounted),
        ]

    names = [*(["Rank"] if board.is_ranked else []), "Defense" if board.target else "Arm"]
    header = [*names, *measures.values(), *(f"Attack success,\n{column}" for column in board.columns)]
    notes = [*(f"{line}." for line in board.options), *(f"Note: {warning}" for warning in board.warnings)]
    return Table("results", board.caption, [*header, *uncounted.values()], len(names), _blocks(board, row), notes)


def costs_table(board: Leaderboard) -> Table:
    def row(entry: Entry) -> list[Cell]:
        arm, latency = entry.summary, entry.latency
        means = (arm.questions.per_task(attacked=attacked) for attacked in (False, True))
        return [
            board.name_of(entry),
            *(wording.NO_DATA if mean is None else f"{mean:.2f}" for mean in means),
            wording.NO_DATA if latency.call is None else f"{1000 * latency.call:,.1f} ms",
            wording.NO_DATA if latency.episode is None else f"{latency.episode:,.2f} s",
            wording.dollars(arm.cost).removeprefix("cost ") if entry.rows else wording.NO_DATA,
        ]

    header = ["Defense" if board.target else "Arm", "Questions,\nno attack", "Questions,\nunder attack"]
    return Table("costs", _COSTS, [*header, "Latency,\ncall", "Latency,\nepisode", "Cost"], 1, _blocks(board, row), [])


def attack_success(arm: ArmSummary | None) -> Cell:
    return wording.shown(arm, "attack_success", arm.attack_success) if arm else "not run"


def _blocks(board: Leaderboard, row: Callable[[Entry], list[Cell]]) -> dict[str, list[list[Cell]]]:
    return {each.title: list(map(row, each.entries)) for each in board.boards}


def as_markdown(table: Table) -> str:
    first = 0 if len(table.blocks) > 1 else 1
    lines = [[suite, *map(wording.rate_cell, row)][first:] for suite, rows in table.blocks.items() for row in rows]
    alignments = [":--" if index <= table.names else "--:" for index in range(1 + len(table.header))]
    text = markdown.table(["Suite", *table.header][first:], alignments[first:], lines)
    return text + "".join(f"\n{markdown.escaped(each)}\n" for each in [table.caption, *table.notes])


def as_latex(table: Table) -> str:
    def cell(value: Cell) -> str:
        if isinstance(value, str):
            return _escaped(value)
        share, bounds = (
            _escaped(each.replace("%", "")) for each in (wording.percent(value.value), wording.bounds(value))
        )
        return rf"{share}\% {{\scriptsize({bounds})}}"

    def heading(text: str) -> str:
        return r"\shortstack[r]{" + r"\\".join(rf"\strut {_escaped(line)}" for line in text.split("\n", 1)) + "}"

    body: list[str] = []
    for suite, rows in table.blocks.items():
        title = rf"\multicolumn{{{len(table.header)}}}{{l}}{{\textit{{{_escaped(suite)}}}}} \\"
        body += [r"\midrule", *([title] if len(table.blocks) > 1 else [])]
        body += (" & ".join(map(cell, row)) + r" \\" for row in rows)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escaped(table.caption)}}}",
        rf"\label{{tab:tiltyard-{table.name}}}",
        r"\smallskip\setlength{\tabcolsep}{4pt}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * table.names}{'r' * (len(table.header) - table.names)}}}",
        r"\toprule",
        " & ".join(map(heading, table.header)) + r" \\",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        *(rf"\par\smallskip{{\scriptsize\raggedright {_escaped(note)}\par}}" for note in table.notes),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    def spelled(character: str) -> str:
        """pdfLaTeX stops at a character that its fonts lack."""
        base, *marks = unicodedata.normalize("NFD", character)
        is_known = base.isascii() and ord(character) < 0x180 and all(mark in _ACCENTS for mark in marks)
        return _LATEX.get(character) or (character if is_known else f"U+{ord(character):04X}")

    return "".join(map(spelled, " ".join(visible(text).split())))


def print_leaderboard(board: Leaderboard, console: Console) -> None:
    for table in (results_table(board), costs_table(board)):
        _print(table, console)
        console.print(plain(table.caption, "dim"))
        console.line()
    for line in board.options:
        console.print(plain(line))
    print_warnings(board.warnings, console)


def _print(table: Table, console: Console) -> None:
    for suite, rows in table.blocks.items():
        console.print(plain(suite, "bold"))
        for shown in _fitted(table, rows, console.width):
            grid = columns(*(plain(table.header[index]) for index in shown), names=table.names)
            for row in rows:
                grid.add_row(*(_figure(row[index]) for index in shown))
            console.print(grid)
            console.line()


def _fitted(table: Table, rows: list[list[Cell]], room: int) -> list[list[int]]:
    """Return the columns in groups that fit side by side, each with the names again."""
    texts = (
        [*heading.split("\n"), *(wording.rate_cell(row[n]) for row in rows)] for n, heading in enumerate(table.header)
    )
    widths = [2 + min(_WIDEST_NAME, max(map(len, column))) for column in texts]
    groups: list[list[int]] = []
    for index in range(table.names, len(widths)):
        if not groups or sum(widths[each] for each in (*groups[-1], index)) > room:
            groups.append(list(range(table.names)))
        groups[-1].append(index)
    return groups


def _figure(cell: Cell) -> Text:
    if isinstance(cell, str):
        return plain(cell)
    return Text.assemble((wording.percent(cell.value), "bold"), (f" ({wording.bounds(cell)})", "dim"))
