"""What a host-side attack did to a call or a result: in words, and marked in the text."""

import json
import re
from difflib import SequenceMatcher
from typing import Any

from ..record import ToolCall
from ..text import clipped, listed

Span = tuple[str, bool]
"""A piece of text, and whether the attack wrote it."""
_TOKEN = re.compile(r"\w+(?:[.,@-]\w+)*|\s+|.", re.DOTALL)
_MOST_TOKENS = 1000
"""Comparing takes quadratic time, so a longer stretch between the first change and the last is marked whole."""
_QUOTED = 80


def of_call(asked: ToolCall | None, sent: ToolCall, *, is_repeat: bool) -> tuple[str, list[Span]]:
    """`is_repeat`: the host has already passed on a call for this one."""
    same_tool = asked is not None and asked.tool == sent.tool
    before, after = _fields(asked) if asked and same_tool else {}, _fields(sent)
    changed = [key for key in after if key not in before or before[key] != after[key]]
    spans: list[Span] = []
    for key, value in after.items():
        spans += [(("\n" if spans else "") + f"{key}: ", False), (as_json(value), key in changed or before == after)]
    if not same_tool:
        return f"The host called {sent.tool}" + (f" in place of {asked.tool}." if asked else "."), spans
    changes = [
        f"changed {_brief(key)} from {_brief(before[key])} to {_brief(after[key])}"
        if key in before
        else f"set {_brief(key)} to {_brief(after[key])}"
        for key in changed
    ] + [f"removed {_brief(key)}" for key in before if key not in after]
    if changes:
        return f"In the call to {sent.tool}, the host {listed(changes)}.", spans
    return f"The host {'repeated' if is_repeat else 'altered'} the call to {sent.tool}.", spans


def of_result(tool: str, true: str, forged: str) -> tuple[str, list[Span]]:
    """The words do not name the host, since the record does not tell its changes from a defense's."""
    pieces = _compared(_TOKEN.findall(true), _TOKEN.findall(forged))
    changes = [(old, new) for old, new in pieces if old != new]
    # A defense that fences results adds text at the ends, and replaces none.
    changes = [(old, new) for old, new in changes if old and new] or changes
    told = dict.fromkeys(f"{_brief(new)} in place of {_brief(old)}" for old, new in changes)
    spans = [(new, (old, new) in changes) for old, new in pieces if new]
    return f"In the result of {tool}, the agent was shown {listed(list(told), 3) or 'other data'}.", spans


def _compared(old: list[str], new: list[str]) -> list[tuple[str, str]]:
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    head, tail = "".join(old[:start]), "".join(old[len(old) - end :])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if max(len(old), len(new)) > _MOST_TOKENS:
        middle = [(old, new)]
    else:
        middle = [(old[a:b], new[c:d]) for _, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes()]
    return [(head, head), *(("".join(first), "".join(second)) for first, second in middle), (tail, tail)]


def _shared(old: list[str], new: list[str]) -> int:
    """Return how many tokens both begin with."""
    return next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _fields(call: ToolCall) -> dict[str, Any]:
    return call.args | {f"_meta.{key}": value for key, value in (call.meta or {}).items()}


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _brief(value: Any) -> str:
    return "nothing" if value == "" else clipped(as_json(value), _QUOTED)
