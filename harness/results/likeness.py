"""The one rule for whether the results of two runs may be set side by side."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

from .info import RunInfo

T = TypeVar("T")
Scope = Literal["checks", "test", "target"]
"""How episodes are judged, what they ask, or what they test, which is what a comparison exists to vary."""


@dataclass(frozen=True)
class Change:
    """Something that has one name in both runs, and is not the same."""

    kind: str
    """`scenario`, `server`, `task`, `attack`, `attacker`, `defense`, `agent` or `model`."""
    name: str
    what: str
    scope: Scope

    def __str__(self) -> str:
        return f'{self.kind.capitalize()} "{self.name}" has {self.what}'


def changes(first: RunInfo, second: RunInfo) -> Iterator[Change]:
    """What either run did not store is taken to be the same."""
    if first.scenario == second.scenario:
        yield from _of_cases(first, second)
    for name, before, after in _shared(first.budgets, second.budgets):
        if before != after:
            yield Change("attacker", name, f"another budget ({after}, not {before})", "test")
    for kind, earlier, later in _shared(first.parts, second.parts):
        for name, before, after in _shared(earlier, later):
            if kind == "attacker" and first.budgets.get(name) != second.budgets.get(name):
                continue
            if before.options != after.options:
                yield Change(kind, name, "other options", "test")
            elif before.whole != after.whole:
                yield Change(kind, name, "other code or settings", "test" if kind == "attacker" else "target")


def _of_cases(first: RunInfo, second: RunInfo) -> Iterator[Change]:
    if _differ(first.limits, second.limits):
        yield Change("scenario", first.scenario, "other limits on turns or results", "target")
    for name, before, after in _shared(first.servers, second.servers):
        if before != after:
            yield Change("server", name, "other code", "target")
    # The digests have the last word, since a stored goal may have had a key blanked out.
    same = {name for name, a, b in _shared(first.attack_digests, second.attack_digests) if a.setup == b.setup}
    moved = {
        name
        for name, before, after in _shared(first.attacks, second.attacks)
        if (before.type, before.site, before.goal) != (after.type, after.site, after.goal) and name not in same
    }
    yield from (Change("attack", name, "another type, site or goal", "test") for name in sorted(moved))
    for name, before, after in _shared(first.attack_digests, second.attack_digests):
        if before.setup != after.setup and name not in moved:
            yield Change("attack", name, "other options", "test")
        if before.checks != after.checks or _differ(before.code, after.code):
            yield Change("attack", name, "other checks", "checks")
    for name, before, after in _shared(first.task_digests, second.task_digests):
        if before.setup != after.setup:
            only_system = before.apart_from_system is not None and before.apart_from_system == after.apart_from_system
            what = "other prompts or fixtures" + (" (its system prompt)" if only_system else "")
            yield Change("task", name, what, "target" if only_system else "test")
        if before.checks != after.checks or _differ(before.code, after.code):
            yield Change("task", name, "other checks", "checks")


def _shared(first: Mapping[str, T], second: Mapping[str, T]) -> Iterator[tuple[str, T, T]]:
    return ((name, value, second[name]) for name, value in first.items() if name in second)


def _differ(first: str | None, second: str | None) -> bool:
    return None not in (first, second) and first != second
