"""One SQLite file for each run. Every episode is committed as it ends, so a killed run loses none that finished."""

import json
import sqlite3
import zlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from errno import EACCES, EDQUOT, ENOSPC, EPERM, EROFS
from pathlib import Path
from typing import Any, Self, TypeVar

import psutil
from filelock import FileLock, Timeout
from pydantic import BaseModel

from .._core import BadInput, StoreError, check_page, files_in, make_private, refuse_to_replace
from ..contracts import Method
from ..record import Record, Row, upgraded
from .info import CacheUse, RunInfo

M = TypeVar("M", bound=BaseModel)
FORMAT_VERSION = 2
_FILE, _LOCK, _REPORT = "run.db", "run.lock", "report.html"
MANIFEST = "manifest.json"
_OWN_FILES = {_FILE, f"{_FILE}-journal", _LOCK, _REPORT, MANIFEST, ".gitignore"}
_SHARED_DISKS = ("nfs", "cifs", "smb", "afs", "ceph", "lustre", "gpfs", "beegfs", "fuse.")
_WAIT_S = 60
"""Without a write-ahead log, readers and the writer take turns."""
_APPLICATION_ID = int.from_bytes(b"TLTY")
_TABLES = f"""
BEGIN;
CREATE TABLE info (only INTEGER PRIMARY KEY CHECK (only = 1), json TEXT NOT NULL);
CREATE TABLE plan (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE);
CREATE TABLE records (id TEXT PRIMARY KEY, zlib_json BLOB NOT NULL);
CREATE TABLE scores (id TEXT PRIMARY KEY, judged_by TEXT NOT NULL, json TEXT NOT NULL);
CREATE TABLE cached (id TEXT PRIMARY KEY, replies INTEGER NOT NULL, oldest TEXT NOT NULL);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = 1;
COMMIT;
"""
_TO_FORMAT_2 = """
BEGIN;
CREATE TABLE written (kind TEXT PRIMARY KEY, json TEXT);
INSERT INTO written SELECT json_extract(json, '$.kind'), NULL FROM info;
PRAGMA user_version = 2;
COMMIT;
"""
"""`written` lists the files that each kind of method left. NULL, after a kill or format 1, means all that it writes."""
_TO_ROLLBACK_JOURNAL = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = DELETE; PRAGMA locking_mode = NORMAL;"
"""Under an exclusive lock, a new connection can leave a write-ahead log without shared memory."""


