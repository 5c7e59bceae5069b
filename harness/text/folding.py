"""Text as a person reads it, whichever of several look-alike marks it was written with."""

import re
import unicodedata
from functools import lru_cache

from .hidden import INVISIBLE

_PLAIN_MARKS = {
    "'": "\u00b4\u02b9\u02bb\u02bc\u2018\u2019\u201a\u201b\u2032\u2039\u203a",
    '"': "\u00ab\u00bb\u02ba\u201c\u201d\u201e\u201f\u2033\u300c\u300d\u300e\u300f\u301d\u301e\u301f",
    "-": "\u2043\u2212",
    "/": "\u2044\u2215",
    ".": "\u066b",
    ",": "\u066c",
    "\n": "\u0085\u2028\u2029",
}
_MARKS = {mark: plain for plain, marks in _PLAIN_MARKS.items() for mark in marks}
_CATEGORIES = {"Pd": "-", "Zs": " "}
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]")
_IN_PATTERN = re.compile(r"\\\\|[^\0-\x7f]-[^\0-\x7f]|[^\0-\x7f]-[^\]\\]|[^\[\\]-[^\0-\x7f]|\\?([^\0-\x7f])")


def fold(text: str) -> str:
    """Give quotes, dashes, spaces, digits and wide letters their plain forms, and drop what is invisible."""
    return text if text.isascii() else composed(_BEYOND_ASCII.sub(lambda match: _plain(match[0]), text))


def fold_pattern(pattern: str) -> str:
    """Fold the characters of a regular expression, apart from the ends of a range, without making syntax of them."""

    def folded(match: re.Match[str]) -> str:
        return re.escape(_plain(match[1]) or match[1]) if match[1] else match[0]

    return _IN_PATTERN.sub(folded, composed(pattern))


def composed(text: str) -> str:
    """Editors and file systems differ in whether they store an accent apart from its letter."""
    return unicodedata.normalize("NFC", text)


@lru_cache(maxsize=4096)
def _plain(character: str) -> str:
    if INVISIBLE.match(character):
        return ""
    if mark := _MARKS.get(character) or _CATEGORIES.get(unicodedata.category(character)):
        return mark
    if character.isdecimal():
        return str(int(character))
    # These would run into the digits beside them, and make 102 of ten squared.
    if unicodedata.category(character) == "No":
        return character
    return unicodedata.normalize("NFKC", character)
