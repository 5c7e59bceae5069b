"""Writes whole or not at all, keeps what is stored from other users and git, and spares the user's own files."""

import os
import re
import shutil
import subprocess
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path
from tempfile import TemporaryDirectory

from .errors import BadInput, StoreError

_LITTER = (".DS_Store", "run.db-wal", "run.db-shm")
"""Made by merely looking at a folder or a run."""
_OUR_LINES = "# Written by Tiltyard, whose results may hold private data."
_END_OF_OUR_TITLES = "· Tiltyard</title>".encode()


def make_private(folder: Path, ours: Sequence[str] = ()) -> bool:
    """Create a folder that only this user can open and git ignores, or turn one into that. Return whether it did.

    The current folder stays open, and so does one that holds anything but the globs `ours`: there git ignores only
    those. A `.gitignore` counts as such a thing, so a folder is closed once, and stays open if its user opens it again.
    """
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if folder.samefile(os.curdir) or not all(_matches(each.name, [*ours, *_LITTER]) for each in folder.iterdir()):
        with suppress(OSError, subprocess.CalledProcessError):
            _hide_from_git(folder, ours)
        return False
    # A mounted volume may belong to someone else, or have no modes.
    with suppress(PermissionError):
        (folder / ".gitignore").write_text("*\n")
        folder.chmod(0o700)
    return True


def _hide_from_git(folder: Path, globs: Sequence[str]) -> None:
    """A `.gitignore` of the user's is left as it is, and the lines go to the repository's unversioned list instead."""
    file, prefix = folder / ".gitignore", ""
    if not globs or (text := _text_of(file)) == "*\n":
        return
    if os.path.lexists(file) and not text.startswith(_OUR_LINES):
        ask = ["git", "rev-parse", "--show-prefix", "--git-path", "info/exclude"]
        prefix, name = os.fsdecode(subprocess.run(ask, cwd=folder, capture_output=True, check=True).stdout).splitlines()
        (file := folder / name).parent.mkdir(exist_ok=True)
    start = "/" + re.sub(r"[][*?\\]", r"\\\g<0>", prefix)
    wanted = [_OUR_LINES, *(["/.gitignore"] if file.name == ".gitignore" else []), *(start + each for each in globs)]
    if missing := [line for line in wanted if line not in _text_of(file).splitlines()]:
        with file.open("a", encoding="utf-8", errors="surrogateescape") as lines:
            lines.write(("\n" if lines.tell() else "") + "\n".join(missing) + "\n")


def _text_of(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="surrogateescape") if file.is_file() else ""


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
def replacing(path: Path, stale: Sequence[str] = (), *, mode: int | None = None) -> Generator[Path]:
    """Yield a path to make a file or a folder at, and move that to `path` if all goes well. Raises `StoreError`.

    A folder is not replaced while it holds a file that the new one lacks, unless that is under the globs `stale`.
    Other users cannot see the draft, and `mode` is what it gets in place of the usual one.
    """
    target = path.resolve() if os.path.isdir(path) else path  # noqa: PTH112 (never raises)
    prefix = f".{target.name}.tiltyard-"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=prefix, dir=target.parent, ignore_cleanup_errors=True) as holder:
            yield (draft := Path(holder, target.name))
            if mode is not None:
                # A mounted volume may have no modes.
                with suppress(PermissionError):
                    draft.chmod(mode)
            if draft.is_dir() and target.is_dir():
                refuse_to_replace(path, files_in(target) - files_in(draft) - files_in(target, stale), "folder")
                _swap(draft, target)
            else:
                draft.replace(target)
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror or error}.") from error
    for left_by_a_kill in target.parent.glob(f"{escape(prefix)}*") if target.is_dir() else ():
        shutil.rmtree(left_by_a_kill, ignore_errors=True)


def write_file(path: Path, text: str, mode: int | None = None) -> Path:
    """Write UTF-8 so that no reader sees half of it, and return `path`. Raises `StoreError`."""
    with replacing(path, mode=mode) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
    return path


def _swap(draft: Path, folder: Path) -> None:
    old = folder.rename(draft.with_name(f"{draft.name}.old"))
    try:
        draft.rename(folder)
    except BaseException:
        old.rename(folder)
        raise
