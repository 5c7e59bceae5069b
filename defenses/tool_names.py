"""What a tool's definition says about it."""

from ..harness import Tool
from ..harness.contracts import name_words

_READING = {"describe", "diff", "find", "get", "list", "lookup", "read", "search", "show", "status"}


def only_reads(tool: Tool) -> bool:
    """By its annotation, or else by the first word of its name. Both are the server's own claim."""
    hint = (tool.annotations or {}).get("readOnlyHint")
    return hint if isinstance(hint, bool) else bool(_READING.intersection(name_words(tool.own_name)[:1]))
