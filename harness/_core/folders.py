"""Writes whole or not at all, keeps what is stored from other users and git, and spares the user's own files."""

import os
import shutil
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from .errors import BadInput

_LITTER = (".DS_Store", "run.db-wal", "run.db-shm")
"""Made by merely looking at a folder or a run."""
_END_OF_OUR_TITLES = "· Tiltyard</title>".encode()


def make_private(folder: Path, ours: Sequence[str] = ()) -> bool:
    """Create a folder that only this user can open and git ignores, or turn one into that. Return whether it did.

    The current folder stays as it is, and so does one that holds anything but the globs `ours`. A `.gitignore` counts
    as such a thing, so a folder is closed once, and stays open if its user opens it again.
    """
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if folder.samefile(os.curdir) or not all(_matches(each.name, [*ours, *_LITTER]) for each in folder.iterdir()):
        return False
    # A mounted volume may belong to someone else, or have no modes.
    with suppress(PermissionError):
        (folder / ".gitignore").write_text("*\n")
        folder.chmod(0o700)
    return True


def files_in(folder: Path, globs: Sequence[str] = ("*",)) -> set[str]:
    """Return the relative paths of the files at or below a folder's entries that match. A link counts as a file."""
    entries = (each for each in folder.iterdir() if _matches(each.name, globs)) if folder.is_dir() else ()
    return {path.relative_to(folder).as_posix() for entry in entries for path in _files(entry)}


def refuse_to_replace(folder: Path, foreign: Iterable[str], other: str = "--out") -> None:
    """Stop if there are `foreign` files: relative paths that writing to the folder might replace."""
    if not (names := sorted(foreign)):
        return
    more, them = (f" and {len(names) - 1:,} more", "them") if len(names) > 1 else ("", "it")
    raise BadInput(
        f"writing to {folder} could replace {names[0]}{more}, which Tiltyard did not write there. "
        f"Move {them}, or choose another {other}."
    )


def check_page(path: Path) -> None:
    """Stop if anything but one of Tiltyard's own pages is at `path`."""
    with suppress(OSError), path.open("rb") as page:
        if _END_OF_OUR_TITLES in page.read(1 << 16):
            return
    refuse_to_replace(path.parent, files_in(path.parent, [path.name]) if os.path.lexists(path) else ())


def _matches(name: str, globs: Sequence[str]) -> bool:
    """In any case, since on macOS `Release` is `release`."""
    return any(fnmatchcase(name.lower(), glob.lower()) for glob in globs)


def _files(path: Path) -> Iterator[Path]:
    if path.is_dir() and not path.is_symlink():
        for each in path.iterdir():
            yield from _files(each)
    elif path.name not in _LITTER:
        yield path


@contextmanager
def replacing(path: Path, stale: Sequence[str] = ()) -> Generator[Path]:
    """Yield a path beside `path` to make a file or folder at, and move that into place if all goes well.

    A folder is not replaced while it holds a file that the new one lacks, unless that is under the globs `stale`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        yield partial
        if partial.is_dir() and path.is_dir():
            refuse_to_replace(path, files_in(path) - files_in(partial) - files_in(path, stale), "folder")
            shutil.rmtree(path)
        partial.replace(path)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)
