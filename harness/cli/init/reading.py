"""Reads a client's file, as JSON with comments or as TOML, into values that know where they were written."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

import json5

from ..._core import TOO_DEEP, Origin
from ...scenario import located, read_data

_TOKEN = re.compile(
    r"""\n|//.*|/\*(?s:.*?)\*/|("(?:[^"\\]|\\(?s:.))*"|'(?:[^'\\]|\\(?s:.))*'|[\w$]+)(\s*:)?|[\u2018-\u201e]"""
)
_ESCAPE = re.compile(r"""\\(?:["'\\/bfnrt\n]|u[0-9a-fA-F]{4})""")


def read_settings(path: Path) -> Any:
    return _read_toml(path) if path.suffix.lower() == ".toml" else _read_jsonc(path)


def _read_toml(path: Path) -> Any:
    def pairs(value: Any) -> Any:
        if isinstance(value, dict):
            return tuple((key, pairs(item)) for key, item in value.items())
        if isinstance(value, list):
            return list(map(pairs, value))
        return value if isinstance(value, bool) else str(value)

    try:
        return located(pairs(tomllib.loads(read_data(path), parse_float=str)), Origin(path))[0]
    except RecursionError:
        raise Origin(path).error(TOO_DEEP) from None
    except tomllib.TOMLDecodeError as error:
        raise Origin(path).error(f"not valid TOML: {error}.") from None


def _read_jsonc(path: Path) -> Any:
    """Read JSON as editors keep it, with comments and trailing commas, into values that know their lines."""
    text = read_data(path)
    lines = _lines_of_keys(text, path)
    # Claude Code writes its file itself. It grows to megabytes, over which json5 would take minutes.
    loads = json.loads if path.name == ".claude.json" else json5.loads
    try:
        # Numbers stay as they were typed, since they become arguments and variables.
        data = loads(text, object_pairs_hook=tuple, parse_float=str, parse_int=lambda typed, base=10: typed)
    except RecursionError:
        raise Origin(path).error(TOO_DEEP) from None
    except ValueError as error:
        line = re.match(r"<string>:(\d+) ", problem := str(error))
        raise Origin(path, line and int(line[1])).error(
            f"not valid JSON: {problem[line.end() if line else 0 :]}."
        ) from None
    return located(data, Origin(path, 1), iter(lines))[0]


def _lines_of_keys(text: str, path: Path) -> list[int]:
    r"""json5 keeps no lines, and would quietly read C:\Users as C:Users."""
    line, lines, is_empty = 1, list[int](), True
    for token in _TOKEN.finditer(text):
        if "\\" in _ESCAPE.sub("", token[1] or ""):
            raise Origin(path, line).error(r"not valid JSON: in a Windows path, write each \ as \\ or as /.")
        if "\u2018" <= token[0] <= "\u201e":
            raise Origin(path, line).error('not valid JSON: use straight double quotes, "like this".')
        lines += [line] if token[2] else []
        line += token[0].count("\n")
        is_empty &= not token[1]
    if is_empty:
        raise Origin(path).error("the file is empty.")
    return lines
