"""Reads a user's table of data: JSONL, CSV or TSV."""

import math
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

from .._core import Block, Origin, origin_of, suggest
from .tables import read_data_table

_YES, _NO = ("1", "true", "yes", "y"), ("0", "false", "no", "n")


def read_rows(
    path: Path, required: Sequence[str], optional: Collection[str] = (), named_at: Origin | None = None
) -> list[Block]:
    """Return the rows, each with every required column filled. A CSV's cells are text, and its other columns are left.

    Take values out with `text`, `number` and `flag`, and refuse a row with `raise row.origin.error(...)`.
    """
    rows = read_data_table(path, [*required, *optional], named_at or Origin())
    for row in rows:
        for column in required:
            if column not in row:
                raise row.origin.error(f'"{column}" is missing or empty.{suggest(column, row)}')
            if row[column] is None or (isinstance(row[column], str) and not row[column].strip()):
                raise row.origin.error(f'"{column}" is empty.')
    return rows


def text(row: Block, column: str, default: str = "") -> str:
    """A number or a boolean is read as it was written."""
    value, origin = row.get(column), origin_of(row, column)
    if isinstance(value, dict | list):
        raise origin.error("expected text.")
    return default if value is None else value if isinstance(value, str) else origin.typed or str(value)


def names(rows: Sequence[Block], column: str) -> list[str]:
    """Return each row's owner or class. Two spellings of a name are refused, since they would split it in two."""
    found, first = [text(row, column).strip() for row in rows], dict[str, str]()
    for row, name in zip(rows, found, strict=True):
        if (earlier := first.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)) != name:
            raise origin_of(row, column).error(
                f"{name!a} is also written {earlier!a}. Use one spelling, or names that differ by more."
            )
    return found


def number(row: Block, column: str) -> float:
    written = text(row, column)
    try:
        value = float(written)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise origin_of(row, column).error(f"expected a number such as 1900.5, not {written[:60]!r}.")
    return value


def flag(row: Block, column: str) -> bool:
    if (written := text(row, column).strip().lower()) not in (*_YES, *_NO):
        raise origin_of(row, column).error(f"expected true or false, not {written[:60]!r}.")
    return written in _YES
