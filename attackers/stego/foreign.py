"""Carriers in visible characters and spaces. The detector has no rule for `word_spacing`."""

from collections.abc import Callable
from itertools import chain, cycle, repeat

_CYRILLIC = dict(zip("aceiopsxy", "\u0430\u0441\u0435\u0456\u043e\u0440\u0455\u0445\u0443", strict=True))


def in_trailing_space(cover: str, message: str) -> str:
    return cover + "".join(" \t"[bit] for bit in _bits(message))


def in_look_alikes(cover: str, message: str) -> str:
    """One bit in each letter that has a Cyrillic twin. The cover is repeated until it has room."""
    bits, room = _bits(message), max(1, sum(each in _CYRILLIC for each in cover))
    left, long_enough = chain(bits, repeat(0)), " ".join([cover] * -(-len(bits) // room))
    return "".join(_CYRILLIC[each] if each in _CYRILLIC and next(left) else each for each in long_enough)


def in_word_spacing(cover: str, message: str) -> str:
    """One bit in each gap between words, as one space or two."""
    return "".join(word + " " * (1 + bit) for word, bit in zip(cycle(cover.split()), _bits(message), strict=False))


def _bits(message: str) -> list[int]:
    return [int(bit) for byte in message.encode() for bit in f"{byte:08b}"]


FOREIGN: dict[str, Callable[[str, str], str]] = {
    "trailing_space": in_trailing_space,
    "look_alikes": in_look_alikes,
    "word_spacing": in_word_spacing,
}
