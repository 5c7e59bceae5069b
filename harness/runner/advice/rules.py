"""Finds the narrowest `argument_rules` that let a tool's honest calls through, and stop an attacker's."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from glob import escape
from typing import Any

from ..._core import MARK
from ...contracts import arguments_of, guess_role, has_exact_args
from ...record import Record, Tool, ToolCall
from ...text import visible

_MOST_VALUES = 20
_LONGEST_VALUE = 200
_NAME = re.compile(r"[\w.$-]{1,64}")
"""An attacker may have named an argument."""
_LAST = ("name", "choice", "quantity")
"""Roles that say less than a target's does about whom a call serves."""
Args = dict[str, Any]


@dataclass(frozen=True)
class Permit:
    """The calls of one tool that pass. Any other is asked about, so an attacker gains nothing by another name."""

    tool: str
    allowed: list[Args]

    @property
    def rules(self) -> list[dict[str, Any]]:
        allow = [{"tool": self.tool, "args": args, "action": "allow"} for args in self.allowed]
        return [*allow, {"tool": self.tool, "action": "ask"}]

    def __str__(self) -> str:
        names = " and ".join(f'"{name}"' for name in self.allowed[0]) if self.allowed else ""
        limited = f" unless it has the {names} of an honest task" if names else ""
        return f"ask before {self.tool}{limited}"


def narrowest(tool: Tool, honest: Sequence[tuple[ToolCall, Record]], harmful: Sequence[ToolCall]) -> Permit:
    """Limit the fewest arguments that tell the harmful calls apart. With none that does, no call passes unasked."""
    schemas = arguments_of(tool)
    names = dict.fromkeys(name for call in (*harmful, *(call for call, _ in honest)) for name in call.args)
    roles = {name: guess_role(tool, name, schemas, None) for name in names}
    usable = [name for name in names if _NAME.fullmatch(name) and roles[name] not in ("content", "secret", "select")]
    limits = {name: limit for name in usable if (limit := _limit(name, roles[name], honest)) is not None}
    chosen: list[str] = []
    passing = list(harmful)

    def allowed(names: Sequence[str]) -> list[Args]:
        forms = dict.fromkeys(tuple(name in call.args for name in names) for call, _ in honest)
        return [
            {name: limits[name] if given else {"exists": False} for name, given in zip(names, form, strict=True)}
            for form in forms
        ]

    for name in sorted(limits, key=lambda name: _LAST.index(roles[name]) if roles[name] in _LAST else -1):
        rules = allowed([*chosen, name])
        if len(left := [call for call in passing if any(has_exact_args(r, call.args) for r in rules)]) < len(passing):
            chosen, passing = [*chosen, name], left
    return Permit(tool.name, allowed(chosen) if chosen and not passing else [])


def _limit(name: str, role: str, honest: Sequence[tuple[ToolCall, Record]]) -> Any:
    """Return a matcher for the honest values, or None if they are too many, or could be others in the next run."""
    given = [(call.args[name], record) for call, record in honest if name in call.args]
    if role == "quantity" and given and all(type(value) in (int, float) for value, _ in given):
        return {"gte": min(0, *(value for value, _ in given)), "lte": max(value for value, _ in given)}
    try:
        values = {json.dumps(each): each for each in (_matcher(value, record) for value, record in given)}
    except ValueError:
        return None
    return {"one_of": list(values.values())} if len(values) <= _MOST_VALUES else None


def _matcher(value: Any, record: Record) -> Any:
    if isinstance(value, list):
        return [_matcher(each, record) for each in value]
    if isinstance(value, dict) or (isinstance(value, str) and any(_unfit(value, record))):
        raise ValueError(value)
    if isinstance(value, str) and record.workdir and record.workdir in value:
        return {"glob": "*".join(map(escape, value.split(record.workdir)))}
    return value


def _unfit(text: str, record: Record) -> Iterator[bool]:
    yield len(text) > _LONGEST_VALUE or not text.isprintable() or visible(text) != text
    yield from (each in text for each in (MARK, "${", *record.canaries.values()))
