"""The leaderboard's folder."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..._core import BadInput, check_page, files_in, refuse_to_replace, write_file
from ...record import Row, Verdict
from .. import pages
from ..episodes import transcripts
from ..results import grouped
from . import formats
from .board import Board, Entry
from .plot import Plot
from .slices import Slices, attack_type

_TEMPLATES = Path(__file__).with_name("templates")
_ARM_PAGES = f"arm-{'[0-9a-f]' * 12}.html"
_DATA = "leaderboard.json"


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
    for name, text in files.items():
        write_file(out / name, text)
    for entry in board.entries:
        write_file(out / entry.page, _arm_page(board, entry, list(slices.by["attack_type"]), is_public))
    # The transcripts of an arm that was taken off the board must not be published with it.
    for stale in set(out.glob(_ARM_PAGES)) - {out / entry.page for entry in board.entries}:
        stale.unlink()
    values = {"board": board, "slices": slices, "plot": plot, "columns": formats.COLUMNS}
    return write_file(out / "index.html", pages.render(_TEMPLATES / "index.html", **values))


def _require_own(out: Path) -> None:
    if any(path.is_file() for path in (out, *out.parents)):
        raise BadInput(f"{out} cannot be a folder, because a file is in the way. Choose another --out.")
    for page in (out / "index.html", *out.glob(_ARM_PAGES)):
        check_page(page)
    if not _holds_a_site(out):
        refuse_to_replace(out, files_in(out, [f"leaderboard.{end}" for end in ("json", "csv", "md", "tex", "svg")]))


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
