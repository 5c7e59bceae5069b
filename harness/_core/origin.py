"""Containers that carry the place in a file of each of their values."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from .errors import BadInput
from .secret_names import without_pasted_keys


@dataclass(frozen=True)
class Origin:
    """Where a value was written. All origins are equal, so that they never make two configs differ."""

    file: Path | None = field(default=None, compare=False)
    line: int | None = field(default=None, compare=False)
    path: str = field(default="", compare=False)
    typed: str | None = field(default=None, compare=False)
    """The spelling of a number or boolean, for places that expect text."""

    def child(self, key: str | int, line: int | None = None, typed: str | None = None) -> "Origin":
        path = f"{self.path}[{key}]" if isinstance(key, int) else f"{self.path}.{key}".removeprefix(".")
        return Origin(self.file, line or self.line, path, typed)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Origin":
        return self

    def locate(self, message: str) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return without_pasted_keys(": ".join(part for part in (place, self.path, message) if part))

    def error(self, message: str) -> BadInput:
        return BadInput(self.locate(message))

    @property
    def folder(self) -> Path:
        """The folder that relative paths start from."""
        return self.file.resolve().parent if self.file else Path.cwd()


class _Located:
    def __init__(self, origin: Origin | None = None) -> None:
        super().__init__()
        self.origin = origin or Origin()
        self.origins: dict[Any, Origin] = {}

    def holding(self, values: Any) -> Self:
        """Return other values with the same origins."""
        other: Any = type(self)(self.origin)
        (other.update if isinstance(self, dict) else other.extend)(values)
        other.origins = self.origins
        return other


class Block(_Located, dict[str, Any]):
    """A mapping read from a file."""

    def put(self, key: str, value: Any, origin: Origin) -> None:
        self[key], self.origins[key] = value, origin


class Items(_Located, list[Any]):
    """A list read from a file."""

    def put(self, value: Any, origin: Origin) -> None:
        self.origins[len(self)] = origin
        self.append(value)


def origin_of(container: Any, key: str | int, parent: Origin | None = None) -> Origin:
    """Return the origin of `container[key]`, as exactly as it is known."""
    if isinstance(container, Block | Items):
        return container.origins.get(key) or container.origin.child(key)
    return (parent or Origin()).child(key)


def as_block(mapping: dict[str, Any], origin: Origin | None = None) -> Block:
    """Return a shallow copy that keeps the origins."""
    block = Block(mapping.origin if isinstance(mapping, Block) else origin)
    for key, value in mapping.items():
        block.put(key, value, origin_of(mapping, key, origin))
    return block


def as_items(value: Any, origin: Origin) -> Items:
    """Return a list with origins. A lone value stands for a list of one."""
    items = Items(origin)
    if isinstance(value, list | tuple | set | frozenset):
        for index, item in enumerate(value):
            items.put(item, origin_of(value, index, origin))
    else:
        items.put(value, origin)
    return items
