"""The leaderboard's folder, with its pages and its data."""

import json
import os
import shutil
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..._core import BadInput, check_page, files_in, refuse_to_replace, replacing, write_file
from ...record import Row, Verdict
from .. import pages
from ..pages import transcripts
from ..results import grouped
from . import formats
from .board import Board, Entry, Slices, attack_type
from .plot import Plot

_TEMPLATES = Path(__file__).with_name("templates")
_ARM_PAGES = f"arm-{'[0-9a-f]' * 12}.html"
_DATA, _INDEX, _DRAFT = "leaderboard.json", "index.html", ".tiltyard-draft"
_TABLES = [f"leaderboard.{end}" for end in ("json", "csv", "md", "tex", "svg")]
_OURS = [_INDEX, _ARM_PAGES, *_TABLES]


def write_site(board: Board, out: Path, is_public: Callable[[Row], bool]) -> Path:
    """Write the site into a new folder, or over an earlier one. Returns its front page.

    Only the episodes that are public get a transcript.
    """
    _require_own(out)
    slices, plot = Slices.of(board), Plot.of(board)
    files = {
        _DATA: formats.as_json(board, slices),
        "leaderboard.csv": formats.as_csv(board),
        "leaderboard.md": formats.as_markdown(board),
        "leaderboard.tex": formats.as_latex(board),
        "leaderboard.svg": pages.render(_TEMPLATES / "plot.svg", plot=plot),
    }
    values = {"board": board, "slices": slices, "plot": plot, "columns": formats.COLUMNS}
    with _new_site(out) as draft:
        for name, text in files.items():
            write_file(draft / name, text)
        for entry in board.entries:
            write_file(draft / entry.page, _arm_page(board, entry, list(slices.by["attack_type"]), is_public))
        write_file(draft / _INDEX, pages.render(_TEMPLATES / _INDEX, **values))
    return out / _INDEX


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
    for page in (out / _INDEX, *out.glob(_ARM_PAGES)):
        check_page(page)
    if not _holds_a_site(out):
        refuse_to_replace(out, files_in(out, _TABLES))


def _holds_a_site(out: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return {"format_version", "suite", "runs"} <= set(json.loads((out / _DATA).read_bytes()))
    return False


def _arm_page(board: Board, entry: Entry, types: list[str], is_public: Callable[[Row], bool]) -> str:
    rows = sorted(entry.rows, key=lambda row: list(Verdict).index(row.verdict))
    groups = grouped(rows, lambda row: attack_type(row) if row.attack else None)
    sections = [(f"type-{index}", name, groups[name]) for index, name in enumerate(types) if name in groups]
    sections += [("clean", "No attack", groups[None])] if None in groups else []
    public = list(filter(is_public, rows))
    shown = {"html": transcripts(public, board.pool.record).html, "public": {row.id for row in public}}
    withheld = len(rows) - len(public)
    return pages.render(
        _TEMPLATES / "arm.html", board=board, entry=entry, sections=sections, withheld=withheld, **shown
    )
