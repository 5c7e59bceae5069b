"""Reads tasks, attacks and data from CSV and JSONL files."""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._core import MAX_DEPTH, TOO_DEEP, Block, Items, Origin, origin_of, suggest
from .cells import plain_cell, read_cell, refuse_thousands, refuse_total
from .files import MAX_FILE_BYTES, read_data, whole_characters

_DELIMITERS = ",;\t|"
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
_ROWS_ABOVE_HEADER = 20
_INCLUDE_HINT = " A YAML file goes under include."
_QUOTE_HINT = "Put text that holds the delimiter in double quotes."
_NOTES = re.compile(r"#.*|(note|comment|remark)s?")
_YES, _NO = ("1", "true", "yes", "y"), ("0", "false", "no", "n")


def read_table(path: Path, keys: Collection[str], named_at: Origin, *, ignore_others: bool = False) -> list[Block]:
    """Return one mapping for each row. `keys` are the columns that a row may have, or the only ones to read."""
    return _read(path, named_at, lambda text: _case_rows(text, path, keys, ignore_others), _INCLUDE_HINT)


def read_data_table(path: Path, keys: Sequence[str], named_at: Origin) -> list[Block]:
    """As `read_table`, for plain data. A CSV's header is the row with the first of `keys`, and its cells stay text."""
    return _read(path, named_at, lambda text: _data_rows(text, path, keys), "")


def _read(path: Path, named_at: Origin, csv_rows: Callable[[str], Iterator[Block]], hint: str) -> list[Block]:
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".jsonl", ".ndjson"):
        hint = ' Save the sheet as "CSV UTF-8", and name that file.' if suffix in _WORKBOOKS else hint
        raise named_at.error(f'"{path.name}" is not a .csv, .tsv or .jsonl file.{hint}')
    text = read_data(path, named_at)
    rows = list(csv_rows(text) if suffix.endswith("sv") else _jsonl_rows(text, path))
    if not rows:
        raise Origin(path).error("the file has no rows.")
    return rows


def _jsonl_rows(text: str, path: Path) -> Iterator[Block]:
    for number, line in enumerate(text.split("\n"), 1):
        origin = Origin(path, number)
        if not line.strip() or line.lstrip().startswith(("#", "//")):
            continue
        try:
            # Pairs rather than a dict, so that a repeated key is seen.
            row = json.loads(line, object_pairs_hook=tuple, parse_constant=str)
        except RecursionError:
            raise origin.error(TOO_DEEP) from None
        except ValueError as error:
            raise origin.error(f"not valid JSON: {getattr(error, 'msg', error)}. {_json_hint(line)}") from None
        if not isinstance(row, tuple):
            raise origin.error("expected one JSON object on each line.")
        yield located(row, origin)[0]


def _json_hint(line: str) -> str:
    if line.lstrip().startswith("["):
        return "This is a JSON list. Put one object on each line, with no brackets around them or commas between."
    return (
        "Remove the trailing comma."
        if re.search(r",\s*([\]}]|$)", line) and "}" in line
        else "Put one object on each line."
    )


def located(value: Any, origin: Origin, lines: Iterator[int] | None = None, depth: int = 0) -> tuple[Any, Origin]:
    """Give origins to JSON whose objects were read as tuples of pairs. `lines` has the line of each key, in order."""
    if depth > MAX_DEPTH:
        raise Origin(origin.file, origin.line).error(TOO_DEEP)
    if isinstance(value, tuple):
        block = Block(origin)
        for written, item in value:
            key, line = whole_characters(written, origin), next(lines, None) if lines else None
            if key in block:
                raise replace(origin, line=line or origin.line).error(f'the key "{key}" is repeated.')
            block.put(key, *located(item, origin.child(key, line), lines, depth + 1))
        return block, origin
    if isinstance(value, list):
        items = Items(origin)
        for item in value:
            items.put(*located(item, origin.child(len(items)), lines, depth + 1))
        return items, origin
    if isinstance(value, str):
        return whole_characters(value, origin), origin
    return value, Origin(origin.file, origin.line, origin.path, None if value is None else json.dumps(value))


def _case_rows(text: str, path: Path, keys: Collection[str], ignore_others: bool) -> Iterator[Block]:
    delimiter, records = _records(text, path, "id", keys)
    headings, origin = next(records)
    others = {n for n, each in enumerate(headings) if _is_ignored(_column(each), keys, ignore_others)}
    columns = _columns(_blanked(headings, others), keys, origin)
    for cells, origin in records:
        yield _row(columns, _blanked(cells, others), origin, delimiter)


