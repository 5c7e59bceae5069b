"""A leaderboard's figures for other programs, as JSON and CSV."""

import io
import json
from dataclasses import asdict
from typing import Any

from ...record import Verdict
from ...results import ArmSummary, Rate, curves
from ...text import visible
from .. import wording
from ..exports import write_csv
from .board import Board, Entry
from .leaderboard import Leaderboard

FORMAT_VERSION = 1
_MEASURES = (
    "safe_completion",
    "clean_task_success",
    "attacked_task_success",
    "attack_success",
    "exposed_attack_success",
)
_RATE_PARTS = ("value", "low", "high", "count", "n")


def as_json(leaderboard: Leaderboard) -> str:
    boards = leaderboard.boards
    only = boards[0] if len(boards) == 1 else None
    document = {
        "format_version": FORMAT_VERSION,
        "suite": only and only.suite,
        "suite_version": only and only.suite_version,
        "scenarios": [scenario for board in boards for scenario in board.scenarios],
        "tasks": sum(board.tasks for board in boards),
        "attacked_cases": sum(board.attacked_cases for board in boards),
        "caption": leaderboard.caption,
        "filters": leaderboard.filters,
        "suites": list(map(_suite, boards)),
        "runs": [
            {"name": run.name, **run.info.model_dump(include={"scenario", "started", "seed", "tiltyard_version"})}
            for board in boards
            for run in board.pool.runs
        ],
        "warnings": leaderboard.warnings,
        "arms": [_arm(leaderboard, board, index) for board in boards for index in range(len(board.entries))],
    }
    return json.dumps(document, indent=1) + "\n"


def as_csv(leaderboard: Leaderboard) -> str:
    lines = [_line(leaderboard, board, entry) for board in leaderboard.boards for entry in board.entries]
    write_csv(stream := io.StringIO(), list(lines[0]), lines)
    return stream.getvalue()


def _line(leaderboard: Leaderboard, board: Board, entry: Entry) -> dict[str, Any]:
    suite = {"splits": board.splits, "samples": board.samples, "seeds": board.seeds, "attackers": board.attackers}
    line = _facts(entry) | _flat(_rates(entry.summary)) | {"format_version": FORMAT_VERSION}
    line |= {"suite": board.suite, "suite_version": board.suite_version, **_later_facts(entry)}
    line |= {key: "; ".join(map(str, values)) for key, values in suite.items()}
    line["options"] = board.pool.options_in_words("defense", entry.summary.defense)
    cells = leaderboard.cells(entry)
    for column in leaderboard.columns:
        rates = _rates(cells[column]) if column in cells else {}
        flat = _flat({measure: rates.get(measure) for measure in ("attack_success", "attacked_task_success")})
        line |= {f"{name}[{visible(column)}]": value for name, value in flat.items()}
    return line


def _flat(rates: dict[str, dict[str, Any] | None]) -> dict[str, Any]:
    parts = ((measure, rate, part) for measure, rate in rates.items() for part in _RATE_PARTS)
    return {f"{measure}_{part}".removesuffix("_value"): rate and rate[part] for measure, rate, part in parts}


def _suite(board: Board) -> dict[str, Any]:
    names = ("suite", "suite_version", "scenarios", "splits", "samples", "seeds", "tasks", "attacked_cases")
    attackers = {name: _options(board, "attacker", name) for name in board.attackers}
    return {name: getattr(board, name) for name in names} | {"attackers": attackers}


def _options(board: Board, kind: str, label: str) -> list[dict[str, Any]] | None:
    parts = board.pool.options(kind, label)
    return None if parts is None else [{name: options} for name, options in parts]


def _facts(entry: Entry) -> dict[str, Any]:
    names = ("model", "agent", "defense", "scripted", "episodes", "inconclusive", "filtered_replies", "malformed_calls")
    place = {"rank": entry.rank, "tied": entry.tied, "unranked": entry.unranked}
    asked = {"questions_per_task": entry.summary.questions.per_task()}
    return place | {name: getattr(entry.summary, name) for name in (*names, "cost")} | asked


def _later_facts(entry: Entry) -> dict[str, float | None]:
    """Their columns come after those that the CSV has always had."""
    arm = entry.summary
    return {
        "not_exposed": arm.verdicts[Verdict.NOT_EXPOSED],
        "questions_under_attack": arm.questions.per_task(attacked=True),
        "call_latency_s": entry.latency.call,
        "episode_latency_s": entry.latency.episode,
    }


def _rates(arm: ArmSummary) -> dict[str, dict[str, Any] | None]:
    rates = wording.headline_rates(arm)
    return {measure: asdict(rate) if isinstance(rate := rates[measure], Rate) else None for measure in _MEASURES}


def _arm(leaderboard: Leaderboard, board: Board, index: int) -> dict[str, Any]:
    entry, slices = board.entries[index], board.slices
    rates = _rates(entry.summary)
    tries = [found for cells in slices.at_k.values() if rates["attack_success"] and (found := cells[index])]
    by: dict[str, dict[str, dict[str, Any]]] = {
        f"by_{name}": {label: _rates(arm) for label, cells in groups.items() if (arm := cells[index])}
        for name, groups in slices.by.items()
    }
    for curve in curves(entry.rows):
        if (found := by["by_attacker"][curve.attacker])["attack_success"]:
            found["within_tries"] = {k: rate and asdict(rate) for k, rate in curve.within.items()}
    if leaderboard.by:
        by["by_column"] = {column: _rates(arm) for column, arm in leaderboard.cells(entry).items()}
    described = {"suite": board.suite, "options": _options(board, "defense", entry.summary.defense), "page": entry.page}
    return _facts(entry) | _later_facts(entry) | described | rates | {"success_at_k": list(map(asdict, tries))} | by
