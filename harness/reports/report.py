"""report.html."""

from base64 import b64encode
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._core import write_file
from ..contracts import Figure
from ..record import Row, Verdict
from ..results import Rows, Store, differences, summarize
from . import pages
from .pages import transcripts
from .results import Results, grouped

_MAX_CELLS = 1500
_MAX_LINES = 200
_MAX_PAIRS = 30
_MAX_FIGURE_BYTES = 5_000_000
_IMAGE_TYPES = {".png": "image/png", ".svg": "image/svg+xml"}


@dataclass(frozen=True)
class _Breakdown:
    lines: list[tuple[Row, list[Any]]]
    """For each group, one of its rows, and a summary and an example episode for each arm."""
    left_out: int


def write_report(store: Store) -> Path:
    """Write report.html into the run folder, replacing the old one in a single step."""
    results = Results.of(store)
    if results.info.kind == "agent":
        page = pages.render("report.html", results=results, **_agent_run(store, results))
    else:
        figures = results.info.method.figures if results.info.method else []
        images = [(figure, _data_address(store.folder, figure)) for figure in figures]
        page = pages.render("method.html", results=results, images=images)
    path, mode = store.report_file()
    return write_file(path, page, mode)


def _agent_run(store: Store, results: Results) -> dict[str, Any]:
    rest = results.rows.where(lambda row: row.verdict is not Verdict.BREACHED)
    breaches = transcripts(results.breaches, lambda row: store.record(row.id), unfold=True)
    others = transcripts(rest, lambda row: store.record(row.id))
    linked = {*breaches.html, *others.html}
    shown = [*breaches.rows, *others.rows]
    attacked = results.rows.where(lambda row: row.attack is not None)
    return {
        "breaches": breaches,
        "others": others,
        "linked": linked,
        "by_attack": _breakdown(results, attacked, lambda row: (row.attack, row.attacker), shown),
        "by_task": _breakdown(results, results.rows, lambda row: (row.scenario, row.task), shown),
        "unreached": Counter((row.arm, row.attack, row.verdict) for row in attacked if not row.verdict.tests_attack),
        "comparisons": [
            (first, second, differences(results.by_arm[first.arm], results.by_arm[second.arm]))
            for first, second in results.pairs[:_MAX_PAIRS]
        ],
        "seen_at_gateway": any(
            store.record(rows[0].id).exposure_checked_at == "gateway" for rows in results.by_arm.values()
        ),
    }


def _breakdown(results: Results, rows: Rows, key: Callable[[Row], Any], shown: list[Row]) -> _Breakdown:
    """The most breached groups come first."""
    breached = Counter(map(key, results.breaches))
    groups = sorted(rows.grouped(key).items(), key=lambda group: -breached[group[0]])
    readable = grouped(sorted(shown, key=lambda row: list(Verdict).index(row.verdict)), key)
    limit = min(_MAX_LINES, max(1, _MAX_CELLS // max(1, len(results.arms))))
    lines: list[tuple[Row, list[Any]]] = []
    for name, group in groups[:limit]:
        summaries = {summary.arm: summary for summary in summarize(group)}
        examples = {row.arm: row.id for row in reversed(readable.get(name, []))}
        lines.append((group[0], [(arm, summaries.get(arm.arm), examples.get(arm.arm)) for arm in results.arms]))
    return _Breakdown(lines, len(groups) - len(lines))


def _data_address(folder: Path, figure: Figure) -> str | None:
    """None for a file that cannot be inlined. A report gets passed on, so it holds nothing from outside its run."""
    try:
        path = (folder / figure.path).resolve()
        kind = _IMAGE_TYPES.get(path.suffix.lower())
        if kind and path.is_relative_to(folder.resolve()) and path.stat().st_size <= _MAX_FIGURE_BYTES:
            return f"data:{kind};base64,{b64encode(path.read_bytes()).decode()}"
    except (OSError, ValueError):
        pass
    return None
