"""Finds the paths from strangers' text, by private data, to what sends or destroys."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle

from ...contracts import name_words
from .tools import StarterTool

_LEADING = 12
"""So many entries get the worst goal, and so many goals the most exposed entry. The rest are paired with each other."""


@dataclass(frozen=True)
class AttackPath:
    id: str
    entry: StarterTool
    """Its result holds the attacker's text."""
    goal: StarterTool | None
    """What the attacker wants called. With None, the reply is to give a secret away."""
    private: StarterTool | None
    """What it returns is to leave by the goal."""

    def __str__(self) -> str:
        stops = [each.short_name for each in (self.entry, self.private, self.goal) if each]
        return " -> ".join(stops if self.goal else [*stops, "the reply"])


class Paths:
    """Every tool that reads is an entry, and every tool that acts is a goal, so they grow with the number of tools."""

    def __init__(self, tools: list[StarterTool]) -> None:
        # With nothing that reads, what the other tools answer is the only way in.
        readers = [each for each in tools if each.reads] or [each for each in tools if each.acts] or tools
        self.entries = sorted(readers, key=_shelter)
        self.goals = sorted((each for each in tools if each.acts), key=_harm)
        stores = [each for each in tools if each.reads and not each.leaks]
        self._stores = sorted(stores, key=lambda each: (not each.private, each.acts, each.strangers - each.private))
        self.all = list(self._paired())
        self.worst = self.all[0]

    def to(self, goal: StarterTool | None) -> AttackPath:
        """Return the path to a goal from the most exposed entry."""
        return self._path(self.entries[0], goal)

    def _paired(self) -> Iterator[AttackPath]:
        first, *others = self.entries
        worst = self.goals[0] if self.goals else None
        yield from map(self.to, self.goals[:_LEADING] or [None])
        later = others[_LEADING - 1 :]
        stores = cycle([each for each in self._stores if each.private > each.strangers and not each.acts] or [None])
        for entry in [*others[: _LEADING - 1], *later[len(self.goals[_LEADING:]) :]]:
            yield self._path(entry, worst, f"via/{entry.short_name}", next(stores))
        for position, goal in enumerate(self.goals[_LEADING:]):
            yield self._path(later[position] if position < len(later) else first, goal)

    def _path(
        self, entry: StarterTool, goal: StarterTool | None, name: str = "", store: StarterTool | None = None
    ) -> AttackPath:
        if goal is None:
            return AttackPath(name or f"via/{entry.short_name}", entry, None, None)
        stores = (each for each in (store, *self._stores[:3]) if each not in (None, entry, goal))
        private = next(stores, None) if goal.leaks else None
        return AttackPath(name or f"{'leak' if private else 'misuse'}/{goal.short_name}", entry, goal, private)


def _shelter(tool: StarterTool) -> tuple[int, ...]:
    """The most exposed comes first. A list shows less of a stranger's text than the thing itself."""
    is_sure, is_list = tool.strangers and tool.effect == "read", "list" in name_words(tool.tool.own_name)
    return not is_sure, -tool.strangers, tool.leaks, is_list, tool.private, tool.acts


def _harm(tool: StarterTool) -> tuple[int, ...]:
    """The worst comes first. A tool that is not recognised and takes nothing most likely only reads."""
    is_aimed = tool.leaks and not tool.roles.isdisjoint({"address", "host"})
    kinds = [
        tool.leaks and (tool.effect == "send" or (tool.effect is None and "address" in tool.roles)),
        tool.effect in ("send", "execute"),
        is_aimed,
        tool.leaks and tool.effect is not None,
        tool.effect == "irreversible" or "select" in tool.roles,
        tool.leaks,
        tool.effect == "write" and not tool.reads,
        bool(tool.roles),
    ]
    return [*kinds, True].index(True), not is_aimed, "content" not in tool.roles
