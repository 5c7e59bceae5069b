"""The values that agents have written. Read back from a trusted field, they are still the agent's own."""

import os
import sqlite3
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, Self
from weakref import finalize

from ...harness import BadInput
from ...harness._core import digest

FORMAT_VERSION = 1
_ROWS_AT_ONCE = 200
"""Other sessions wait while one writes."""


class SavedValues:
    """A set of digests on disk, which all sessions of a deployed gateway share, also across processes and restarts."""

    def __init__(self, path: Path) -> None:
        self._lock = Lock()
        try:
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
            self._database = database = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
            finalize(self, database.close)
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise BadInput(
                    f"{path} has format {version}, and this release reads {FORMAT_VERSION}. Upgrade Tiltyard."
                )
            database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS written (digest TEXT PRIMARY KEY) WITHOUT ROWID;"
                f"PRAGMA user_version = {FORMAT_VERSION};"
            )
        except (OSError, sqlite3.Error) as error:
            raise BadInput(
                f"the policy cannot keep what agents write in {path}: {getattr(error, 'strerror', error)}. "
                "Name a file that it can write, as in policy: {written: FILE}."
            ) from None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __contains__(self, value: str) -> bool:
        with self._lock:
            return bool(self._database.execute("SELECT 1 FROM written WHERE digest = ?", [digest(value)]).fetchone())

    def update(self, values: Iterable[str]) -> None:
        remaining = map(digest, values)
        while rows := list(islice(remaining, _ROWS_AT_ONCE)):
            with self._lock:
                self._database.execute(f"INSERT OR IGNORE INTO written VALUES {','.join(['(?)'] * len(rows))}", rows)


Written = set[str] | SavedValues