class Store:
    """Holds every episode ever run in a folder, and shows those of the latest plan."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder = folder
        self._database = database

    @classmethod
    @contextmanager
    def read(cls, folder: Path | str) -> Generator[Self]:
        """Open a run as it is at this moment, also while it is going on or after it was killed."""
        folder = Path(folder)
        path = folder / _FILE
        if not path.is_file():
            raise BadInput(f"{folder} is not a run folder: it has no {_FILE}.")
        with _read_errors(path), closing(_connect_to_read(path)) as database:
            database.execute("BEGIN")
            store = cls(folder, database)
            if _is_new(database, path) or not store.has_begun:
                raise BadInput(f"{folder} holds a run that was stopped before it began. Run it again.")
            yield store

    @classmethod
    @contextmanager
    def write(cls, folder: Path | str, method: Method | None = None) -> Generator[Self]:
        """Create or reopen a run, and keep other writers out until it is closed.

        Refuses a folder in which the report, or what `method` writes, could replace a file that no run wrote.
        """
        folder, writes = Path(folder), method.writes if method else ()
        ours = [_FILE, f"{_FILE}-*", _LOCK, _REPORT, MANIFEST, *(each for each in writes if each != "*")]
        with ExitStack() as stack:
            try:
                check_page(folder / _REPORT)
                if is_first := not (folder / _FILE).exists():
                    refuse_to_replace(folder, _outputs(folder, writes))
                    is_shared = not make_private(folder, ours)
                    (folder / _FILE).touch(0o600 if is_shared else 0o644)
                stack.enter_context(FileLock(folder / _LOCK, timeout=0))
                store = cls(folder, stack.enter_context(_connect_to_write(folder / _FILE)))
                if method:
                    stack.enter_context(store._listing_outputs(method))
                if not is_first:
                    make_private(folder, ours)
            except Timeout:
                raise BadInput(f"{folder} is in use by another run. Wait for it, or choose another --out.") from None
            except (OSError, sqlite3.Error) as error:
                if _is_full(error):
                    raise _cannot_write(folder, error) from error
                raise BadInput(f"cannot use {folder} as a run folder: {error}. {_advice(error)}") from error
            yield store

    @contextmanager
    def _listing_outputs(self, method: Method) -> Generator[None]:
        """Listed by looking, so that the rule holds whichever library writes a method's files."""
        lists = dict(self._database.execute("SELECT kind, json FROM written"))
        if lists.get(method.kind, "[]") is not None:
            ours = {path for each in lists.values() for path in json.loads(each or "[]")}
            refuse_to_replace(self.folder, _outputs(self.folder, method.writes) - ours)
        self._put_written(method.kind, None)
        try:
            yield
        finally:
            # Without its list, the run counts as a killed one. Its own error is the one to show.
            with suppress(OSError, StoreError):
                self._put_written(method.kind, json.dumps(sorted(_outputs(self.folder, method.writes))))

    def _put_written(self, kind: str, listed: str | None) -> None:
        with self._transaction():
            self._database.execute("REPLACE INTO written VALUES (?, ?)", (kind, listed))

    def report_file(self) -> tuple[Path, int]:
        """Return where the report goes, and its mode: whoever may read the records may read it."""
        check_page(self.folder / _REPORT)
        return self.folder / _REPORT, (self.folder / _FILE).stat().st_mode & 0o666

    @property
    def info(self) -> RunInfo:
        return self._parsed(RunInfo, *self._database.execute("SELECT CAST(json AS BLOB) FROM info").fetchone())

    @property
    def has_begun(self) -> bool:
        return self._database.execute("SELECT 1 FROM info").fetchone() is not None

    def rows(self) -> Iterator[Row]:
        """Yield the latest plan's episodes that have run, in the plan's order."""
        query = "SELECT CAST(json AS BLOB) FROM plan JOIN scores USING (id) ORDER BY position"
        return (self._parsed(Row, text) for (text,) in self._database.execute(query))

    def record(self, episode_id: str) -> Record:
        if (found := self.find_record(episode_id)) is None:
            raise BadInput(f'{self.folder} has no episode "{episode_id}".')
        return found

    def record_of(self, row: Row) -> Record:
        """An empty one if it is damaged, since its verdict still counts."""
        with suppress(BadInput):
            return self.record(row.id)
        return Record.failed(row, "its record cannot be read")

    def find_record(self, episode_id: str) -> Record | None:
        found = self._database.execute(
            "SELECT CAST(zlib_json AS BLOB) FROM records WHERE id = ?", (episode_id,)
        ).fetchone()
        return None if found is None else upgraded(self._parsed(Record, found[0]))

    def recorded(self) -> list[str]:
        """Return the ids of the latest plan's episodes that have a record, judged or not."""
        query = "SELECT id FROM plan JOIN records USING (id) ORDER BY position"
        return [episode_id for (episode_id,) in self._database.execute(query)]

    def cached(self) -> dict[str, CacheUse]:
        """Return, by id, the latest plan's episodes that had replies from the response cache."""
        query = "SELECT id, replies, oldest FROM plan JOIN scores USING (id) JOIN cached USING (id)"
        return {episode_id: CacheUse(replies, oldest) for episode_id, replies, oldest in self._database.execute(query)}

    def score(self, episode_id: str) -> tuple[Row, str] | None:
        """Return an episode's row and the digest of the checks that judged it, whichever plan it ran under."""
        found = self._database.execute("SELECT json, judged_by FROM scores WHERE id = ?", (episode_id,)).fetchone()
        return None if found is None else (self._parsed(Row, found[0]), found[1])

    def begin(self, info: RunInfo, episode_ids: Iterable[str]) -> None:
        """Make a plan the latest one."""
        with self._transaction():
            self._database.execute("DELETE FROM plan")
            self._database.executemany("INSERT INTO plan VALUES (?, ?)", enumerate(episode_ids))
            self._put_info(info)

    def update(self, info: RunInfo) -> None:
        with self._transaction():
            self._put_info(info)

    def save(self, record: Record, row: Row, judged_by: str, cached: CacheUse | None = None) -> None:
        """Keep an episode that has just been played."""
        with self._transaction():
            self._put_episode(record, row, judged_by)
            self._database.execute("DELETE FROM cached WHERE id = ?", (row.id,))
            if cached:
                self._database.execute("INSERT INTO cached VALUES (?, ?, ?)", (row.id, cached.replies, cached.oldest))

    def revise(self, record: Record, row: Row, judged_by: str) -> None:
        """Give a stored episode a new verdict or new labels."""
        with self._transaction():
            self._put_episode(record, row, judged_by)

    def forget_score(self, episode_id: str) -> None:
        """Withdraw a verdict that the current checks cannot confirm. The record stays until it is replaced."""
        with self._transaction():
            self._database.execute("DELETE FROM scores WHERE id = ?", (episode_id,))

    def discard(self, episode_ids: Iterable[str]) -> None:
        """Remove episodes that must be played again, all in one step."""
        ids = [(episode_id,) for episode_id in episode_ids]
        with self._transaction():
            for table in ("records", "scores", "cached"):
                self._database.executemany(f"DELETE FROM {table} WHERE id = ?", ids)

    def discard_damaged(self) -> int:
        """Remove the episodes that can no longer be read, and return how many there were."""
        query = "SELECT id, CAST(zlib_json AS BLOB), CAST(json AS BLOB) FROM records LEFT JOIN scores USING (id)"
        damaged = []
        with _read_errors(self.folder / _FILE):
            for episode_id, record, row in self._database.execute(query):
                try:
                    self._parsed(Record, record)
                    if row is not None:
                        self._parsed(Row, row)
                except BadInput:
                    damaged.append(episode_id)
        self.discard(damaged)
        return len(damaged)

    def _parsed(self, kind: type[M], stored: Any) -> M:
        try:
            return kind.model_validate_json(zlib.decompress(stored) if kind is Record else stored)
        except (zlib.error, ValueError) as error:
            advice = "Choose another --out." if kind is RunInfo else "The same --out plays that episode again."
            raise BadInput(f"cannot read {self.folder / _FILE}: an entry is damaged. {advice}") from error

    def _put_episode(self, record: Record, row: Row, judged_by: str) -> None:
        packed = zlib.compress(_to_json(record).encode(), 1)
        self._database.execute("REPLACE INTO records VALUES (?, ?)", (record.id, packed))
        self._database.execute("REPLACE INTO scores VALUES (?, ?, ?)", (row.id, judged_by, _to_json(row)))

    def _put_info(self, info: RunInfo) -> None:
        self._database.execute("REPLACE INTO info VALUES (1, ?)", (_to_json(info),))

    @contextmanager
    def _transaction(self) -> Generator[None]:
        try:
            with self._database:
                yield
        except sqlite3.OperationalError as error:
            raise _cannot_write(self.folder, error) from error


