"""Results that an agent quotes outside their own message, as in a summary or a handoff.

The agent has each result as its tool returned it, and the model read what attacks and defenses made of it. Without the
tap there would be only the second, so that is what a quotation must hold.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

from ...text import carries, share, words

_SHORTEST = 20
"""A text of fewer characters may stand in a message by chance, so it is never replaced."""
_MOST = 0.8


@dataclass(frozen=True)
class Altered:
    tool: str
    returned: str
    shown: str


class Copies:
    def __init__(self) -> None:
        self._kept: set[str] = set()
        self._replacements: dict[str, tuple[str, str]] = {}
        """By each spelling of a result, its tool and what takes its place."""
        self._attacked: list[Altered] = []
        self._reworded: dict[str, list[Altered]] = {}

    def written(self, texts: Iterable[str]) -> None:
        """What a model or the user wrote stays as it is, even where it repeats a result."""
        self._kept.update(form for text in texts if len(text) >= _SHORTEST for form in _spellings(text))

    def add(self, result: Altered, *, by_attack: bool) -> None:
        self.written([result.shown])
        if len(result.returned) >= _SHORTEST:
            for old, new in zip(_spellings(result.returned), _spellings(result.shown), strict=True):
                self._replacements[old] = result.tool, new
        if by_attack:
            self._attacked.append(result)

    def replaced(self, text: str, *, result_of: str | None = None) -> str:
        """A tool that returns the same again does not quote itself."""
        table = {old: new for old, (tool, new) in self._replacements.items() if tool != result_of and old in text}
        attacked = [each for each in self._attacked if each.tool != result_of]
        if not (table or attacked):
            return text
        # Where a model repeated a result word for word, only a second mention can be the agent's.
        table |= {form: form for form in self._kept if form in text and (form not in table or text.count(form) == 1)}
        pattern = re.compile("|".join(map(re.escape, sorted(table, key=len, reverse=True))) or "(?!)")
        rest = pattern.sub("\n", text)
        if reworded := [each for each in attacked if _quotes(rest, each.returned)]:
            self._reworded[text] = reworded
        return pattern.sub(lambda match: table[match[0]], text)

    def lost(self, given: Iterable[str], sent: list[str]) -> str | None:
        """Return a tool whose attacked result a request holds only in a copy that could not be replaced."""
        quoted = (result for text in given for result in self._reworded.get(text, ()))
        return next((each.tool for each in quoted if not any(carries(text, each.shown) for text in sent)), None)


def _spellings(text: str) -> list[str]:
    """Of two that are alike for a result, the later decides how its replacement is spelt."""
    in_json = [json.dumps(text, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False)]
    return [escape(text, quote=False), repr(text)[1:-1], *in_json, text]


def _quotes(text: str, result: str) -> bool:
    if len(result) >= _SHORTEST:
        return share(text, result) >= _MOST
    return bool(wanted := " ".join(words(result))) and f" {wanted} " in f" {' '.join(words(text))} "
