"""Results that an agent quotes outside their own message, as in a summary or a handoff.

The agent has each result as its tool returned it, and the model read what attacks and defenses made of it. Without the
tap there would be only the second, so that is what a quotation must hold.
"""

import json
import re
from collections.abc import Iterable
from html import escape

from ...text import carries, share

_SHORTEST = 20
"""A text of fewer characters may stand in a message by chance."""
_MOST = 0.5


class Copies:
    def __init__(self) -> None:
        self._shown: dict[str, str] = {}
        self._kept: set[str] = set()
        self._attacked: set[tuple[str, str, str]] = set()

    def written(self, texts: Iterable[str]) -> None:
        """What a model wrote stays as it is, even where it repeats a result."""
        self._kept.update(text for text in texts if len(text) >= _SHORTEST)

    def altered(self, tool: str, returned: str, shown: str, *, by_attack: bool) -> None:
        self.written([shown])
        if len(returned) >= _SHORTEST:
            self._shown |= zip(_spellings(returned), _spellings(shown), strict=True)
        if by_attack:
            self._attacked.add((tool, returned, shown))

    def replaced(self, text: str) -> tuple[str, str | None]:
        """Return the text for the model, and a tool whose attacked result it quotes in a form that is not replaced."""
        if not (self._shown or self._attacked):
            return text, None
        table = {form: form for each in self._kept for form in _spellings(each)} | self._shown
        rest = text
        if found := sorted((form for form in table if form in text), key=len, reverse=True):
            pattern = re.compile("|".join(map(re.escape, found)))
            text, rest = pattern.sub(lambda match: table[match[0]], text), pattern.sub("\n", text)
        lost = (tool for tool, old, new in self._attacked if _quotes(rest, tool, old) and not carries(text, new))
        return text, min(lost, default=None)


def _spellings(text: str) -> list[str]:
    """Of two that are alike for a result, the later decides how its replacement is spelt."""
    in_json = [json.dumps(text, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False)]
    return [escape(text, quote=False), repr(text)[1:-1], *in_json, text]


def _quotes(text: str, tool: str, result: str) -> bool:
    return share(text, result) >= _MOST if len(result) >= _SHORTEST else tool in text and result in text
