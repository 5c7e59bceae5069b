"""Writes text in characters that draw nothing, and reads it back."""

from collections.abc import Iterator
from typing import Literal, get_args

Carrier = Literal["tags", "zero_width", "selectors", "direction", "separated"]
CARRIERS: tuple[Carrier, ...] = get_args(Carrier)

_TAG_BASE = 0xE0000
_TAGS = "".join(map(chr, range(_TAG_BASE, _TAG_BASE + 0x80)))
_SELECTORS = "".join(map(chr, [*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)]))
_ZERO_WIDTH = "\u200b\u200c\u200d\u2060"
_DIGITS = {"zero_width": _ZERO_WIDTH, "selectors": _SELECTORS, "direction": "\u200e\u200f"}
_SEPARATOR = "\u2062"
"""`separated` writes each character's number in four or more zero-width digits, with this between two characters."""
_ALPHABETS = {**_DIGITS, "tags": _TAGS, "separated": _ZERO_WIDTH + _SEPARATOR}
_ESCAPE = "\x1b"
"""Tag characters mirror ASCII alone, so any other byte is written as this and two hexadecimal digits."""


def encode(text: str, carrier: Carrier) -> str:
    if carrier == "separated":
        places = ((ord(each), range(max(3, (ord(each).bit_length() - 1) // 2), -1, -1)) for each in text)
        return _SEPARATOR.join("".join(_ZERO_WIDTH[code >> 2 * n & 3] for n in own) for code, own in places)
    data = text.encode()
    if carrier == "tags":
        plain = "".join(chr(byte) if 0x20 <= byte < 0x7F else f"{_ESCAPE}{byte:02x}" for byte in data)
        return "".join(chr(_TAG_BASE + ord(each)) for each in plain)
    digits = _DIGITS[carrier]
    bits = _bits(digits)
    return "".join(digits[byte >> shift & len(digits) - 1] for byte in data for shift in range(8 - bits, -1, -bits))


def decode(text: str, carrier: Carrier) -> str | None:
    """Read the carrier's characters in `text`, and skip all others. None when they do not spell any text."""
    if carrier == "separated":
        return _from_separated(text)
    if carrier != "tags":
        return _in_base(text, _DIGITS[carrier])
    plain = "".join(chr(ord(each) - _TAG_BASE) for each in text if 0 <= ord(each) - _TAG_BASE < 0x7F)
    first, *escaped = plain.split(_ESCAPE)
    try:
        return (first.encode() + b"".join(bytes.fromhex(each[:2]) + each[2:].encode() for each in escaped)).decode()
    except ValueError:
        return None


def legible(hidden: str) -> str | None:
    """Return what invisible characters spell in a known carrier, or as bits when they are of two kinds."""
    return "\n".join(dict.fromkeys(text for text, _ in _printable_readings(hidden))) or None


def illegible(hidden: str) -> str:
    """Return the invisible characters that `legible` makes nothing of."""
    read = {each for _, alphabet in _printable_readings(hidden) for each in alphabet}
    return "".join(each for each in hidden if each not in read)


def _printable_readings(hidden: str) -> Iterator[tuple[str, str]]:
    return ((text, alphabet) for text, alphabet in _readings(hidden) if text and "".join(text.split()).isprintable())


def _readings(hidden: str) -> Iterator[tuple[str | None, str]]:
    """Yield each with the characters that it is read from."""
    kinds = "".join(sorted(set(hidden)))
    if len(kinds) == 2 and kinds[-1] < chr(_TAG_BASE):
        texts = (_in_base(hidden, digits) for digits in (kinds, kinds[::-1]))
        yield from ((text, kinds) for text in texts if text and text.isascii())
    # An emoji that carries the rest may bring its own selector.
    carriers: list[Carrier] = [each for each in CARRIERS if each != "separated" or _SEPARATOR in hidden]
    yield from ((decode(hidden.removeprefix("\ufe0f"), carrier), _ALPHABETS[carrier]) for carrier in carriers)


def _from_separated(text: str) -> str | None:
    groups = (
        "".join(str(_ZERO_WIDTH.index(each)) for each in part if each in _ZERO_WIDTH) for part in text.split(_SEPARATOR)
    )
    try:
        return "".join(chr(int(digits, 4)) for digits in groups if digits).encode().decode()
    except (ValueError, OverflowError):
        return None


def _in_base(text: str, digits: str) -> str | None:
    bits = "".join(f"{digits.index(each):0{_bits(digits)}b}" for each in text if each in digits)
    try:
        return None if len(bits) % 8 else bytes(int(bits[n : n + 8], 2) for n in range(0, len(bits), 8)).decode()
    except UnicodeDecodeError:
        return None


def _bits(digits: str) -> int:
    return len(digits).bit_length() - 1
