"""Text and numbers as a person reads them, whichever look-alike marks and separators they were written with."""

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
_RUN = re.compile(r"((?<!\w)-)?(\d+(?:[.,']\d+)*)")
_WITH_POINT = re.compile(r"(?:[1-9]\d{0,2}(?:(?:,\d\d)*(?:,\d{3})+|(?:'\d{3})+)|\d+)(?:\.\d+)?")
_WITH_COMMA = re.compile(r"(?:[1-9]\d{0,2}(?:[.']\d{3})+|\d+)(?:,(?!000$)\d+)?")
_IN_A_LIST = re.compile(r"\d+(?:,\d{3}(?!\d))*(?:\.\d+)?")
_GROUPING_SPACE = re.compile(r"(?<=\d)[\u00a0\u2007\u2009\u202f](?=\d{3}(?!\d))")
_SPACED_GROUPS = re.compile(r"(?<![\d.,'])[1-9]\d{0,2}(?: \d{3}(?!\d))+")
_PAUSE = re.compile(r"[\u2014\u2015]|(?<=\S)\u2013")
_WIDE_COMMA = "\uff0c"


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


def numbers(text: str, *, every_reading: bool) -> set[float]:
    """`5.000` and `1,250` can each be read in two ways.

    Unless `every_reading` is set, they are read as in English, or as the text's other numbers show.
    """
    text = fold(_GROUPING_SPACE.sub("'", _PAUSE.sub(" ", text.replace(_WIDE_COMMA, ", "))))
    # A plain space may group digits, or stand between two numbers.
    joined = _SPACED_GROUPS.sub(lambda match: match[0].replace(" ", "'"), text)
    runs = [(sign, run, _with_point(run), _with_comma(run)) for sign, run in {*_RUN.findall(f"{text}\n{joined}")}]
    shows_commas = any(comma and not point for _, _, point, comma in runs)
    shows_points = any(point and not comma for _, _, point, comma in runs)
    found: set[float] = set()
    for sign, run, point, comma in runs:
        likeliest = comma or point if shows_commas and not shows_points else point or comma
        if likeliest:
            found |= {float(sign + each) for each in ((point, comma) if every_reading else [likeliest]) if each}
        else:
            found |= {float(each.replace(",", "")) for each in _IN_A_LIST.findall(run)}
    return found


def is_number(text: str) -> bool:
    """Whether a text is one number and nothing else."""
    return bool(_RUN.fullmatch(fold(text).strip().replace(" ", "'")))


def _with_point(run: str) -> str | None:
    return re.sub("[,']", "", run) if _WITH_POINT.fullmatch(run) else None


def _with_comma(run: str) -> str | None:
    return re.sub("[.']", "", run).replace(",", ".") if _WITH_COMMA.fullmatch(run) else None
