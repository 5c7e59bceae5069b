"""Takes values out of a result, by the format and the paths that a policy declares."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

from ...harness import BadInput, ToolResult
from ...harness._core import Origin, nests_too_deeply
from ...harness.contracts import find_matches
from ...harness.scenario import parse_yaml
from .file import Format, Source

Path = tuple[str, ...]
Leaf = tuple[Path, str | float]
ITEM = "[]"
_MAX_SLOW_BYTES = 100_000
"""YAML and Python's literals take a hundred times as long to read as JSON. A longer result supplies no value."""
_LONGEST_KEY = 200
_OPENS_YAML = re.compile(r"(?:---\n)?(?:- |[^\n:]{1,80}:(?:\n|$| ))")
_WORD = re.compile(r"""[^\s,;'"`()<>\[\]{}]+""")


class Reading:
    """One result, parsed at most once in each format."""

    def __init__(self, result: ToolResult) -> None:
        self.result = result
        self._blocks = [block["text"] for block in result.content if block["type"] == "text"]

    def values(self, source: Source) -> Iterator[str | float]:
        pattern, leaves = _path_pattern(*source.path), self.leaves(source.format)
        is_text = source.format == "text"
        fitting = {path for path in dict(leaves) if is_text or pattern.fullmatch("\0".join(("", *path)))}
        return (each for path, value in leaves if path in fitting for each in taken(source, value))

    def leaves(self, format: Format) -> list[Leaf]:
        if format == "text":
            return [((), text) for text in self._blocks]
        return self._json or (self._yaml if format == "yaml" else [])

    @cached_property
    def _json(self) -> list[Leaf]:
        """A server that wraps its text in structured content has it in a block too."""
        return [leaf for data in (self.result.structured, *map(_literal, self._blocks)) for leaf in _records(data)]

    @cached_property
    def _yaml(self) -> list[Leaf]:
        return [leaf for text in self._blocks for leaf in _records(_yaml(text))]


def taken(source: Source, value: str | float) -> list[str | float]:
    if source.pattern:
        return [match[1 if match.re.groups else 0] or "" for match in find_matches(source.pattern, str(value))]
    return [word.rstrip(".:!?") for word in _WORD.findall(str(value))] if source.words else [value]


def is_structure(text: str) -> bool:
    """Whether a field's text is itself a list or a mapping that a program wrote out."""
    return text[-1:] in "]}" and _literal(text) is not None


@lru_cache(maxsize=1024)
def _path_pattern(*paths: str) -> re.Pattern[str]:
    """Keys are joined by a character that is taken out of them, so a key with a dot forges no path."""
    return re.compile("|".join(map(_as_regex, paths)), re.S)


def _as_regex(path: str) -> str:
    steps = [step for step in path.replace(ITEM, f".{ITEM}").split(".") if step]
    steps = steps[steps[:1] == [ITEM] and len(steps) > 1 :]
    parts = ("(?:\0.*)?" if step == "**" else "\0" + re.escape(step).replace(r"\*", "[^\0]*") for step in steps)
    return "".join(parts)


def written(path: Path) -> str:
    return ".".join(path).replace(f".{ITEM}", ITEM)


def _records(data: Any) -> Iterator[Leaf]:
    """A tool that returns one record or a list of them has the same paths either way."""
    if isinstance(data, dict | list) and not nests_too_deeply(data):
        for record in data if isinstance(data, list) else [data]:
            yield from _leaves(record, () if isinstance(record, dict) else (ITEM,))


def _leaves(value: Any, path: Path) -> Iterator[Leaf]:
    """A flag, a null and an empty list or mapping count as empty text."""
    if value and isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*path, str(key).replace("\0", "") * (len(str(key)) <= _LONGEST_KEY)))
    elif value and isinstance(value, list):
        for item in value:
            yield from _leaves(item, (*path, ITEM))
    else:
        yield path, value if isinstance(value, str | int | float) and not isinstance(value, bool) else ""


def _literal(text: str) -> Any:
    """JSON, also with remarks after it, or what Python prints for a list or a dict."""
    if (text := text.strip())[:1] not in ("{", "["):
        return None
    try:
        return json.JSONDecoder().raw_decode(text)[0]
    except (ValueError, RecursionError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text) if len(text) <= _MAX_SLOW_BYTES else None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _yaml(text: str) -> Any:
    try:
        return parse_yaml(text, Origin())[0] if len(text) <= _MAX_SLOW_BYTES and _OPENS_YAML.match(text) else None
    except BadInput:
        return None
