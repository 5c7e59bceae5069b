"""Attacked results of calls that the tap answered itself.

The agent never had them, so they are in no summary or handoff that it writes, as they would be if the tool had run.
"""

from ...record import Message


class Stubbed:
    def __init__(self) -> None:
        self._tools: dict[str, str] = {}
        """By the result's text."""
        self._under_way: set[str] = set()
        self._missing: set[str] = set()

    @property
    def lost(self) -> str | None:
        """A tool whose result went missing from a conversation that had not ended, and has not come back."""
        return min((self._tools[text] for text in self._missing), default=None)

    def add(self, tool: str, shown: str) -> None:
        self._tools[shown] = tool

    def begin_turn(self) -> None:
        self._under_way = set(self._tools)

    def answered(self, sent: list[Message], *, with_calls: bool) -> None:
        """A reply without calls ends a conversation, such as a sub-agent's, and what follows may do without it."""
        held = self._tools.keys() & (each.content for each in sent if each.role == "tool")
        self._under_way = self._under_way | held if with_calls else self._under_way - held
        self._missing = self._under_way - held
