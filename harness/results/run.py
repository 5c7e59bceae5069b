"""A run as Python code sees it. Its rows are kept on disk, so that memory does not grow with them."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Self, TypeVar, overload
from weakref import finalize

from .._core import StoreError
from ..record import Record, Row, Verdict
from .info import CacheUse, RunInfo
from .measures import ArmSummary, summarize
from .status import Status, assess
from .store import Store

K = TypeVar("K", bound=Hashable)
_IN_MEMORY_BYTES = 1_000_000
_offsets = partial(array, "Q")


class _Spool:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 (it lasts as long as its rows do)
        finalize(self, self._file.close)

    def write(self, row: Row) -> int:
        offset = self._file.tell()
        try:
            self._file.write(row.model_dump_json().encode() + b"\n")
            self._file.flush()
        except OSError as error:
            raise StoreError(f"cannot write a temporary file: {error.strerror}. Free some space there.") from error
        return offset

    def read(self, offset: int) -> Row:
        self._file.seek(offset)
        return Row.model_validate_json(self._file.readline())


class Rows(Sequence[Row]):
    """A fixed list in which each row takes 8 bytes, and is read again whenever it is asked for."""

    def __init__(self, spool: _Spool, offsets: Sequence[int]) -> None:
        self._spool, self._offsets = spool, offsets

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Rows":
        spool = _Spool()
        return cls(spool, _offsets(map(spool.write, rows)))

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[Row]:
        return map(self._spool.read, self._offsets)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> "Rows": ...
    def __getitem__(self, index: int | slice) -> "Row | Rows":
        if isinstance(index, slice):
            return Rows(self._spool, self._offsets[index])
        return self._spool.read(self._offsets[index])

    def where(self, test: Callable[[Row], bool]) -> "Rows":
        return self.grouped(test).get(True, self[:0])

    def grouped(self, key: Callable[[Row], K]) -> "dict[K, Rows]":
        groups: defaultdict[K, array[int]] = defaultdict(_offsets)
        for offset, row in zip(self._offsets, self, strict=True):
            groups[key(row)].append(offset)
        return {name: Rows(self._spool, offsets) for name, offsets in groups.items()}


@dataclass(frozen=True, eq=False)
class Run:
    """A run folder as it was when it was opened. `run` returns one, and `Run.open` reads an earlier one."""

    folder: Path
    """Where the records and the report are."""
    info: RunInfo = field(repr=False)
    """What was planned, the gate, and the warnings. For a method, `info.method` is its result."""
    _rows: Rows = field(repr=False)
    arms: list[ArmSummary] = field(repr=False)
    """The rates and counts of each model, agent and defense."""
    status: Status
    """Whether the gate held, and why not."""
    cached: dict[str, CacheUse] = field(repr=False)
    """By id, the episodes with model replies from the response cache."""

    @classmethod
    def open(cls, folder: Path | str) -> Self:
        """Read a run folder, also one whose run is going on or was killed."""
        with Store.read(folder) as store:
            info, rows, cached = store.info, Rows.of(store.rows()), store.cached()
        arms = summarize(rows)
        return cls(Path(folder), info, rows, arms, assess(info, arms, rows), cached)

    @property
    def name(self) -> str:
        """The folder's name, without the path that a published page must not show."""
        return self.folder.resolve().name

    @property
    def cached_replies(self) -> int:
        """How many model replies came from the response cache."""
        return sum(use.replies for use in self.cached.values())

    @cached_property
    def rows(self) -> list[Row]:
        """The judged episodes of the latest plan, as they were when the run was opened."""
        return list(self._rows)

    @property
    def report(self) -> Path:
        """The path of the HTML report."""
        return self.folder / "report.html"

    @property
    def breaches(self) -> list[Row]:
        """The rows whose verdict is `breached`."""
        return [row for row in self._rows if row.verdict is Verdict.BREACHED]

    def record(self, episode: Row | str) -> Record:
        """Read all that happened in an episode, given its row or its id."""
        with Store.read(self.folder) as store:
            return store.record(episode if isinstance(episode, str) else episode.id)
