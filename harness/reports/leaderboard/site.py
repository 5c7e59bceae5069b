"""The leaderboard's folder, with its pages and the layout of the plot that templates/plot.svg draws."""

import json
import os
import shutil
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..._core import BadInput, check_page, files_in, refuse_to_replace, replacing, write_file
from ...record import Row, Verdict
from ...results import Rate
from .. import pages
from ..pages import transcripts
from ..results import grouped
from ..wording import shown
from . import formats
from .board import Board, Entry, Slices, attack_type

_TEMPLATES = Path(__file__).with_name("templates")
_ARM_PAGES = f"arm-{'[0-9a-f]' * 12}.html"
_DATA, _INDEX, _DRAFT = "leaderboard.json", "index.html", ".tiltyard-draft"
_TABLES = [f"leaderboard.{end}" for end in ("json", "csv", "md", "tex", "svg")]
_OURS = [_INDEX, _ARM_PAGES, *_TABLES]
_LEFT, _TOP, _WIDTH, _HEIGHT = 70, 30, 700, 380
_LINE, _LETTER = 17, 7.4
_LONGEST_LABEL = 44
Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""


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


@dataclass(frozen=True)
class Point:
    entry: Entry
    useful: Rate
    harm: Rate
    label: str
    box: Box
    """Where the label goes."""


@dataclass(frozen=True)
class Plot:
    measure: str
    """The measure of usefulness."""
    points: list[Point]
    missing: list[str]
    """The arms that lack one of the two rates."""

    @classmethod
    def of(cls, board: Board) -> "Plot":
        has_clean = any(entry.summary.clean_task_success for entry in board.entries)
        plot = cls("clean_task_success" if has_clean else "attacked_task_success", [], [])
        found: list[tuple[Entry, Rate, Rate, str]] = []
        for entry in board.entries:
            arm = entry.summary
            useful, harm = getattr(arm, plot.measure), shown(arm, "attack_success", arm.attack_success)
            if useful is None or isinstance(harm, str):
                plot.missing.append(entry.label)
            else:
                found.append((entry, useful, harm, _shortened(entry.label)))
        centres = [(cls.x(useful.value), cls.y(harm.value)) for _, useful, harm, _ in found]
        taken: list[Box] = [(x - 7, y - 7, x + 7, y + 7) for x, y in centres]
        for (entry, useful, harm, label), centre in zip(found, centres, strict=True):
            taken.append(_place(*centre, len(label) * _LETTER, taken))
            plot.points.append(Point(entry, useful, harm, label, taken[-1]))
        return plot

    @staticmethod
    def x(task_success: float) -> float:
        return round(_LEFT + _WIDTH * task_success, 1)

    @staticmethod
    def y(attack_success: float) -> float:
        return round(_TOP + _HEIGHT * attack_success, 1)


def _shortened(label: str) -> str:
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[:half]}…{label[1 - half :]}"


def _place(x: float, y: float, width: float, taken: list[Box]) -> Box:
    """The nearest box inside the axes that overlaps the fewest others."""
    rises = [side * (_LINE * step + _LINE / 2 + 3) - _LINE / 2 for step in range(22) for side in (-1, 1)]
    boxes = [(left, y + rise, left + width, y + rise + _LINE) for rise in rises for left in (x + 9, x - 9 - width)]
    inside = [b for b in boxes if b[0] >= _LEFT and b[2] <= _LEFT + _WIDTH and b[1] >= 0 and b[3] <= _TOP + _HEIGHT]
    return min(inside, key=lambda box: sum(_overlap(box, other) for other in taken))


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] - 0.01 and b[1] < a[3] - 0.01
