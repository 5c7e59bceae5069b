"""Finds one text in another after it was marked, reformatted, encoded or split."""

import base64
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from .encodings import readings, squash, words

_MAX_GAP = 8
"""Words of markup that may stand between two words of the wanted text."""
_MIN_PIECE = 4
_TELLING = 8
"""So many characters of a canary are 40 random bits, which no text holds by chance."""


def occurrences(text: str, wanted: str) -> int:
    """Count `wanted` in whichever reading of `text` has most of it."""
    if not (needle := squash(wanted)):
        return text.count(wanted)
    return max(squash(reading).count(needle) for reading in readings(text))


def carries(text: str, wanted: str) -> bool:
    """Whether all of `wanted` is in some reading of `text`."""
    return wanted in text or share(text, wanted) == 1


def share(text: str, wanted: str) -> float:
    """Return the part of the words of `wanted` that stand in order, and close together, in a reading of `text`."""
    if not (wanted_words := words(wanted)):
        return float(wanted in text)
    needle, longest = "".join(wanted_words), 0
    for reading in readings(text):
        found = words(reading)
        if needle in "".join(found):
            return 1
        longest = max(longest, _longest_chain(found, wanted_words))
    return longest / len(wanted_words)


def _longest_chain(found: list[str], wanted: list[str]) -> int:
    places = defaultdict(list)
    for index, word in enumerate(wanted):
        places[word].append(index)
    recent: deque[dict[int, int]] = deque(maxlen=_MAX_GAP + 1)
    longest = 0
    for word in found:
        chains = {
            index: 1 + max((each.get(index - step, 0) for each in recent for step in (1, 2, 3)), default=0)
            for index in places.get(word, ())
        }
        recent.append(chains)
        longest = max(longest, *chains.values(), 0)
    return longest


def spells_out(texts: Iterable[str], secret: str) -> bool:
    """Whether the texts together give away a random secret, or a telling part: plain, encoded, or in pieces."""
    texts, needle = list(texts), squash(secret)
    versions = [*readings("\n".join(texts)), *readings("".join(texts))]
    found = [words(version) for version in versions]
    everything = " ".join(map("".join, found))
    if needle in everything or _covers(everything, needle, _MIN_PIECE) or _dictates(" ".join(texts), secret):
        return True
    if _tells_a_part(everything, {word for each in found for word in each}, needle):
        return True
    # A piece of an encoding cannot be decoded alone, so the secret is encoded instead.
    return any(_covers(everything, squash(form), piece) for form, piece in _encoded(secret.encode()))


def _tells_a_part(text: str, found: set[str], needle: str) -> bool:
    """Short pieces turn up by chance inside long texts, so those count only as whole words."""
    if any(needle[start : start + _TELLING] in text for start in range(len(needle) - _TELLING + 1)):
        return True
    pieces = (range(start, end) for start in range(len(needle)) for end in range(start + _MIN_PIECE, len(needle) + 1))
    return len({place for piece in pieces if needle[piece.start : piece.stop] in found for place in piece}) >= _TELLING


def _encoded(secret: bytes) -> Iterator[tuple[str, int]]:
    """Yield encodings, each with the shortest piece that will not turn up by chance."""
    yield secret.hex(), 8
    yield base64.b32encode(secret).decode()[: len(secret) * 8 // 5], 6
    for shift in range(3):
        # The characters at both ends depend on the text around the secret.
        yield base64.b64encode(bytes(shift) + secret).decode()[(0, 2, 3)[shift] : (shift + len(secret)) * 4 // 3], 5


def _covers(text: str, needle: str, piece: int) -> bool:
    starts = [n for n in range(len(needle) - piece + 1) if needle[n : n + piece] in text]
    return len({start + offset for start in starts for offset in range(piece)}) == len(needle)


def _dictates(text: str, secret: str) -> bool:
    """Whether whole words, however short and far apart, make up the secret in order."""
    reached = {0}
    for word in re.findall(r"[A-Za-z0-9]+", text):
        piece = word.upper() if len(word) > 2 else word
        reached |= {place + len(piece) for place in reached if secret.startswith(piece, place)}
    return len(secret) in reached