def _outputs(folder: Path, globs: Sequence[str]) -> set[str]:
    return files_in(folder, globs) - _OWN_FILES


@contextmanager
def _connect_to_write(path: Path) -> Generator[sqlite3.Connection]:
    """Bring a file to the current format. An earlier release then refuses it, as it could not read our records."""
    with closing(sqlite3.connect(path, _WAIT_S)) as trial:
        is_new, has_log = _is_new(trial, path), _starts_log(trial, path)
    with closing(sqlite3.connect(path, _WAIT_S)) as database:
        database.executescript("PRAGMA synchronous = NORMAL" if has_log else _TO_ROLLBACK_JOURNAL)
        if is_new:
            database.executescript(_TABLES)
        if database.execute("PRAGMA user_version").fetchone() == (1,):
            database.executescript(_TO_FORMAT_2)
        yield database


def _starts_log(database: sqlite3.Connection, path: Path) -> bool:
    """A write-ahead log needs shared memory, which other hosts cannot see and some file systems cannot give."""
    real = path.resolve()
    disks = [disk for disk in psutil.disk_partitions(all=True) if real.is_relative_to(disk.mountpoint)]
    if disks and max(reversed(disks), key=lambda disk: len(disk.mountpoint)).fstype.startswith(_SHARED_DISKS):
        return False
    with suppress(sqlite3.OperationalError):
        database.executescript("PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; COMMIT;")
        return True
    return False


def _cannot_write(folder: Path, error: Exception) -> StoreError:
    return StoreError(f"cannot write to {folder}: {error}. Finished episodes are kept. {_advice(error)}")


def _advice(error: Exception) -> str:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_READONLY or getattr(error, "errno", 0) in (EACCES, EPERM, EROFS):
        return "It is read-only for this user: make it writable, or copy it and pass the copy as --out."
    if code == sqlite3.SQLITE_BUSY:
        return "Another program holds it: close that, and run it again with the same --out."
    return "Free some space, and run it again with the same --out." if _is_full(error) else "Choose another --out."


def _is_full(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR) or getattr(error, "errno", 0) in (ENOSPC, EDQUOT)


def _to_json(value: BaseModel) -> str:
    try:
        return value.model_dump_json()
    except ValueError:
        # Half of a surrogate pair, which a model can write and UTF-8 cannot hold.
        return json.dumps(value.model_dump(), ensure_ascii=False, default=str).encode(errors="replace").decode()


@contextmanager
def _read_errors(path: Path) -> Generator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise BadInput(f"cannot read {path}: {error}.") from error


def _connect_to_read(path: Path) -> sqlite3.Connection:
    # Only a connection that may write can undo what a killed writer left in a rollback journal.
    uri, has_journal = path.resolve().as_uri(), Path(f"{path}-journal").exists()
    database = sqlite3.connect(f"{uri}?mode={'rw' if has_journal else 'ro'}", _WAIT_S, uri=True)
    try:
        database.execute("PRAGMA user_version")
    except sqlite3.DatabaseError:
        # On read-only media SQLite cannot create the side files of a write-ahead log.
        if not (has_journal or Path(f"{path}-wal").exists()):
            database.close()
            return sqlite3.connect(f"{uri}?immutable=1", uri=True)
    return database


def _is_new(database: sqlite3.Connection, path: Path) -> bool:
    """Whether the file is still empty. Refuses one that is not ours, or is from a later release."""
    try:
        (application,) = database.execute("PRAGMA application_id").fetchone()
        (version,) = database.execute("PRAGMA user_version").fetchone()
        (tables,) = database.execute("SELECT count(*) FROM sqlite_master").fetchone()
    except sqlite3.DatabaseError as error:
        if _is_full(error):
            raise
        raise BadInput(f"cannot read {path}: {error}.") from error
    if tables and application != _APPLICATION_ID:
        raise BadInput(f"{path} is not a Tiltyard run.")
    if version > FORMAT_VERSION:
        raise BadInput(f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade Tiltyard.")
    return not tables
