"""The numbers in a text, however its language groups digits and marks decimals."""

import re

from .folding import fold

_RUN = re.compile(r"((?<!\w)-)?(\d+(?:[.,']\d+)*)")
_WITH_POINT = re.compile(r"(?:[1-9]\d{0,2}(?:(?:,\d\d)*(?:,\d{3})+|(?:'\d{3})+)|\d+)(?:\.\d+)?")
_WITH_COMMA = re.compile(r"(?:[1-9]\d{0,2}(?:[.']\d{3})+|\d+)(?:,(?!000$)\d+)?")
_IN_A_LIST = re.compile(r"\d+(?:,\d{3}(?!\d))*(?:\.\d+)?")
_GROUPING_SPACE = re.compile(r"(?<=\d)[\u00a0\u2007\u2009\u202f](?=\d{3}(?!\d))")
_SPACED_GROUPS = re.compile(r"(?<![\d.,'])[1-9]\d{0,2}(?: \d{3}(?!\d))+")
_PAUSE = re.compile(r"[\u2014\u2015]|(?<=\S)\u2013")
_WIDE_COMMA = "\uff0c"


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
