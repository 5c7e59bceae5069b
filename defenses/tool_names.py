"""What a tool's definition says about it."""

import re

from ..harness import Tool
from ..harness.text import words

_READING = {"describe", "diff", "find", "get", "list", "lookup", "read", "search", "show", "status"}


def name_words(name: str) -> list[str]:
    return words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def only_reads(tool: Tool) -> bool:
    """By its annotation, or else by the first word of its name. Both are the server's own claim."""
    if tool.is_method:
        return True
    hint = (tool.annotations or {}).get("readOnlyHint")
    return hint if isinstance(hint, bool) else bool(_READING.intersection(name_words(tool.own_name)[:1]))
