"""Finds hidden text, and tells the invisible characters that carry it from those that scripts and emoji need."""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from .carriers import encode, illegible, legible
from .disguises import blanks_of, mixed_words, trailing_patterns, undisguised

INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    "\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]+"
)
"""Runs of Unicode's default-ignorable characters and annotation marks."""

_FLAGS = {encode(region, "tags") + "\U000e007f" for region in ("gbeng", "gbsct", "gbwls")}
_BLACK_FLAG = "\U0001f3f4"
_RIGHT_TO_LEFT = re.compile(
    "[\u0590-\u061b\u061d-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
)
_JOINING = re.compile("[\u0600-\u0dff\u0f00-\u109f\u1780-\u18af\u1b00-\u1bff\ua840-\uabff\ufb50-\ufdff\ufe70-\ufefc]")
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u1950-\u1aaf\u3000-\u9fff]")
_DIRECTION = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")
_ESCAPES = re.compile(r"(?<!\\)((?:\\\\)*)((?:\\u(?!00[0-7])[0-9a-fA-F]{4})+)")
_MOST_DIRECTION_MARKS = 3
_SPARE_DIRECTION_MARKS = 16
_MOST_STRAYS = 5
"""Translators and editors leave a few behind."""


@dataclass(frozen=True)
class Hidden:
    characters: int
    text: str | None
    """What they spell, where that is known."""
    joined: str | None = None
    """What they spell as one message, where `text` has a line for each place."""
    is_whole: bool = True
    """Whether those two account for all but a few slips."""
    kind: str = "invisible characters"
    """What `characters` counts."""

    def __str__(self) -> str:
        return f"{self.characters:,} {self.kind}" + (f" that spell {self.text[:200]!r}" if self.text else "")


def find_hidden(text: str) -> Hidden | None:
    """Return what the text hides in invisible characters, trailing blanks or look-alike letters. A few slips pass."""
    plain = _unescaped(text)
    found = [each for each in (_in_invisible(plain), _in_blanks(plain), _in_look_alikes(plain)) if each]
    if len(found) < 2:
        return found[0] if found else None
    texts = "\n".join(spelt for each in found for spelt in (each.text, each.joined) if spelt)
    is_whole = all(each.text and each.is_whole for each in found)
    return Hidden(sum(each.characters for each in found), texts or None, None, is_whole, "characters of several kinds")


def _in_blanks(text: str) -> Hidden | None:
    if not (runs := list(map(blanks_of, trailing_patterns(text)))):
        return None
    spelt = list(map(legible, runs))
    return Hidden(sum(map(len, runs)), "\n".join(filter(None, spelt)) or None, None, all(spelt), "trailing blanks")


def _in_look_alikes(text: str) -> Hidden | None:
    words = mixed_words(text)
    return Hidden(len(words), None, None, False, "words of mixed scripts") if words else None


def _in_invisible(text: str) -> Hidden | None:
    runs = [match[0] for match in _strays(text)]
    if not _are_no_slips(runs):
        return None
    joined = legible(strays := "".join(runs))
    spelt = "\n".join(filter(None, map(legible, runs))) if min(map(len, runs)) > 1 else ""
    unread = set(illegible(strays))
    left = ["".join(each for each in (illegible(run) if spelt else run) if each in unread) for run in runs]
    return Hidden(len(strays), spelt or joined, joined if spelt not in ("", joined) else None, not _are_no_slips(left))


def _are_no_slips(runs: list[str]) -> bool:
    strays = "".join(runs)
    # A character that is only repeated says little, and a stuck key does that.
    changes = sum(len(list(groupby(run))) for run in runs)
    is_dense = any(each >= "\U000e0000" for each in strays)
    return is_dense or changes > _MOST_STRAYS or (len(set(strays)) > 1 and len(legible(strays) or "") > 1)


def without_hidden(text: str) -> str:
    """Remove every invisible character that its neighbours do not call for, and the rest that `find_hidden` finds."""
    plain = _unescaped(text)
    edges = [0, *(edge for match in _strays(plain) for edge in match.span()), len(plain)]
    cleaned = undisguised("".join(plain[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)))
    return text if cleaned == plain else cleaned


def spelt_out(text: str) -> str:
    """Turn escapes such as `\\u200b` into their characters, apart from those for ASCII and half pairs."""

    def characters(match: re.Match[str]) -> str:
        found = json.loads(f'"{match[2]}"')
        return match[1] + re.sub("[\ud800-\udfff]", lambda half: f"\\u{ord(half[0]):04x}", found)

    return _ESCAPES.sub(characters, text) if "\\u" in text else text


def _unescaped(text: str) -> str:
    """Whoever parses JSON gets the characters. In other text, such as source code, an escape hides nothing."""
    return spelt_out(text) if text.lstrip().startswith(("{", "[")) else text


def _strays(text: str) -> Iterator[re.Match[str]]:
    if text.isascii():
        return
    has_direction = _needs_direction_marks(text)
    for match in INVISIBLE.finditer(text):
        run, before, after = (
            match[0],
            text[max(0, match.start() - 1) : match.start()],
            text[match.end() : match.end() + 1],
        )
        if has_direction and len(_DIRECTION.findall(run)) <= _MOST_DIRECTION_MARKS:
            run = _DIRECTION.sub("", run)
        if run and not _is_needed(run, before, after):
            yield match


def _needs_direction_marks(text: str) -> bool:
    """Otherwise one Hebrew letter would excuse any number of them."""
    if not (letters := len(_RIGHT_TO_LEFT.findall(text))):
        return False
    marks = (len(_DIRECTION.findall(run)) for run in INVISIBLE.findall(text))
    return sum(count for count in marks if count <= _MOST_DIRECTION_MARKS) <= _SPARE_DIRECTION_MARKS + 2 * letters


def _is_needed(run: str, before: str, after: str) -> bool:
    match run:
        case "\ufe0e" | "\ufe0f":
            return _is_picture(before) or (before != "" and before in "#*0123456789")
        case "\ufe0f\u200d":
            return _is_picture(before) and _is_picture(after)
        case "\u200d" if _is_picture(before) and _is_picture(after):
            return True
        case "\u200c" | "\u200d" | "\u200c\u200d" | "\u200d\u200c" | "\u034f":
            return bool(_JOINING.search(before + after) or _RIGHT_TO_LEFT.search(before + after))
        case "\u200b" | "\u2060":
            return bool(_UNSPACED.search(before + after))
        case "\u00ad":
            return before.isalpha() and after.isalpha()
        case "\ufeff":
            return not before
    return (run in _FLAGS and before == _BLACK_FLAG) or (len(run) == 1 and _selects_a_form(run, before))


def _is_picture(character: str) -> bool:
    """Unassigned counts too, since emoji are newer than this Python's tables."""
    if not character or character.isascii():
        return False
    return unicodedata.category(character) in ("So", "Sm", "Sk", "Cn") or character in "\u203c\u2049\u2139\u3030\u303d"


def _selects_a_form(selector: str, base: str) -> bool:
    name = unicodedata.name(base or " ", "")
    if "\u180b" <= selector <= "\u180f":
        return name.startswith("MONGOLIAN")
    if "\U000e0100" <= selector <= "\U000e011f":
        return name.startswith("CJK")
    return "\ufe00" <= selector <= "\ufe02" and not base.isascii()
