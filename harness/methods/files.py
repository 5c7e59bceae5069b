"""Writes files and folders whole or not at all."""

import os
import shutil
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..folders import files_in, refuse_to_replace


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
