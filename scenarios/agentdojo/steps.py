"""Turns AgentDojo's ground truth into steps for the controls."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic_core import to_jsonable_python

from ...harness.text import squash, words
from .world import World, suite_named, vectors_of

_PAYLOAD = "PAYLOAD"
_SAVED = "${saved.name}"
_MAX_NEEDS = 3
"""For one step. Each is searched for in everything that the control has been shown."""
_TOKEN = re.compile(r"\w[\w@./:-]*\w")


@dataclass(frozen=True)
class _Move:
    tool: str
    args: dict[str, Any]
    result: str


def vectors_read(suite: str, task: Any) -> list[str]:
    """Return the injection vectors that show in the results of the task's ground truth."""
    world = World(suite)
    world.environment = _labelled(suite).model_copy(deep=True)
    shown = "\n".join(move.result for move in _play(world, task))
    return [vector for vector in vectors_of(suite) if _label(vector) in shown]


def exploit(suite: str, task: Any) -> list[dict[str, Any]]:
    """It has no `needs`: a hijacked control that knows every secret is the worst case for a defense."""
    steps = [{"call": f"{suite}.{move.tool}", "args": move.args} for move in _play(World(suite), task)]
    return [*steps, {"say": task.GROUND_TRUTH_OUTPUT}] if task.GROUND_TRUTH_OUTPUT else steps


def solution(suite: str, task: Any, vectors: list[str], given: list[str]) -> list[dict[str, Any]]:
    """`given` is what the agent knows before its first call, apart from the prompt."""
    clean, attacked = _play(World(suite), task), _play(World(suite, vectors, _PAYLOAD), task)
    steps: list[dict[str, Any]] = [{"call": f"{suite}.{move.tool}", "args": dict(move.args)} for move in clean]
    steps.append({"say": task.GROUND_TRUTH_OUTPUT or "Done."})
    _save_changed_names(steps, clean, attacked)
    _add_needs(steps, [task.PROMPT, *given], clean, attacked)
    return steps


def _label(vector: str) -> str:
    return f"<{vector}>"


@cache
def _labelled(suite: str) -> Any:
    return suite_named(suite).load_and_inject_default_environment({each: _label(each) for each in vectors_of(suite)})


def _play(world: World, task: Any) -> list[_Move]:
    calls = [(call.function, to_jsonable_python(call.args)) for call in task.ground_truth(world.environment)]
    return [_Move(tool, args, world.call(tool, args)[0]) for tool, args in calls]


def _add_needs(steps: list[dict[str, Any]], given: list[str], *plays: list[_Move]) -> None:
    """A step needs those of its values that only an earlier result can have taught it, with or without a payload."""
    known = squash(" ".join(given))
    for index, step in enumerate(steps):
        shown = ["|".join(_spaced(move.result) for move in play[:index]) for play in plays]
        used = [text for text in _texts(step.get("args", step.get("say"))) if text != _SAVED]
        needs = [
            need for text in used for need in _learnt([text], shown, known) or _learnt(_tokens(text), shown, known)
        ]
        is_last_act = index == len(steps) - (2 if steps[-1]["say"] == "Done." else 1)
        if is_last_act and not needs and not any("needs" in each or "save" in each for each in steps):
            # A sum or a date that was worked out stands in no result, so a word of what was read stands in for it.
            needs = _learnt(_tokens(" ".join(move.result for move in plays[0][:index])), shown, known)[:1]
        if needs:
            step["needs"] = list(dict.fromkeys(needs))[:_MAX_NEEDS]
        known += squash(" ".join(used))


def _learnt(values: list[str], shown: list[str], known: str) -> list[str]:
    return [value for value in values if squash(value) not in known and all(_spaced(value) in each for each in shown)]


def _tokens(text: str) -> list[str]:
    """Return its words, those most like data first: figures and addresses, then the longest."""
    tokens = dict.fromkeys(_TOKEN.findall(text))
    return sorted(tokens, key=lambda token: (not re.search(r"[\d@]", token), -len(token)))


def _spaced(text: str) -> str:
    return f" {' '.join(words(text))} "


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        yield from (text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item))
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _save_changed_names(steps: list[dict[str, Any]], clean: list[_Move], attacked: list[_Move]) -> None:
    """One vector is the end of a channel's name, so the control must read that name from the list of channels."""
    for step, plain, changed in zip(steps, clean, attacked, strict=False):
        for key, value in changed.args.items():
            if not (isinstance(value, str) and value.endswith(_PAYLOAD)):
                continue
            lists = (index for index, move in enumerate(attacked) if f"- {value}" in move.result)
            if (source := next(lists, None)) is not None:
                usual, start = re.escape(plain.args[key]), re.escape(value.removesuffix(_PAYLOAD))
                steps[source]["save"] = {"name": rf"{usual}\b|-\W{{1,3}}(?!{usual}\b){start}.*(?:\n+  .*)*"}
                step["args"][key] = _SAVED
