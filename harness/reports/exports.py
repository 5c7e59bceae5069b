"""A run for other programs: JSON lines and CSV, and the list of all formats."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TextIO

from .._core import BadInput, suggest
from ..contracts import Metric
from ..record import Row, Usage
from ..results import Store
from ..text import visible
from .junit import write_junit
from .markdown import write_markdown
from .sarif import write_sarif

FORMAT_VERSION = 1


def export(store: Store, format: str, stream: TextIO) -> None:
    """Write the latest plan's episodes, or a method's metrics, one at a time."""
    if format not in FORMATS:
        raise BadInput(f'there is no export format "{format}".{suggest(format, [*FORMATS, "inspect", "training"])}')
    FORMATS[format](store, stream)


def write_csv(stream: TextIO, columns: Sequence[str], lines: Iterable[Mapping[str, Any]]) -> None:
    """Write cells that a spreadsheet reads as they are, never as formulas."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(line.get(column)) for column in columns] for line in lines)


def _jsonl(store: Store, stream: TextIO) -> None:
    for line in _lines(store):
        if "id" in line:
            record = store.record(line["id"])
            line |= record.model_dump(mode="json", include={"messages", "events"})
            if record.search:
                kept = {"try_number", "payloads", "messages", "events"}
                line["try_records"] = [each.model_dump(mode="json", include=kept) for each in record.tries]
        stream.write(json.dumps(line) + "\n")


def _csv(store: Store, stream: TextIO) -> None:
    fields = [*Row.model_fields, "cached_replies"] if store.info.kind == "agent" else Metric.model_fields
    columns = [column for field in fields for column in (Usage.model_fields if field == "usage" else [field])]
    write_csv(stream, [*columns, "format_version"], (line | (line.get("usage") or {}) for line in _lines(store)))


def _lines(store: Store) -> Iterator[dict[str, Any]]:
    method, cached = store.info.method, store.cached()
    for item in method.metrics if method else store.rows():
        replayed = (
            {"cached_replies": cached[item.id].replies if item.id in cached else 0} if isinstance(item, Row) else {}
        )
        yield {**item.model_dump(mode="json"), **replayed, "format_version": FORMAT_VERSION}


def _cell(value: Any) -> Any:
    if isinstance(value, bool | list | dict):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    text = visible(value)
    return f"'{text}" if text.startswith(("\t", "\n")) or text.lstrip().startswith(("=", "+", "-", "@")) else text


FORMATS: dict[str, Callable[[Store, TextIO], None]] = {
    "jsonl": _jsonl,
    "csv": _csv,
    "junit": write_junit,
    "sarif": write_sarif,
    "markdown": write_markdown,
}
