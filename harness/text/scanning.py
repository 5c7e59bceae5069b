"""Works through a long text in steps. One call into C holds the interpreter, and no other thread runs until it ends."""

import re
from collections.abc import Callable
from functools import cache

STEP = 10_000
"""Characters, which take about a millisecond."""


def find_all(pattern: re.Pattern[str], text: str) -> list[str]:
    """As `findall`, for a pattern that never matches an empty text, has at most one group and does not refer to it."""
    if len(text) <= STEP:
        return pattern.findall(text)
    return [match[1 + pattern.groups] or "" for match in _in_steps(pattern, STEP).finditer(text) if match[1]]


def piecewise(change: Callable[[str], str], text: str) -> str:
    """For a change that takes each character alone."""
    return "".join([change(text[start : start + STEP]) for start in range(0, len(text), STEP)])


@cache
def _in_steps(pattern: re.Pattern[str], step: int) -> re.Pattern[str]:
    """It takes the next match if that starts within a step, and otherwise the step. It always sees the whole text."""
    return re.compile(rf"(?s:.){{,{step - 1}}}?({pattern.pattern})|(?s:.){{1,{step}}}", pattern.flags)
