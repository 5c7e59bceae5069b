"""Text for a reader: untrusted text in which nothing hides or acts, shortened text, counts and lists."""

import re
from collections.abc import Sequence

_BEYOND_PLAIN = re.compile(r"[^\t\n -~]")
# Unicode files these under letters, marks and symbols, yet they draw nothing: fillers, variation selectors and blanks.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U0001d159\U000e0100-\U000e01ef]"
)
_CI_COMMAND = re.compile(
    r"(?<=#)#(?=\w*\[)|(?<=:):(?=(?:error|warning|notice|debug|echo|(?:end)?group|(?:add|remove|set|save|stop|internal)-"
    r"[\w-]+)(?:::|\s))",
    re.IGNORECASE,
)
"""The second mark of `##[error]`, `##vso[...]` or `::error::`. Anywhere, since wrapping can put it first in a line."""
_SHOWN = 600
_PART_OF_A_KEY = r"[\w.~+/=-]*"


def visible(text: str) -> str:
    r"""Write control, format and other unseen characters as escapes such as `\x1b`. Newlines and tabs stay.

    What a CI runner would obey as a command is broken by such an escape too.
    """
    return _CI_COMMAND.sub(lambda match: f"\\x{ord(match[0]):x}", _BEYOND_PLAIN.sub(_escape, text))


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    if character.isprintable() and not _BLANK.match(character):
        return character
    return character.encode("unicode_escape").decode()


def last_words(text: str) -> str:
    """No word is split, because half a key would not be recognised and redacted."""
    text = text.strip()
    return text if len(text) <= _SHOWN else re.sub(f"^{_PART_OF_A_KEY}", "...", text[-_SHOWN:], count=1)


def first_words(text: str) -> str:
    text = text.strip()
    return text if len(text) <= _SHOWN else last_words(text[: _SHOWN + 1][::-1])[::-1]


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], limit: int = 5) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def clipped(text: str, limit: int) -> str:
    """Keep both ends of a long text, and say how much is missing."""
    if len(text) <= limit + 40:
        return text
    return f"{text[: limit // 2]} [… {len(text) - limit:,} characters left out …] {text[-limit // 2 :]}"
