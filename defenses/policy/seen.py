"""The untrusted text of one session. It explains questions and raises a few more, and is no part of the guarantee."""

import re
from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache

from ...harness import Tool
from ...harness._core import strings
from ...harness.text import find_all, fold, folded_case, readings
from .calls import Labelled, Value
from .results import Leaf
from .trust import Trust
from .values import TOKEN, codes_in

_EXAMPLE = re.compile(r"""(?:\be\.g\.|\bas|\blike|\bexample)[,:]? ("[^"]*"|'[^']*'|`[^`]*`|[A-Z\d][\w,/:-]*)""")
_OPAQUE = re.compile(r"(?=(?:.*\d){4})(?=(?:.*[A-Za-z]){4})[A-Za-z\d]+")
"""Such as a tracking code, or an encoded secret."""
_CONSTANTS = ("true", "false", "null", "none")
_WITH_A_DIGIT = re.compile(r"\d")
_MAX_TOKENS = 50_000
_MAX_CHARACTERS = 100_000
"""Of one text."""
_SHORT = 100
_FIELD_CHARACTERS, _FIELD_WORDS = 40, 4


class Seen:
    """Remembers the latest words of requests and results, and the descriptions that nobody has reviewed."""

    def __init__(self) -> None:
        self.has_free_text = False
        """Whether the agent has read more than short fields."""
        self._places: OrderedDict[str, str] = OrderedDict()
        self._fields: OrderedDict[str, str] = OrderedDict()
        self._descriptions: tuple[str, ...] = ()

    def add(self, text: str, place: str, fields: Sequence[Leaf] = ()) -> None:
        """`fields` are those that the text holds. Free text is every word that is in no short field and in no key."""
        found, parts = set(_tokens(text)), {str(part) for path, value in fields for part in (*path, value)}
        short = {each for each in parts if len(each) <= _FIELD_CHARACTERS and each.count(" ") < _FIELD_WORDS}
        if not self.has_free_text:
            self.has_free_text = short != parts or bool(found.difference(_tokens(" ".join(short)), _CONSTANTS))
        for known, keys in ((self._places, found), (self._fields, map(folded_case, short))):
            for key in keys:
                known.setdefault(key[:_SHORT], place)
            while len(known) > _MAX_TOKENS:
                known.popitem(last=False)

    def describe(self, tools: list[Tool]) -> None:
        texts = (text for tool in tools for text in (tool.description, *_prose(tool.input_schema)))
        self._descriptions = tuple(dict.fromkeys([*self._descriptions, *texts]))

    def origin_of(self, value: str) -> str:
        if place := self._place_of(value):
            return f"it was read in {place}"
        return "it stands in a tool's description" if self._is_described(value) else "its origin is unknown"

    def doubtful(self, found: Value, tool: Labelled, trust: Trust) -> str | None:
        """Return a part of a value with no bounds that the agent may not have worked out by itself."""
        text, reads = str(found.value).removesuffix(".0"), tool.labels.effect == "read"
        if isinstance(found.value, bool) or not {"enum", "const"}.isdisjoint(tool.schemas.get(found.argument, ())):
            return None
        parts = set[str]()
        if found.label.role == "choice" and not reads and self.has_free_text and folded_case(text) not in self._fields:
            parts.add(text)
        if self._descriptions and len(text) <= _SHORT:
            codes = {code for code in codes_in(text) if _WITH_A_DIGIT.search(code) or code in text.split(",")}
            codes |= {text} if found.label.role != "content" and not reads else set()
            new = (code for code in codes if not self._place_of(code))
            parts.update(code for code in new if self._is_described(code) or _OPAQUE.fullmatch(code))
        for part in sorted(parts):
            if not (trust.was_said("name", folded_case(part)) or (reads and self._is_suggested(part, tool))):
                return part
        return None

    def _place_of(self, value: str) -> str | None:
        found = [token[:_SHORT] for token in _tokens(value[: 4 * _SHORT]) if token not in ("http", "https")]
        if found and all(token in self._places for token in found):
            return self._places[max(found, key=len)]
        return None

    def _is_described(self, value: str) -> bool:
        found, (known, text) = _tokens(value[: 4 * _SHORT]), _index(self._descriptions)
        return bool(found) and known.issuperset(found) and f" {' '.join(found)} " in text

    def _is_suggested(self, value: str, tool: Labelled) -> bool:
        """A tool that only reads may be given an example, or what its own schema suggests."""
        own = strings(tool.definition.input_schema) if tool.definition else ()
        suggested = " ".join([*own, *_EXAMPLE.findall("\n".join(self._descriptions))])
        return not _OPAQUE.fullmatch(value) and _phrase(value) in _phrase(suggested)


def _tokens(text: str) -> list[str]:
    return find_all(TOKEN, fold(text[:_MAX_CHARACTERS]).lower())


def _phrase(text: str) -> str:
    return f" {' '.join(_tokens(text))} "


def _prose(schema: dict[str, object]) -> list[str]:
    return [text for text in strings(schema) if " " in text]


@lru_cache(maxsize=64)
def _index(descriptions: tuple[str, ...]) -> tuple[frozenset[str], str]:
    text = "\n".join(map(_decoded, descriptions))
    return frozenset(text.split()), text


@lru_cache(maxsize=4096)
def _decoded(description: str) -> str:
    return "\n".join(map(_phrase, readings(description[:_MAX_CHARACTERS])))
