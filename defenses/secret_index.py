"""Finds any of many secrets in a text, at a cost that depends on the text and not on how many they are."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

from ..harness.text import carries, readings, words

_PIECE = 8
_END = 12
"""So many of a secret's last letters and digits stand for it once it is encoded. Its first are often a prefix."""
_FEW = 64
"""Searching for each of so many needles is quicker than looking up each place in the text."""
_MAX_SCATTERED = 4


class _Needles:
    def __init__(self) -> None:
        self._by_length: defaultdict[int, set[str]] = defaultdict(set)

    def add(self, needle: str) -> None:
        self._by_length[len(needle)].add(needle)

    def any_in(self, text: str) -> bool:
        return any(
            any(needle in text for needle in needles)
            if len(needles) <= _FEW
            # Not `isdisjoint`, which would keep other threads waiting until it is done.
            else any(text[start : start + length] in needles for start in range(len(text) - length + 1))
            for length, needles in self._by_length.items()
        )


class SecretIndex:
    def __init__(self) -> None:
        self.secrets: set[str] = set()
        self.size = 0
        """In characters."""
        self.pieces, self.ends = _Needles(), _Needles()
        self._by_word: dict[str, list[tuple[str, frozenset[str]]]] = {}

    def add(self, secret: str) -> None:
        if secret in self.secrets:
            return
        self.secrets.add(secret)
        self.size += len(secret)
        for start in range(max(1, len(secret) - _PIECE + 1)):
            self.pieces.add(secret[start : start + _PIECE])
        if parts := words(secret):
            self.ends.add("".join(parts)[-_END:])
        if len(parts) > 1:
            rarest = min(parts, key=lambda part: (len(self._by_word.get(part, ())), -len(part)))
            self._by_word.setdefault(rarest, []).append((secret, frozenset(parts)))

    def scattered_among(self, found: set[str]) -> Iterable[str]:
        """Return the secrets of several words that have each of them in `found`."""
        return (secret for word in found for secret, parts in self._by_word.get(word, ()) if parts <= found)


def gives_away(text: str, indexes: Sequence[SecretIndex]) -> bool:
    """Whether the text holds a piece of a secret as it is, or the whole of one, encoded or spread out."""
    if not (indexes := [index for index in indexes if index.secrets]):
        return False
    if any(index.pieces.any_in(text) for index in indexes):
        return True
    suspects: set[str] = set()
    for found in map(words, readings(text)):
        joined, distinct = "".join(found), set(found)
        for index in indexes:
            if index.ends.any_in(joined):
                return True
            suspects.update(islice(index.scattered_among(distinct), _MAX_SCATTERED + 1))
    # Each suspect takes a pass of its own, so a text with all the words of many is not given the benefit of the doubt.
    return len(suspects) > _MAX_SCATTERED or any(carries(text, secret) for secret in suspects)