def _data_rows(text: str, path: Path, keys: Sequence[str]) -> Iterator[Block]:
    delimiter, found = _records(text, path, keys[0], keys)
    (headings, origin), *records = found
    names, written = {key.lower(): key for key in keys}, [heading.strip().lower() for heading in headings]
    columns = [names.get(each) or names.get(re.sub(r"[\s-]+", "_", each)) for each in written]
    if repeated := next((column for column in columns if column and columns.count(column) > 1), None):
        raise origin.error(f'the column "{repeated}" is repeated.')
    refuse_total(records)
    rows: list[Block] = []
    for cells, origin in records:
        if any(cell.strip() for cell in cells[len(columns) :]):
            raise origin.error(f"cell {len(columns) + 1} has no heading. {_QUOTE_HINT}")
        row = Block(origin)
        for column, cell in zip(columns, cells, strict=False):
            if column and cell.strip():
                row.put(column, plain_cell(cell.strip(), origin.child(column)), origin.child(column))
        rows.append(row)
    for column in filter(None, columns):
        refuse_thousands([(row[column], origin_of(row, column)) for row in rows if column in row], delimiter)
    yield from rows


def _records(
    text: str, path: Path, marker: str, keys: Collection[str]
) -> tuple[str, Iterator[tuple[list[str], Origin]]]:
    """Return the delimiter, and the cells of the header and of each later row that holds something."""
    csv.field_size_limit(MAX_FILE_BYTES)
    lines = list(io.StringIO(text))
    start, delimiter = _find_header(lines, path, marker, keys)

    def records() -> Iterator[tuple[list[str], Origin]]:
        reader = csv.reader(lines[start:], delimiter=delimiter, strict=True)
        origin = Origin(path, start + 1)
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    yield cells, origin
                origin = Origin(path, start + reader.line_num + 1)
        except csv.Error as error:
            raise origin.error(f"not valid CSV: {error}. Check the quotes in this row.") from None

    return delimiter, records()


def _is_ignored(column: str, keys: Collection[str], ignore_others: bool) -> bool:
    return bool(column) and column not in keys and (ignore_others or bool(_NOTES.fullmatch(column)))


def _blanked(cells: list[str], positions: set[int]) -> list[str]:
    return ["" if n in positions else cell for n, cell in enumerate(cells)]


def _column(heading: str) -> str:
    first, dot, rest = heading.strip().strip('"').partition(".")
    return first.lower() + dot + (rest.lower() if first.isupper() and heading.isupper() else rest)


def _find_header(lines: list[str], path: Path, marker: str, keys: Collection[str]) -> tuple[int, str]:
    """Spreadsheets put titles above the header, and choose the delimiter by locale."""
    for start, line in enumerate(lines[:_ROWS_ABOVE_HEADER]):
        for delimiter in _DELIMITERS:
            if marker.lower() in (_column(each).lower() for each in line.split(delimiter)):
                return start, delimiter
    column = 'an "id" column' if marker == "id" else f'the column "{marker}"'
    raise Origin(path, 1).error(f"no header row with {column} was found. The columns are: {', '.join(keys)}.")


def _columns(headings: list[str], keys: Collection[str], origin: Origin) -> list[str]:
    columns = [_column(heading) for heading in headings]
    for column in filter(None, columns):
        if (key := column.partition(".")[0]) not in keys:
            raise origin.error(f'unknown column "{column}".{suggest(key, keys)} To have it ignored, start it with #.')
        if column.count(".") >= MAX_DEPTH:
            raise origin.error(TOO_DEEP)
        if columns.count(column) > 1 or any(other.startswith(f"{column}.") for other in columns):
            raise origin.error(f'the column "{column}" is repeated.')
    return columns


def _row(columns: list[str], cells: list[str], origin: Origin, delimiter: str) -> Block:
    row = Block(origin)
    for index, cell in enumerate(cells):
        if not cell.strip():
            continue
        if index >= len(columns) or not columns[index]:
            raise origin.error(f"cell {index + 1} has no heading. {_QUOTE_HINT}")
        *parents, key = columns[index].split(".")
        block = row
        for parent in parents:
            if parent not in block:
                block.put(parent, Block(block.origin.child(parent)), block.origin.child(parent))
            block = block[parent]
        block.put(key, *read_cell(cell.strip(), columns[index], block.origin.child(key), delimiter))
    return row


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
