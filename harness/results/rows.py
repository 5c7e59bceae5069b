"""A run's rows, kept on disk so that memory does not grow with them."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import TypeVar, overload
from weakref import finalize

from .._core import StoreError
from ..record import Row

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
