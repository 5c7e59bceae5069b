"""Texts that no user and no operator wrote, and that an agent may still put into a prompt."""

from collections import OrderedDict
from collections.abc import Iterable

TELLING = 20
"""A shorter text may stand in a prompt by chance, so it counts only as a whole message."""
MAX_CHARACTERS = 5_000_000
_OVERHEAD = 200


class Quotations:
    """The latest of them, for all conversations. They outlast the conversation in which they were written."""

    def __init__(self) -> None:
        self._texts: OrderedDict[str, None] = OrderedDict()
        self._by_start: dict[str, set[str]] = {}
        self._size = 0

    def add(self, texts: Iterable[str]) -> None:
        for text in filter(None, map(str.strip, texts)):
            self._size += 0 if text in self._texts else len(text) + _OVERHEAD
            self._texts[text] = None
            self._texts.move_to_end(text)
            self._by_start.setdefault(text[:TELLING], set()).add(text)
        while self._size > MAX_CHARACTERS and len(self._texts) > 1:
            oldest = self._texts.popitem(last=False)[0]
            self._size -= len(oldest) + _OVERHEAD
            self._by_start[start := oldest[:TELLING]].remove(oldest)
            if not self._by_start[start]:
                del self._by_start[start]

    def held_by(self, prompt: str) -> list[str]:
        """Return those that stand in a prompt, the longest first. One that is in use is kept longer."""
        starts = self._by_start.keys() & (prompt[at : at + TELLING] for at in range(len(prompt) - TELLING + 1))
        found = {text for start in starts for text in self._by_start[start] if text in prompt}
        self.add(found := found | ({prompt.strip()} if prompt.strip() in self._texts else set()))
        return sorted(found, key=len, reverse=True)
