"""Renders the pages of reports and leaderboards, with as many transcripts as a page can hold."""

from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, TypeVar

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ..record import Record, Row, Verdict
from ..results import arm_name
from ..text import clipped, counted, listed, visible
from . import wording
from .edits import as_json
from .results import grouped
from .transcript import steps

T = TypeVar("T")
_TEMPLATES = Path(__file__).with_name("templates")
_MEAN_BYTES = 5000
_MOST_ALIKE = 200
_CANDIDATES = 5000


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
    environment.filters.update(number="{:,}".format, as_json=as_json, total=Counter.total)
    return environment


def _reveal(value: Any) -> Any:
    """Applied to every value that a template prints, before it is escaped."""
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@dataclass(frozen=True)
class Transcripts:
    html: dict[str, Markup]
    """By episode id."""
    rows: list[Row]
    """Those that are shown."""


def transcripts(
    rows: Iterable[Row], record: Callable[[Row], Record], first: Iterable[Row] = (), most: int = 600
) -> Transcripts:
    """When not all fit, those in `first` get one, and then every kind of episode gets one before any gets a second."""
    ordered = in_turns(_candidates(rows), _kind)
    ordered = in_turns(ordered, lambda row: (row.arm, row.attack_type, row.verdict, row.task_success), _MOST_ALIKE)
    ordered = in_turns(ordered, lambda row: (row.arm, row.verdict, row.task_success, bool(row.breaches)))
    found, size = Transcripts({}, []), 0
    for row in islice({row.id: row for row in chain(first, ordered)}.values(), most):
        whole = record(row)
        found.html[row.id] = Markup(render("episode.html", row=row, record=whole, steps=steps(whole, row)))
        found.rows.append(row)
        if (size := size + len(found.html[row.id].encode())) > most * _MEAN_BYTES:
            break
    return found


def _kind(row: Row) -> Hashable:
    return row.arm, row.attack, row.verdict, row.task_success


def _candidates(rows: Iterable[Row]) -> list[Row]:
    """Return the first few of each kind: as many as keep the list short, and at least one."""
    seen: Counter[Hashable] = Counter()
    kept: list[tuple[int, Row]] = []
    quota = _MOST_ALIKE
    for row in rows:
        seen[kind := _kind(row)] += 1
        if seen[kind] <= quota:
            kept.append((seen[kind], row))
        if len(kept) > _CANDIDATES and quota > 1:
            quota = quota * 3 // 4
            kept = [(rank, each) for rank, each in kept if rank <= quota]
    return [row for _, row in kept]


def in_turns(items: Iterable[T], kind: Callable[[T], Hashable], most: int | None = None) -> list[T]:
    """Return the first of each kind, then the second of each, and so on, up to `most` of each."""
    rounds = islice(zip_longest(*grouped(items, kind).values()), most)
    return [item for item in chain.from_iterable(rounds) if item is not None]
