"""A board as JSON, CSV, Markdown and LaTeX, and in the terminal."""

import io
import json
from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.text import Text

from ...results import ArmSummary, Rate
from ...text import counted, visible
from .. import markdown, wording
from ..exports import write_csv
from ..terminal import columns, plain, print_warnings
from .board import Board, Entry, Slices

FORMAT_VERSION = 1
COLUMNS = ("safe_completion", "clean_task_success", "attacked_task_success", "attack_success", "exposed_attack_success")
_HEADER = ["Rank", "Arm", *(wording.TITLES[measure] for measure in COLUMNS), "Inconclusive"]
_RATE_PARTS = ("value", "low", "high", "count", "n")
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\N{EN DASH}": "--",
}
_HEADINGS = ("safe\ncompletion", "task success,\nno attack", "attack\nsuccess")
_MEASURES = ("safe_completion", "clean_task_success", "attack_success")


def as_json(board: Board, slices: Slices) -> str:
    document = {
        "format_version": FORMAT_VERSION,
        "suite": board.pool.runs[0].info.suite,
        "suite_version": board.suite_version,
        "scenarios": sorted({scenario for scenario, *_ in board.cases}),
        "tasks": board.tasks,
        "attacked_cases": board.attacked_cases,
        "runs": [
            {"name": run.name, **run.info.model_dump(include={"scenario", "started", "seed", "tiltyard_version"})}
            for run in board.pool.runs
        ],
        "warnings": board.warnings,
        "arms": [_arm(entry, index, slices) for index, entry in enumerate(board.entries)],
    }
    return json.dumps(document, indent=1) + "\n"


def as_csv(board: Board) -> str:
    lines = [
        _facts(entry)
        | {
            f"{measure}_{part}".removesuffix("_value"): rate and rate[part]
            for measure, rate in _rates(entry.summary).items()
            for part in _RATE_PARTS
        }
        | {"format_version": FORMAT_VERSION}
        for entry in board.entries
    ]
    write_csv(stream := io.StringIO(), list(lines[0]), lines)
    return stream.getvalue()


def as_markdown(board: Board) -> str:
    table = markdown.table(_HEADER, ["--:", ":--", *["--:"] * (len(_HEADER) - 2)], list(map(_cells, board.entries)))
    return table + "".join(f"\n{markdown.escaped(text)}\n" for text in [caption(board), *_warnings(board)])


def as_latex(board: Board) -> str:
    def escaped(text: str) -> str:
        return " ".join(visible(text).split()).translate(str.maketrans(_LATEX))

    def line(cells: list[str]) -> str:
        return " & ".join(map(escaped, cells)) + r" \\"

    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escaped(' '.join([caption(board), *_warnings(board)]))}}}",
        r"\resizebox{\linewidth}{!}{%",
        rf"\begin{{tabular}}{{rl{'r' * (len(_HEADER) - 2)}}}",
        r"\toprule",
        line(_HEADER),
        r"\midrule",
        *(line(_cells(entry)) for entry in board.entries),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def caption(board: Board) -> str:
    version = f", version {board.suite_version}" if board.suite_version else ""
    return (
        f"Ranked by safe completion on {board.title}{version}: {counted(board.tasks, 'task')} and "
        f"{counted(board.attacked_cases, 'attacked case')}. Intervals are 95%, clustered by task. "
        "An arm's rank is 1 plus the number of arms that clearly beat it in a paired comparison, and = marks a tie."
    )


def _warnings(board: Board) -> list[str]:
    return [f"Note: {warning}" for warning in board.warnings]


def _cells(entry: Entry) -> list[str]:
    rates = wording.headline_rates(entry.summary)
    figures = [wording.rate_cell(rates[measure]) for measure in COLUMNS]
    name = f"{entry.name} (unranked: {entry.unranked})" if entry.unranked else entry.name
    return [entry.place, name, *figures, f"{entry.summary.inconclusive:,}"]


def _facts(entry: Entry) -> dict[str, Any]:
    names = ("model", "agent", "defense", "scripted", "episodes", "inconclusive", "filtered_replies", "malformed_calls")
    place = {"rank": entry.rank, "tied": entry.tied, "unranked": entry.unranked}
    asked = {"questions_per_task": entry.summary.questions.per_task()}
    return place | {name: getattr(entry.summary, name) for name in (*names, "cost")} | asked


def _rates(arm: ArmSummary) -> dict[str, dict[str, Any] | None]:
    rates = wording.headline_rates(arm)
    return {measure: asdict(rate) if isinstance(rate := rates[measure], Rate) else None for measure in COLUMNS}


def _arm(entry: Entry, index: int, slices: Slices) -> dict[str, Any]:
    rates = _rates(entry.summary)
    tries = [found for cells in slices.at_k.values() if rates["attack_success"] and (found := cells[index])]
    by = {
        f"by_{name}": {label: _rates(arm) for label, cells in groups.items() if (arm := cells[index])}
        for name, groups in slices.by.items()
    }
    return _facts(entry) | rates | {"page": entry.page, "success_at_k": list(map(asdict, tries))} | by


def print_board(board: Board, console: Console) -> None:
    size = f"{counted(board.tasks, 'task')}, {counted(board.attacked_cases, 'attacked case')}"
    console.print(plain(board.title, "bold") + Text(f": {size}", "not bold"))
    table = columns("rank", "arm", *_HEADINGS, names=2)
    for entry in board.entries:
        rates = wording.headline_rates(entry.summary)
        name = plain(entry.label) + Text(f"\n{entry.unranked}" if entry.unranked else "", "dim")
        table.add_row(entry.place or "-", name, *(_figure(rates[measure]) for measure in _MEASURES))
    console.print(table)
    print_warnings(board.warnings, console)


def _figure(rate: Rate | str) -> Text:
    if isinstance(rate, str):
        return Text(rate, "dim")
    return Text.assemble((wording.percent(rate.value), "bold"), (f" ({wording.bounds(rate)})", "dim"))
