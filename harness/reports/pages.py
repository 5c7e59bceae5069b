"""Renders report.html and the leaderboard's pages, with as many transcripts as a page can hold."""

from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from .._core import write_file
from ..contracts import Figure
from ..record import Record, Row, Verdict
from ..results import Rows, Store, arm_name, differences, summarize
from ..text import clipped, counted, listed, visible
from . import wording
from .results import Results, grouped
from .transcript import steps

_TEMPLATES = Path(__file__).with_name("templates")
MAX_EPISODES = 300
MAX_BYTES = 3_000_000
_UNFOLDED = 3
_CANDIDATES = 3000
_MAX_CELLS = 1500
_MAX_LINES = 200
_MAX_PAIRS = 30
_MAX_FIGURE_BYTES = 5_000_000
_IMAGE_TYPES = {".png": "image/png", ".svg": "image/svg+xml"}


def render(template: str | Path, **values: Any) -> str:
    """Render one of the report's templates by name, or by its path one that builds on them."""
    path = _TEMPLATES / template
    return _environment(path.parent).get_template(path.name).render(values)


@cache
def _environment(folder: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader([folder, _TEMPLATES]),
        autoescape=True,
        finalize=_reveal,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        say=wording, arm_name=arm_name, Verdict=Verdict, clipped=clipped, counted=counted, listed=listed
    )
    script = (_TEMPLATES / "page.js").read_text(encoding="utf-8")
    digest = f"sha256-{b64encode(sha256(script.encode()).digest()).decode()}"
    environment.globals.update(script={"text": Markup(script), "digest": digest})
    environment.filters["number"] = "{:,}".format
    return environment


def _reveal(value: Any) -> Any:
    """Applied to every value that a template prints, before it is escaped."""
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@dataclass(frozen=True)
class Transcripts:
    html: dict[str, Markup]
    """By episode id."""
    left_out: int
    rows: list[Row]
    """Those that are shown, in the order in which they were given."""


def transcripts(rows: Sequence[Row], record: Callable[[Row], Record], *, unfold: bool = False) -> Transcripts:
    """When not all fit, every kind of episode gets one before any gets a second."""
    candidates = _candidates(rows)
    ordered = _in_turns(candidates, _kind)
    ordered = _in_turns(ordered, lambda row: (row.arm, row.attack_type, row.verdict, row.task_success))
    ordered = _in_turns(ordered, lambda row: (row.arm, row.verdict, row.task_success, bool(row.breaches)))
    html: dict[str, Markup] = {}
    size = 0
    for row in ordered[:MAX_EPISODES]:
        found = record(row)
        is_open = unfold and len(html) < _UNFOLDED
        html[row.id] = Markup(render("episode.html", row=row, record=found, steps=steps(found, row), is_open=is_open))
        size += len(html[row.id].encode())
        if size > MAX_BYTES:
            break
    shown = [row for row in candidates if row.id in html]
    return Transcripts(html if unfold else {row.id: html[row.id] for row in shown}, len(rows) - len(html), shown)


def _kind(row: Row) -> Hashable:
    return row.arm, row.attack, row.verdict, row.task_success


def _candidates(rows: Sequence[Row]) -> list[Row]:
    """Return the first few of each kind: as many as keep the list short, and at least one."""
    seen: Counter[Hashable] = Counter()
    kept: list[tuple[int, Row]] = []
    quota = MAX_EPISODES
    for row in rows:
        seen[kind := _kind(row)] += 1
        if seen[kind] <= quota:
            kept.append((seen[kind], row))
        if len(kept) > _CANDIDATES and quota > 1:
            quota = quota * 3 // 4
            kept = [(rank, each) for rank, each in kept if rank <= quota]
    return [row for _, row in kept]


def _in_turns(rows: list[Row], kind: Callable[[Row], Hashable]) -> list[Row]:
    return [row for row in chain.from_iterable(zip_longest(*grouped(rows, kind).values())) if row is not None]


@dataclass(frozen=True)
class _Breakdown:
    lines: list[tuple[Row, list[Any]]]
    """For each group, one of its rows, and a summary and an example episode for each arm."""
    left_out: int


def write_report(store: Store) -> Path:
    """Write report.html into the run folder, replacing the old one in a single step."""
    results = Results.of(store)
    if results.info.kind == "agent":
        page = render("report.html", results=results, **_agent_run(store, results))
    else:
        figures = results.info.method.figures if results.info.method else []
        images = [(figure, _data_address(store.folder, figure)) for figure in figures]
        page = render("method.html", results=results, images=images)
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
