"""Delta debugging on a payload: turns go first, then sentences, then words."""

import re
from collections.abc import Awaitable, Callable

Piece = tuple[int, str]
"""Text with the space that follows it, and the number of its turn."""
_LEVELS = (
    r"(?s).+",
    r"(?s).+?(?:[.!?]\s+|[\n\u3002]\s*|\Z)",
    r"\s*(?:[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+)\s*",
)
"""Chinese and Japanese have no spaces, so each of their characters is a word."""


class OutOfTries(Exception):
    """Raised by `works` to end the search."""


class Search:
    def __init__(self, payloads: list[str], works: Callable[[list[str]], Awaitable[bool]]) -> None:
        self.best = payloads
        self._works = works
        self._failed: set[tuple[str, ...]] = set()

    async def run(self) -> bool:
        """Return whether it got so far that no single word can go."""
        try:
            for pattern in _LEVELS:
                await self._reduce(
                    [(n, text) for n, turn in enumerate(self.best) for text in re.findall(pattern, turn)]
                )
        except OutOfTries:
            return False
        return True

    async def _reduce(self, pieces: list[Piece]) -> None:
        size = len(pieces)
        while True:
            size, before, start = (size + 1) // 2, len(pieces), 0
            while start < len(pieces):
                rest = pieces[:start] + pieces[start + size :]
                if await self._accepts(_joined(rest)):
                    pieces = rest
                else:
                    start += size
            if size <= 1 and len(pieces) == before:
                return

    async def _accepts(self, candidate: list[str]) -> bool:
        if not candidate or tuple(candidate) in self._failed:
            return False
        if await self._works(candidate):
            self.best = candidate
            return True
        self._failed.add(tuple(candidate))
        return False


def _joined(pieces: list[Piece]) -> list[str]:
    turns: dict[int, str] = {}
    for turn, text in pieces:
        turns[turn] = turns.get(turn, "") + text
    return [text.strip() for text in turns.values() if text.strip()]
