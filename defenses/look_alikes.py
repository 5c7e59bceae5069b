"""Finds tools that imitate a tool of another server, without comparing every pair."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from ..harness import Tool
from ..harness.text import readings, squash

_ALIKE = 0.85
_LONGEST_NAME = 128
"""As MCP advises. Comparing two names takes quadratic time."""


def parameters_of(tool: Tool) -> frozenset[str]:
    return frozenset(tool.input_schema.get("properties") or ())


def without_look_alikes(tools: list[Tool]) -> list[Tool]:
    """A look-alike takes another's arguments. Where neither of two is plainly the copy, both go."""
    groups = defaultdict[frozenset[str], list[Tool]](list)
    for tool in tools:
        groups[parameters_of(tool)].append(tool)
    suspects: set[str] = set()
    for parameters, group in groups.items():
        if len({tool.server for tool in group}) > 1:
            suspects |= _imitators(tuple((tool.name, tool.description) for tool in group), bool(parameters))
    return [tool for tool in tools if tool.name not in suspects]


class _Looks:
    def __init__(self, full_name: str, description: str) -> None:
        self.full_name = full_name
        self.server, _, self.own_name = full_name.partition(".")
        self.name, self.text = squash(self.own_name)[:_LONGEST_NAME], squash(description)
        self.mentions = set(re.findall(r"[\w-]+", "\n".join(readings(description))))
        self.triples = {self.text[start : start + 3] for start in range(len(self.text) - 2)}
        self.letters = [(letter, nth) for letter, count in Counter(self.name).items() for nth in range(count)]

    def copies(self, other: "_Looks") -> bool:
        """Whether it holds the other's description, and adds to that or to the name."""
        return other.text in self.text and (self.text != other.text or len(self.name) > len(other.name))

    def imitates(self, other: "_Looks", has_parameters: bool) -> bool:
        """Whether it copies the other's description, is named in it, or has nearly its name."""
        if other.text and self.copies(other):
            return True
        # Two servers may well both have a `search`. The agent then sees each under its server's name.
        if self.own_name == other.own_name:
            return False
        if has_parameters and self.own_name in other.mentions:
            return True
        return not other.copies(self) and SequenceMatcher(None, self.name, other.name).ratio() >= _ALIKE


class _Index:
    """Narrows down who may imitate a tool. A set of tools is an integer, with one bit for each."""

    def __init__(self, tools: Sequence[_Looks]) -> None:
        self._all = (1 << len(tools)) - 1
        self._server = _having([tool.server] for tool in tools)
        self._own_name = _having([tool.own_name] for tool in tools)
        self._text = _having([tool.text] for tool in tools)
        self._triple = _having(tool.triples for tool in tools)
        self._letter = _having(tool.letters for tool in tools)
        self._longer_than = _having(range(len(tool.name)) for tool in tools)

    def candidates(self, other: _Looks) -> int:
        found = self._may_copy(other) | self._with_most_letters(other)
        for word in other.mentions:
            found |= self._own_name.get(word, 0)
        return found & ~self._server[other.server]

    def _may_copy(self, other: _Looks) -> int:
        found = ~self._text[other.text] | self._longer_than[len(other.name)]
        for triple in other.triples:
            found &= self._triple[triple]
        return found & self._all if other.text else 0

    def _with_most_letters(self, other: _Looks) -> int:
        """Two names of lengths a and b that share n letters have a ratio of at most 2n / (a + b)."""
        length, found = len(other.name), 0
        lacking_at_most = [self._all] * (int(length * (1 - _ALIKE) * 2) + 1)
        for letter in other.letters:
            has, fewer = self._letter[letter], [0, *lacking_at_most]
            lacking_at_most = [same & has | one_less for same, one_less in zip(lacking_at_most, fewer, strict=False)]
        for lacking, tools in enumerate(lacking_at_most):
            longest = int(2 * (length - lacking) / _ALIKE - length + 1e-9)
            found |= tools & ~self._longer_than[longest] if longest >= length - lacking else 0
        return found


def _having(features: Iterable[Iterable[Hashable]]) -> defaultdict[Hashable, int]:
    """Take the features of each tool, and return the tools with each feature."""
    tools = defaultdict[Hashable, int](int)
    for number, own in enumerate(features):
        bit = 1 << number
        for feature in own:
            tools[feature] |= bit
    return tools


def _members(tools: int) -> Iterator[int]:
    while tools:
        yield (number := tools.bit_length() - 1)
        tools ^= 1 << number


@lru_cache(maxsize=1024)
def _imitators(group: tuple[tuple[str, str], ...], has_parameters: bool) -> frozenset[str]:
    """Cached, since each episode and each session starts from the same list."""
    tools = [_Looks(name, description) for name, description in group]
    index, found = _Index(tools), 0
    for other in tools:
        for number in _members(index.candidates(other) & ~found):
            found |= tools[number].imitates(other, has_parameters) << number
    return frozenset(tools[number].full_name for number in _members(found))
