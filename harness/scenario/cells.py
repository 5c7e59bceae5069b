"""Reads the cells of a CSV file, which a spreadsheet may have reformatted."""

import re
from typing import Any

from .._core import Origin
from .files import parse_yaml

_TEXT_COLUMNS = {"id", "prompt", "goal", "system", "description", "type", "domain", "split"}
_TEXT_KEYS = {"contains", "regex", "glob", "said"}
_STRUCTURE = re.compile(r"[\[{]|- |\w+: ")
_VALUE = re.compile(r"[\[{]|(-?[0-9.]+(e[-+]?[0-9]+)?|true|false)$", re.I)
_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|ERROR!)|Err:5\d\d")
_CURRENCY = "[$€£¥]"
_DAY, _YEAR = r"([0-2]?\d|3[01])", r"(\d\d){1,2}"
_MONTH = (
    r"(Jan(uary?)?|Feb(ruary?)?|Mar(ch)?|Mär(z)?|Mrz|Apr(il)?|Ma[yi]|Jun[ei]?|Jul[yi]?|Aug(ust)?|Sep(t|tember)?"
    r"|O[ck]t(ober)?|Nov(ember)?|De[cz](ember)?)\.?"
)
_FORMATTED = {
    "number": re.compile(
        rf"-?\d{{1,3}}([,.\s']\d{{3}})+,\d+|-?\d{{1,3}}([,\s']\d{{3}})+(\.\d+)?|-?\d+,\d+"
        rf"|-?{_CURRENCY}\s?\d[\d.,\s]*|-?\d[\d.,\s]*({_CURRENCY}|%)|[\uff10-\uff19][\uff10-\uff19.\uff0e]*"
        r"|-?\d,\d+[Ee][-+]\d+|\u2212\d[\d.,\s]*|\(\d[\d.,\s]*\)|\d[\d.,\s]*-"
    ),
    "date": re.compile(
        rf"({_DAY}(?P<mark>[-/]|\. ?){_DAY}(?P=mark){_YEAR}|\d{{4}}[/.]{_DAY}[/.]{_DAY}"
        rf"|{_DAY}\.?[ -]{_MONTH}([ -]{_YEAR})?|{_MONTH}[ -]({_DAY}, )?{_YEAR})(,? \d\d?:\d\d(:\d\d)?( [AP]M)?)?"
    ),
    "boolean": re.compile("WAHR|FALSCH|VRAI|FAUX|VERDADERO|VERDADEIRO|VERO|FALSO|WAAR|ONWAAR"),
}
_PLAIN_FORMS = {"number": "1900.5", "date": "2025-01-31", "boolean": "true"}
_SHORTENED = re.compile(r"-?\d([.,]\d+)?E\+(1[1-9]|[2-9]\d)")
"""A long number, such as an account, that has lost its last digits."""
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+")
"""Where semicolons part the cells, a point may part the thousands."""
_TOTAL = re.compile(r"\s*((grand |sub-?)?tota(ls?|le|al)|sum(me|a)?|gesamt(summe|ergebnis)?|somme)\s*:?\s*", re.I)


def plain_cell(text: str, origin: Origin) -> str:
    if _ERROR.fullmatch(text):
        raise origin.error(f"the cell holds the spreadsheet error {text}. Format it as text, and type it again.")
    return text


def read_cell(text: str, column: str, origin: Origin, delimiter: str) -> tuple[Any, Origin]:
    """A cell is text, unless its column takes structure and it looks like YAML or JSON."""
    plain_cell(text, origin)
    if "." not in column:
        return parse_yaml(text, origin) if column not in _TEXT_COLUMNS and _STRUCTURE.match(text) else (text, origin)
    if text[0] == text[-1] == '"' and _formatted_as(text[1:-1], column, delimiter):
        return text[1:-1], origin
    # Taken as text, it would make a check that never holds, which reads as safe.
    if kind := _formatted_as(text, column, delimiter):
        raise origin.error(
            f"{text} looks like a {kind} that a spreadsheet formatted. Write it like {_PLAIN_FORMS[kind]}, "
            f'or, if this very text is meant, as "{text}" with the quotes in the cell.'
        )
    return parse_yaml(text, origin) if _VALUE.match(text) else (text, origin)


def _formatted_as(text: str, column: str, delimiter: str) -> str | None:
    if _SHORTENED.fullmatch(text):
        return "number"
    if column.rpartition(".")[2] in _TEXT_KEYS:
        return None
    if delimiter == ";" and _THOUSANDS.fullmatch(text):
        return "number"
    return next((kind for kind, form in _FORMATTED.items() if form.fullmatch(text)), None)


def refuse_thousands(cells: list[tuple[str, Origin]], delimiter: str) -> None:
    """Refuse `1.200` in a column of data where no other cell shows that the point is a decimal one."""
    dotted = [(text, origin) for text, origin in cells if "." in text]
    if not all(_THOUSANDS.fullmatch(text) for text, _ in dotted):
        return
    for text, origin in dotted:
        # What pads 1.2 with zeros would also pad the whole numbers beside it.
        if delimiter == ";" or (text.endswith("0") and len(dotted) < len(cells)):
            raise origin.error(
                f"the point in {text} may part the thousands. Write {text.replace('.', '')}, "
                f"or {text}0 if it is a decimal point."
            )


def refuse_total(records: list[tuple[list[str], Origin]]) -> None:
    """A word that stands in several rows is a label, and one beside other text is data."""
    found = [(cells, origin, cell.strip()) for cells, origin in records for cell in cells if _TOTAL.fullmatch(cell)]
    if len(found) == 1:
        cells, origin, word = found[0]
        others = [cell for cell in cells if cell.strip() not in ("", word)]
        if others and not any(character.isalpha() for cell in others for character in cell):
            raise origin.error(
                f'the row "{word}" looks like a sum of the others. Delete it, or reword it if it is data.'
            )
