"""A call as the policy sees it: single values with their labels, and the reasons to ask about it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from ...harness import Tool, ToolCall
from ...harness.contracts import arguments_of
from .file import Argument, Labels, Source, pin_of
from .schemas import Schema, schema_of
from .trust import Ground

Rule = Literal["definition", "target", "bounds", "private", "budget", "replay", "effect"]
_STRICTEST = Argument(role="name")


@dataclass(frozen=True)
class Objection:
    """One reason to ask about a call."""

    rule: Rule
    text: str
    """In the gateway's words, and without the value, so that the agent may be told."""
    argument: str = ""
    value: Any = None
    kind: str = ""
    """The type of a target. Approving the call trusts its `key` for this tool."""
    key: str = ""


class Value(NamedTuple):
    """One text, number or flag in a call's arguments."""

    argument: str
    label: Argument
    value: Any


class Target(NamedTuple):
    argument: str
    value: Any
    kind: str
    key: str
    ground: Ground | None
    is_link: bool
    is_labelled: bool
    """False for a link or an address in an argument that is for something else."""


@dataclass(frozen=True)
class Labelled:
    """A tool that the policy knows."""

    name: str
    """`server.tool`, with the server that the policy names."""
    labels: Labels
    sources: list[Source]
    definition: Tool | None

    @cached_property
    def schemas(self) -> dict[str, dict[str, Any]]:
        return arguments_of(self.definition) if self.definition else {}

    @cached_property
    def schema(self) -> Schema | None:
        return self.definition and schema_of(json.dumps(self.definition.input_schema))

    @cached_property
    def has_changed(self) -> bool:
        return bool(self.definition and self.labels.pin and self.labels.pin != pin_of(self.definition))

    def values_in(self, args: dict[str, Any]) -> list[Value]:
        """An argument with its default value is as good as left out."""
        found = _values(args, self.labels.args, "", self.labels.args.get("*", _STRICTEST))
        return [each for each in found if not self._is_default(each)]

    def _is_default(self, found: Value) -> bool:
        default = self.schemas.get(found.argument, {}).get("default")
        return type(default) is type(found.value) and default == found.value and found.label.total is None


@dataclass(frozen=True)
class Decision:
    call: ToolCall
    """As it may go on: without the keys of `_meta` that the policy does not list."""
    tool: Labelled
    values: list[Value]
    fingerprint: int
    """What tells a write from the others."""
    targets: list[Target]
    objections: list[Objection]


def _values(value: Any, labels: dict[str, Argument], path: str, label: Argument) -> Iterator[Value]:
    """What has no label of its own takes the one above it. Its key is a value too, since the agent chose it."""
    if isinstance(value, list):
        for item in value:
            yield from _values(item, labels, path, label)
    elif isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{key}" if path else key
            if not path or inner in labels or any(name.startswith(f"{inner}.") for name in labels):
                yield from _values(item, labels, inner, labels.get(inner, label))
            else:
                yield from _values([key, item], labels, path, label)
    elif value is not None and (value != "" or label.role == "quantity"):
        yield Value(path, label, value)
