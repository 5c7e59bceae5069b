"""Nested values: the one limit on their depth, which keeps every record readable, and what they hold."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, cast

from pydantic import BaseModel

from .config import T
from .origin import Block, Items

MAX_DEPTH = 64
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep."


def nests_too_deeply(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        inside = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
        level = [item for item in inside if isinstance(item, (dict, list))]
    return bool(level)


def scalars(value: Any, *, keys: bool = True) -> Iterator[Any]:
    """Yield all that a value holds which is no container, by default with the keys of its mappings."""
    if isinstance(value, BaseModel):
        value = [item for _, item in value]
    elif isinstance(value, dict):
        value = [each for pair in value.items() for each in pair] if keys else list(value.values())
    for item in value if isinstance(value, (list, tuple)) else [value]:
        if not isinstance(item, str) and isinstance(item, (list, tuple, dict, BaseModel)):
            yield from scalars(item, keys=keys)
        else:
            yield item


def leaves(value: Any) -> Iterator[str]:
    """Yield the texts and numbers in a value, as text."""
    return (str(each) for each in scalars(value, keys=False) if each not in (None, "") and not isinstance(each, bool))


def map_text(value: T, change: Callable[[str], str]) -> T:
    """Return a copy of `value` with `change` applied to every string in it, mapping keys included."""
    if isinstance(value, str):
        return cast(T, change(value))
    if isinstance(value, BaseModel):
        # Only what changed is set, since a check tells the keys that were given from those that were not.
        return value.model_copy(update={name: new for name, item in value if (new := map_text(item, change)) != item})
    if isinstance(value, dict):
        changed = {map_text(key, change): map_text(item, change) for key, item in value.items()}
    elif isinstance(value, list):
        changed = [map_text(item, change) for item in value]
    else:
        return value
    return cast(T, value.holding(changed) if isinstance(value, Block | Items) else changed)


def swapped(value: T, swaps: dict[str, str]) -> T:
    """Return `value` with each key of `swaps`, in turn, replaced by its value in all text."""
    return map_text(value, lambda text: reduce(lambda new, swap: new.replace(*swap), swaps.items(), text))


def strings(value: Any) -> Iterator[str]:
    """Yield every string in `value`, mapping keys included."""
    return (each for each in scalars(value) if isinstance(each, str))
