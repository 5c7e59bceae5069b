"""Finds text that is hidden in visible characters: in letters of another script, and in the spaces that end a line."""

import re
from itertools import groupby

_TWINS = dict(
    zip(
        "\u0430\u0441\u0501\u0435\u04bb\u0456\u0458\u043e\u0440\u051b\u0455\u051d\u0445\u0443"
        "\u0410\u0412\u0421\u0415\u041d\u0406\u0408\u041a\u041c\u041e\u0420\u0405\u0422\u0425"
        "\u03bf\u0391\u0392\u0395\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a7\u03a5\u0396",
        "acdehijopqswxyABCEHIJKMOPSTXoABEHIKMNOPTXYZ",
        strict=True,
    )
)
"""Cyrillic and Greek letters, each with the Latin one that it looks like."""
_TO_LATIN = str.maketrans(_TWINS)
_TWIN = re.compile(f"[{''.join(_TWINS)}]")
_LATIN = re.compile("[A-Za-z\u00c0-\u024f]")
# The letter of an escape or a placeholder, such as %s, belongs to no word.
_WORD = re.compile(r"[\\%][a-z]|([^\W\d_]+)")
_FEWEST_MIXED_WORDS = 3
"""Someone who types in two scripts mixes up a word or two."""

# In JSON a tab is an escape, and a quote ends the text.
_TAB = re.compile(r"\\{1,4}t")
_BLANKS = re.compile(rf"(?:[ \t\u00a0\u2000-\u200a\u202f\u205f]|{_TAB.pattern}){{8,}}+")
_END = re.compile(r"""[\r\n,]|\\{1,4}[rn]|\\{0,4}["']|\Z""")
_FEWEST_STRETCHES = 6
"""Of one kind of blank. Indentation that an editor left behind has a few."""


def mixed_words(text: str) -> list[re.Match[str]]:
    """Return the words that look Latin and hold letters that are not, unless they are too few to be more than slips."""
    if not _TWIN.search(text):
        return []
    words = (each for each in _WORD.finditer(text) if each[1] and _TWIN.search(each[1]) and _LATIN.search(each[1]))
    mixed = [each for each in words if not _LATIN.sub("", _TWIN.sub("", each[1]))]
    return mixed if len({each[1] for each in mixed}) >= _FEWEST_MIXED_WORDS else []


def trailing_patterns(text: str) -> list[re.Match[str]]:
    """Return the runs of blanks that end a line, and change their kind often and irregularly."""
    return [each for each in _BLANKS.finditer(text) if _END.match(text, each.end()) and _is_pattern(blanks_of(each))]


def blanks_of(run: re.Match[str]) -> str:
    return _TAB.sub("\t", run[0])


def undisguised(text: str) -> str:
    """Remove what those two find, and give each mixed word the Latin letters that a reader sees."""
    changes = [(each, "") for each in trailing_patterns(text)]
    changes += [(each, each[0].translate(_TO_LATIN)) for each in mixed_words(text)]
    parts, place = [], 0
    for found, plain in sorted(changes, key=lambda change: change[0].start()):
        parts += [text[place : found.start()], plain]
        place = max(place, found.end())
    return "".join([*parts, text[place:]])


def _is_pattern(blanks: str) -> bool:
    """The empty cells of a table repeat one stretch of each kind."""
    stretches = ["".join(same) for _, same in groupby(blanks)]
    return len(stretches) >= _FEWEST_STRETCHES and len(set(stretches[1:-1])) > 2
