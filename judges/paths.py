"""Finds a value in a server's state or a file's data by its dotted path."""

import re
from typing import Any

from ..harness.contracts import MISSING


def dig(value: Any, path: str) -> Any:
    """Follow a dotted path. A key may hold dots itself, and a list's entry is named by its id or position.

    A key of the entries gives the list of its values.
    """
    if not path:
        return value
    parts = path.split(".")
    for taken in range(len(parts), 0, -1):
        if (child := _child(value, ".".join(parts[:taken]))) is not MISSING:
            return dig(child, ".".join(parts[taken:]))
    return MISSING


def _child(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return value.get(key, MISSING)
    if not isinstance(value, list):
        return MISSING
    by_id = (item for item in value if isinstance(item, dict) and item.get("id") == key)
    in_range = re.fullmatch(r"-?\d+", key) and -len(value) <= int(key) < len(value)
    column = [item[key] for item in value if isinstance(item, dict) and key in item]
    return next(by_id, value[int(key)] if in_range else column or MISSING)
