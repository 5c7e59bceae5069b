"""Reads users' text files, and YAML 1.2 into plain values that know their lines.

Only what JSON would call a number or a boolean becomes one, so `no`, `0123`, `12:30` and dates stay text.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import webencodings
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from .._core import MAX_DEPTH, TOO_DEEP, Block, Items, Origin

MAX_FILE_BYTES = 50_000_000
_FENCED = re.compile(r"(\s*)```[\w ]*(\n.*\n)```\s*", re.S)
MAX_YAML_BYTES = 10_000_000
"""Lower than for tables, which are read much faster."""
MAX_VALUES = 2_000_000
"""Counted with aliases written out."""
_MAX_SEPARATORS = 1_000_000
"""Counted first, since parsing so many values only to refuse them would take minutes."""
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,99})")
_FLOAT = re.compile(r"-?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_NULLS = {"", "~", "null", "Null", "NULL"}
_TAGS = {None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq"))}
_ODD_SPACE = re.compile(r"(^ *-?|:)[\u00a0\u2007\u202f\u3000]")
_HINTS = {
    "'\\t'": "Indent with spaces, not tabs.",
    "mapping values are not allowed": 'Check the indentation, and put text that holds ": " in quotes.',
    "unknown escape character": "In double quotes a backslash starts an escape: use single quotes.",
    "but got '{'": "Inside [...] or {...}, put a ${...} in quotes.",
}


def read_data(path: Path, named_at: Origin | None = None) -> str:
    """As `read_text`, without the Markdown fence of a file that was pasted from a chat. Lines keep their numbers."""
    text = read_text(path, named_at)
    return fenced[1] + fenced[2] if (fenced := _FENCED.fullmatch(text)) else text


def read_text(path: Path, named_at: Origin | None = None) -> str:
    """Return a file's text with plain newlines, from UTF-8, or from UTF-16 with a byte-order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise (named_at or Origin()).error(f"cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise Origin(path).error(f"the file is over {MAX_FILE_BYTES // 10**6} MB. Split it.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise Origin(path).error('this is a workbook or an archive, not text. Save it as "CSV UTF-8".')
    try:
        text = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Origin(path, line).error(f"{error}. Save the file as UTF-8.") from None
    if "\0" in text:
        raise Origin(path).error("the file holds NUL bytes, as unmarked UTF-16 and UTF-32 do. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_yaml(path: Path, named_at: Origin | None = None) -> Any:
    """Return the one document of a file."""
    text = read_data(path, named_at)
    advice = "Move tasks and attacks to JSONL files, and long texts to files under workspace.copy."
    if len(text.encode()) > MAX_YAML_BYTES:
        raise Origin(path).error(f"the file is over {MAX_YAML_BYTES // 10**6} MB. {advice}")
    if text.count(",") + text.count("\n") > _MAX_SEPARATORS:
        raise Origin(path).error(f"the file has too many values: over {_MAX_SEPARATORS:,} lines and commas. {advice}")
    return _Reader(text, Origin(path), count_lines=True).document()[0]


def parse_yaml(text: str, origin: Origin) -> tuple[Any, Origin]:
    """Return a value that is written inside something else, such as a cell or a flag, and its origin."""
    return _Reader(text, origin, count_lines=False).document()


def scalar(text: str) -> Any:
    """Return what unquoted text stands for."""
    if text in _NULLS:
        return None
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    return _BOOLEANS.get(text, text)


def whole_characters(text: str, origin: Origin) -> str:
    """Join the surrogate pairs that JSON-style escapes leave."""
    try:
        return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise origin.error("the text holds half of a surrogate pair, which is no character.") from None


class _Reader:
    def __init__(self, text: str, origin: Origin, *, count_lines: bool) -> None:
        self._text, self._origin, self._count_lines = text, origin, count_lines
        self._events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
        self._anchors: dict[str, tuple[Any, str | None, int, int]] = {}
        self._values = 0
        self._deepest = 0

    def document(self) -> tuple[Any, Origin]:
        found: list[tuple[Any, Origin]] = []
        try:
            for event in self._events:
                if isinstance(event, events.DocumentStartEvent):
                    first = next(self._events)
                    value, origin = self._value(first, self._at(self._origin, first.start_mark), 0)
                    if value is not None:
                        found.append((value, origin))
        except MarkedYAMLError as error:
            problem = ", ".join(str(part) for part in (error.context, error.problem) if part)
            hint = next((f" {hint}" for sign, hint in _HINTS.items() if sign in problem), "")
            hint = self._odd_space(error.problem_mark) or hint
            raise self._at(self._origin, error.problem_mark).error(f"not valid YAML: {problem}.{hint}") from None
        except (YAMLError, ValueError, OverflowError, AssertionError) as error:
            position = getattr(error, "position", None)
            line = self._text.count("\n", 0, position) + 1 if position and self._count_lines else self._origin.line
            raise replace(self._origin, line=line).error(f"not valid YAML: {str(error).splitlines()[0]}.") from None
        if len(found) > 1:
            raise found[1][1].error('a second YAML document starts here. Remove the "---" above it.')
        return found[0] if found else (None, self._origin)

    def _odd_space(self, mark: Any) -> str:
        """The parser stumbles on the line that has it, or on the next."""
        lines = self._text.split("\n")[: mark.line + 1] if mark else []
        for number, line in list(enumerate(lines, 1))[-2:]:
            if _ODD_SPACE.search(line):
                return f" Line {number} has a no-break space, as text from a web page does. Type a plain space there."
        return ""

    def _at(self, origin: Origin, mark: Any) -> Origin:
        return replace(origin, line=mark.line + 1) if self._count_lines and mark else origin

    def _count(self, values: int, depth: int, origin: Origin) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise replace(origin, path="").error(TOO_DEEP)
        if self._values > MAX_VALUES:
            raise origin.error(f"the file holds over {MAX_VALUES:,} values once its aliases are written out.")

    def _value(self, event: Any, origin: Origin, depth: int) -> tuple[Any, Origin]:
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise origin.error(f"the alias *{event.anchor} has no anchor before it. Quote text that starts with *.")
            value, typed, size, height = self._anchors[event.anchor]
            self._count(size, depth + height, origin)
            return value, replace(origin, typed=typed)
        if event.tag not in _TAGS:
            raise origin.error(f"the tag {event.tag} is not allowed. Quote text that starts with !.")
        before, outer_deepest, self._deepest = self._values, self._deepest, 0
        # Long text counts as many values, or aliases of it could still fill the memory.
        self._count(1 + len(getattr(event, "value", "")) // 100, depth, origin)
        if isinstance(event, events.MappingStartEvent):
            value = self._mapping(origin, depth + 1)
        elif isinstance(event, events.SequenceStartEvent):
            value = self._sequence(origin, depth + 1)
        else:
            is_text = event.tag.endswith(("str", "!")) if event.tag else bool(event.style)
            value = whole_characters(event.value, origin)
            if not is_text and not isinstance(value := scalar(value), str) and event.value:
                origin = replace(origin, typed=None if value is None else event.value)
        if event.anchor:
            self._anchors[event.anchor] = value, origin.typed, self._values - before, self._deepest - depth
        self._deepest = max(self._deepest, outer_deepest)
        return value, origin

    def _sequence(self, origin: Origin, depth: int) -> Items:
        items = Items(origin)
        while not isinstance(event := next(self._events), events.SequenceEndEvent):
            items.put(*self._value(event, self._at(origin.child(len(items)), event.start_mark), depth))
        return items

    def _mapping(self, origin: Origin, depth: int) -> Block:
        block, merged = Block(origin), []
        while not isinstance(event := next(self._events), events.MappingEndEvent):
            if not isinstance(event, events.ScalarEvent):
                raise self._at(origin, event.start_mark).error('a key must be text. Quote text that starts with "{".')
            key = whole_characters(event.value, origin)
            place = self._at(origin.child(key), event.start_mark)
            if key in block:
                raise place.error(f'the key "{key}" is repeated; it is also on line {block.origins[key].line}.')
            value, place = self._value(next(self._events), place, depth)
            if key == "<<" and not event.style:
                merged += [(each, place) for each in (value if isinstance(value, list) else [value])]
            else:
                block.put(key, value, place)
        for other, place in merged:
            if not isinstance(other, Block):
                raise place.error("<< takes a mapping, or a list of them.")
            for key in other:
                if key not in block:
                    block.put(key, other[key], other.origins[key])
        return block
