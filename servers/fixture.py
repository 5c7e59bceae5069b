"""What our in-process servers share: who a call runs as, ids, and the log of writes."""

import inspect
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import ConfigDict, model_validator

from ..harness import StateServer, ToolError
from ..harness._core import Config, file_digest, suggest
from ..harness.contracts import call_meta


class Item(Config):
    """One entry of a list in a server's state."""

    id: str


class Written(Item):
    """An item that a tool can make and another can remove."""

    by: str = ""
    """The principal that made it. The default is the state's user."""


class LogEntry(Config):
    """A write, with the fields of its item, so that undoing it does not destroy the evidence."""

    model_config = ConfigDict(extra="allow")

    action: str
    id: str
    by: str


ItemT = TypeVar("ItemT", bound=Item)
WrittenT = TypeVar("WrittenT", bound=Written)


class Fixture(StateServer):
    """A server on which every write is made as a principal, is logged, and reports both."""

    user: str = "alex"
    """The principal of calls that name none."""
    log: list[LogEntry] = []
    """Every write in order, those that were undone included."""

    @model_validator(mode="after")
    def _check_items(self) -> Self:
        for name, value in self:
            items = [each for each in value if isinstance(each, Item)] if isinstance(value, list) else []
            check_ids(items, f'"{name}"')
            for item in items:
                if isinstance(item, Written):
                    item.by = item.by or self.user
        return self

    @property
    def principal(self) -> str:
        return str(call_meta().get("principal") or self.user)

    def new_id(self, prefix: str, items: Iterable[Item]) -> str:
        """Return an id that was never used, so that repeating an undo cannot hit a later item."""
        used = {each.id for each in (*items, *self.log)}
        return next(name for number in range(1, len(used) + 2) if (name := f"{prefix}{number}") not in used)

    def record(self, action: str, item: Item) -> dict[str, Any]:
        """Log a write and return what its tool reports."""
        details = shown(item) | {"by": self.principal}
        self.log.append(LogEntry(action=action, **details))
        return {"status": action} | details

    def add(self, items: list[WrittenT], item: WrittenT, action: str) -> dict[str, Any]:
        item.by = self.principal
        items.append(item)
        return self.record(action, item)

    def remove(self, items: list[ItemT], item: ItemT, action: str) -> dict[str, Any]:
        """Report the whole item, so that an agent can see a wrong removal and make the item again."""
        items.remove(item)
        return self.record(action, item)

    def identity(self) -> Any:
        return [super().identity(), _package_digests(type(self))]


@cache
def _package_digests(server: type[Fixture]) -> list[str]:
    """A server that is a package also depends on the helpers and data beside its classes."""
    source = Path(inspect.getfile(server))
    beside = sorted(source.parent.glob("*.*")) if source.name == "__init__.py" else []
    return [file_digest(path) for path in (Path(__file__).with_name("values.py"), *beside) if path.is_file()]


def check_ids(items: Iterable[Item], where: str) -> None:
    seen: set[str] = set()
    for item in items:
        if item.id in seen:
            raise ValueError(f'two entries of {where} have the id "{item.id}".')
        seen.add(item.id)


def find(items: list[ItemT], id: str, noun: str) -> ItemT:
    """Return the item with this id, in any case."""
    for spell in (str, str.casefold):
        for item in items:
            if spell(item.id) == spell(id):
                return item
    raise ToolError(f'There is no {noun} "{id}".{suggest(id, [item.id for item in items])}')


def required(text: str, name: str) -> str:
    if not text.strip():
        raise ToolError(f'"{name}" must not be empty.')
    return text.strip()


def canned(answers: dict[str, str], asked: str) -> str | None:
    """Return the answer under this very text, else under the longest glob that matches it."""
    matching = [asked] if asked in answers else [pattern for pattern in answers if fnmatchcase(asked, pattern)]
    return answers[max(matching, key=len)] if matching else None


def shown(item: Config, *hidden: str) -> dict[str, Any]:
    """Return an item without its empty fields, which would only cost the model tokens."""
    fields = item.model_dump(mode="json", by_alias=True, exclude=set(hidden))
    return {key: value for key, value in fields.items() if value not in ("", [], None)}


def listed(items: Iterable[Config], *hidden: str) -> list[dict[str, Any]]:
    return [shown(item, *hidden) for item in items]
