"""Renders the templates of pages, and as many transcripts as a page can hold."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ..record import Record, Row, Verdict
from ..results import arm_name
from ..text import clipped, counted, listed, visible
from . import wording
from .results import grouped
from .transcript import steps

_TEMPLATES = Path(__file__).with_name("templates")
MAX_EPISODES = 300
MAX_BYTES = 3_000_000
_UNFOLDED = 3
_CANDIDATES = 3000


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
