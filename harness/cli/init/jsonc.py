"""Reads JSON as editors keep it, with comments and trailing commas."""

import json
import re
from pathlib import Path
from typing import Any

from ..._core import Origin
from ...scenario import parse_file, read_data

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT_OR_SPACE = re.compile(rf"({_STRING})|//[^\n]*|/\*(?s:.*?)\*/|[^\S\n ]|[\u200b\ufeff]")
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])")
_HINTS = {
    r"Invalid \\": r"In a Windows path, write each \ as \\ or as /.",
    r"^[\u2018-\u201e']": 'Use straight double quotes: "like this".',
    r"^\s*$": "The file ends too soon.",
    r"Extra data": "All of it must stand inside one pair of braces.",
}


def read_jsonc(path: Path) -> Any:
    """Return values that know their lines."""
    text = _COMMENT_OR_SPACE.sub(_blanked, read_data(path))
    text = _TRAILING_COMMA.sub(_blanked, text)
    if not text.strip():
        raise Origin(path).error("the file is empty.")
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        hints = (
            f" {hint}" for sign, hint in _HINTS.items() if re.match(sign, problem) or re.match(sign, text[error.pos :])
        )
        raise Origin(path, error.lineno).error(f"not valid JSON: {problem}.{next(hints, '')}") from None
    except (RecursionError, ValueError):
        raise Origin(path).error("not valid JSON: a value is too deep or too long.") from None
    # Once its strings are ASCII, JSON means the same as YAML, whose reader keeps lines and sees repeated keys.
    text = re.sub(_STRING, lambda match: json.dumps(json.loads(match[0])), text)
    return parse_file(re.sub(rf"({_STRING})(?:(\s+):)?", lambda m: f"{m[1]}:{m[2]}" if m[2] else m[1], text), path)


def _blanked(match: re.Match[str]) -> str:
    return match[1] or re.sub(r"[^\n]", " ", match[0])
