"""Nested values: the one limit on their depth, which keeps every record readable, and what they hold."""

from collections.abc import Iterator
from typing import Any

MAX_DEPTH = 64
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep."


def nests_too_deeply(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        inside = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
        level = [item for item in inside if isinstance(item, dict | list)]
    return bool(level)


def leaves(value: Any) -> Iterator[str]:
    """Yield the texts and numbers in a value, as text."""
    if isinstance(value, dict | list):
        yield from (leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves(item))
    elif value not in (None, "") and not isinstance(value, bool):
        yield str(value)
