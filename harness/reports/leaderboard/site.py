"""The leaderboard's folder, with its pages and its data."""

import json
import os
import shutil
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._core import BadInput, check_page, files_in, refuse_to_replace, replacing, write_file
from ...record import Row, Verdict
from ...results import RunInfo
from .. import pages
from ..pages import transcripts
from ..results import grouped
from . import formats, tables
from .board import Board, Entry, attack_type
from .leaderboard import Leaderboard
from .plot import Plot

_TEMPLATES = Path(__file__).with_name("templates")
_DIGEST = "[0-9a-f]" * 12
_DATA, _INDEX, _DRAFT = "leaderboard.json", "index.html", ".tiltyard-draft"
_PAGES = [_INDEX, f"arm-{_DIGEST}.html", f"suite-{_DIGEST}.html"]
_TABLES = [f"leaderboard{end}" for end in (".json", ".csv", ".md", ".tex", ".svg", "-costs.md", "-costs.tex")]
_OURS = [*_PAGES, *_TABLES, f"suite-{_DIGEST}.svg"]
IsPublic = Callable[[RunInfo, Row], bool]


def write_site(leaderboard: Leaderboard, out: Path, is_public: IsPublic) -> Path:
    """Write the site into a new folder, or over an earlier one. Returns its front page.

    Only the episodes that are public get a transcript.
    """
    _require_own(out)
    with _new_site(out) as draft:
        for name, text in _files(leaderboard, is_public):
            write_file(draft / name, text)
    return out / _INDEX


def _files(leaderboard: Leaderboard, is_public: IsPublic) -> Iterator[tuple[str, str]]:
    yield _DATA, formats.as_json(leaderboard)
    yield "leaderboard.csv", formats.as_csv(leaderboard)
    for stem, table in (("leaderboard", tables.results_table), ("leaderboard-costs", tables.costs_table)):
        yield f"{stem}.md", tables.as_markdown(made := table(leaderboard))
        yield f"{stem}.tex", tables.as_latex(made)
    if has_several := len(leaderboard.boards) > 1:
        yield _INDEX, _front_page(leaderboard, board=None)
    for board in leaderboard.boards:
        page, drawing = (f"{board.stem}.html", f"{board.stem}.svg") if has_several else (_INDEX, "leaderboard.svg")
        own, plot = replace(leaderboard, boards=[board]), Plot.of(board)
        yield page, _front_page(own, board=board, slices=board.slices, plot=plot, drawing=drawing, is_part=has_several)
        yield drawing, pages.render(_TEMPLATES / "plot.svg", plot=plot)
        for entry in board.entries:
            yield entry.page, _arm_page(board, entry, page, is_public)


def _front_page(leaderboard: Leaderboard, **values: Any) -> str:
    """With a `board`, the page goes on to that suite's plot and slices."""
    shared = {"costs": tables.costs_table(leaderboard), "attack_success": tables.attack_success}
    return pages.render(_TEMPLATES / _INDEX, leaderboard=leaderboard, **shared, **values)


@contextmanager
def _new_site(out: Path) -> Generator[Path]:
    """Yield a folder to write into, and put it in place of the earlier site, with none of its transcripts left."""
    old = {each.name for pattern in _OURS for each in out.glob(pattern) if not each.is_dir()}
    if (is_new := not out.exists()) or ({each.name for each in out.iterdir()} == old and _can_move(out.resolve())):
        with replacing(out, _OURS, mode=None if is_new else out.stat().st_mode) as draft:
            yield draft
        return
    # The user's files must never be moved. So the old site goes before the new one comes, and the two never mix.
    shutil.rmtree(draft := out / _DRAFT, ignore_errors=True)
    try:
        yield draft
        for name in sorted(old - {_DATA}, key=lambda name: name != _INDEX):
            (out / name).unlink()
        for name in sorted(files_in(draft), key=lambda name: (name != _DATA, name == _INDEX)):
            (draft / name).replace(out / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _can_move(folder: Path) -> bool:
    return not (folder.is_mount() or folder.samefile(os.curdir)) and os.access(folder.parent, os.W_OK)


def _require_own(out: Path) -> None:
    if any(path.is_file() for path in (out, *out.parents)):
        raise BadInput(f"{out} cannot be a folder, because a file is in the way. Choose another --out.")
    for page in (out / name for name in files_in(out, _PAGES)):
        check_page(page)
    if not _holds_a_site(out):
        refuse_to_replace(out, files_in(out, _TABLES))


def _holds_a_site(out: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return {"format_version", "suite", "runs"} <= set(json.loads((out / _DATA).read_bytes()))
    return False


def _arm_page(board: Board, entry: Entry, home: str, is_public: IsPublic) -> str:
    types = board.slices.by["attack_type"]
    rows = sorted(entry.rows, key=lambda row: list(Verdict).index(row.verdict))
    groups = grouped(rows, lambda row: attack_type(row) if row.attack else None)
    sections = [(f"type-{index}", name, groups[name]) for index, name in enumerate(types) if name in groups]
    sections += [("clean", "No attack", groups[None])] if None in groups else []
    public = [row for row in rows if is_public(board.pool.run_of(row).info, row)]
    shown = {"html": transcripts(public, board.pool.record).html, "public": {row.id for row in public}}
    withheld = len(rows) - len(public)
    return pages.render(
        _TEMPLATES / "arm.html", board=board, entry=entry, home=home, sections=sections, withheld=withheld, **shown
    )
