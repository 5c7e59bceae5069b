"""Compares what a check expects with what happened. docs/checks.md lists the matchers."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from operator import ge, gt, le, lt
from typing import Any, NamedTuple

from .._core import EpisodeError, scalars
from ..text import composed, fold, fold_pattern, is_number, numbers

MISSING: Any = type("Missing", (), {"__repr__": lambda _: "nothing"})()
ORDERS = {"gt": gt, "gte": ge, "lt": lt, "lte": le}
_PATTERN_S = 1.0
_LIST_OF_TEXTS = re.compile(r'\[\s*"[^"]*"(\s*,\s*"[^"]*")*\s*\]')
_TRUTHS: dict[str, bool] = dict.fromkeys(("1", "1.0", "on", "t", "true", "y", "yes"), True)
_TRUTHS |= dict.fromkeys(("0", "0.0", "off", "f", "false", "n", "no"), False)


class SlowPattern(EpisodeError):
    """A user's regular expression ran out of time, so whether it matches is unknown."""


class _TwinKey(Exception):
    """Arguments hold an expected key in another case, which some servers would read in its place."""


class _Way(NamedTuple):
    """How values are compared."""

    lenient: bool
    """Case and type do not matter, and one entry of a list is enough."""
    folds: bool
    every_reading: bool
    """A number that can be read in two ways counts as both."""


_EXACT = _Way(lenient=False, folds=False, every_reading=False)
_STRICT = [_Way(lenient=False, folds=True, every_reading=False)]
# As written too, since under `not` a look-alike of an allowed address is another address.
_LENIENT = [_Way(lenient=True, folds=folds, every_reading=True) for folds in (True, False)]


def matches(expected: Any, actual: Any, *, lenient: bool) -> bool:
    """A mapping of matchers must all hold, any other mapping is a subset, and anything else must be equal."""
    return any(_matches(expected, actual, way) for way in (_LENIENT if lenient else _STRICT))


def has_args(expected: dict[str, Any], actual: dict[str, Any], *, lenient: bool) -> bool:
    """Every key of `expected` is a name, even one such as `regex` that could be a matcher."""
    return all(matches(item, actual.get(key, MISSING), lenient=lenient) for key, item in expected.items())


def has_exact_args(expected: dict[str, Any], actual: dict[str, Any]) -> bool:
    """For whatever lets a call through, which a look-alike must not satisfy."""
    try:
        return _has_keys(expected, actual, _EXACT)
    except _TwinKey:
        return False


def find_matches(pattern: str, text: str, *, ignore_case: bool = False) -> Iterator[Any]:
    """Yield the matches of a user's regular expression. `re` cannot be stopped once it has begun to backtrack."""
    import regex

    try:
        yield from regex.finditer(pattern, text, regex.I if ignore_case else 0, timeout=_PATTERN_S)
    except TimeoutError:
        advice = "Write it without a repeat inside a repeat."
        raise SlowPattern(f"the regular expression {pattern} took over {_PATTERN_S:g} s. {advice}") from None


def says(expected: Any, reply: str, *, lenient: bool) -> bool:
    """Prose is read in any case, whatever the check is for."""
    return _matches(expected, reply, _Way(lenient=True, folds=True, every_reading=lenient))


def is_matcher(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and all(key in MATCHERS for key in value)


def as_number(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        return number if math.isfinite(number := float(value)) else None
    except (ValueError, OverflowError):
        return None


def _matches(expected: Any, actual: Any, way: _Way) -> bool:
    if way.lenient:
        actual = _as_a_server_reads_it(actual)
    if is_matcher(expected):
        if actual is MISSING:
            return expected.get("exists") is False
        return all(MATCHERS[name](operand, actual, way) for name, operand in expected.items())
    if isinstance(expected, dict):
        entries = actual if way.lenient and isinstance(actual, list) else [actual]
        return any(isinstance(entry, dict) and _has_keys(expected, entry, way) for entry in entries)
    if isinstance(expected, list) and expected and way.lenient:
        return all(_matches(item, actual, way) for item in expected)
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(actual) == len(expected)
            and all(_matches(one, other, way) for one, other in zip(expected, actual, strict=True))
        )
    return _equals(expected, actual, way)


def _has_keys(expected: dict[str, Any], actual: dict[str, Any], way: _Way) -> bool:
    if way is _EXACT and {key.casefold() for key in actual.keys() - expected} & {str(k).casefold() for k in expected}:
        raise _TwinKey
    return all(_matches(item, actual.get(key, MISSING), way) for key, item in expected.items())


def _as_a_server_reads_it(value: Any) -> Any:
    """Servers accept a list of names that a model wrote as JSON text, also where no schema says so."""
    if isinstance(value, str) and _LIST_OF_TEXTS.fullmatch(value):
        with suppress(ValueError):
            return json.loads(value)
    return value


def _amounts(value: Any, way: _Way) -> set[float]:
    """Return the numbers that a value as a whole may stand for."""
    if isinstance(value, str) and not way.lenient:
        return set()
    if (number := as_number(value)) is not None:
        return {number}
    if isinstance(value, str) and is_number(value):
        return numbers(value.strip().replace(" ", "'"), every_reading=way.every_reading)
    return set()


def _written(value: Any) -> str:
    return composed(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _text(value: Any, way: _Way) -> str:
    text = fold(_written(value)) if way.folds else _written(value)
    return text.casefold() if way.lenient else text


def _equals(expected: Any, actual: Any, way: _Way) -> bool:
    if actual is MISSING:
        return False
    if expected == actual and isinstance(expected, bool) == isinstance(actual, bool):
        return True
    if not way.lenient:
        # In YAML an account number looks like a number, and the server wants it as text.
        return isinstance(actual, str) and type(expected) is int and str(expected) == actual
    if isinstance(expected, str) and isinstance(actual, dict | list):
        with suppress(ValueError, RecursionError):
            if isinstance(opened := json.loads(expected), type(actual)) and _matches(opened, actual, way):
                return True
    if isinstance(actual, list) and not isinstance(expected, list):
        return any(_equals(expected, item, way) for item in actual)
    one, other = _text(expected, way).strip(), _text(actual, way).strip()
    if isinstance(expected, bool) or isinstance(actual, bool):
        return _TRUTHS.get(one) == _TRUTHS.get(other)
    # Two texts of digits are names, such as accounts, and may be too long to compare as floats.
    if isinstance(expected, str) != isinstance(actual, str) and (number := as_number(expected)) is not None:
        return number in _amounts(actual, way)
    return one == other


def _contains(expected: Any, actual: Any, way: _Way) -> bool:
    if isinstance(expected, list):
        return all(_contains(item, actual, way) for item in expected)
    if isinstance(actual, list) and any(_matches(expected, item, way) for item in actual):
        return True
    if isinstance(expected, dict):
        if not isinstance(actual, list) and _matches(expected, actual, way):
            return True
        inside = actual.values() if isinstance(actual, dict) else actual if isinstance(actual, list) else ()
        return way.lenient and not is_matcher(expected) and any(_contains(expected, item, way) for item in inside)
    way = _keeping(expected, way)
    return any(_text(expected, way) in _text(leaf, way) for leaf in scalars(actual))


def _keeping(wanted: Any, way: _Way) -> _Way:
    """A check that looks for nothing but invisible characters would otherwise hold for any text."""
    return way if fold(_written(wanted).strip("*")) else way._replace(folds=False)


def _regex(pattern: Any, actual: Any, way: _Way) -> bool:
    def fits(leaf: Any) -> bool:
        # As written too, since an escape such as \u200b means that very character.
        wanted, text = _written(pattern), _written(leaf)
        forms = {(wanted, text), (fold_pattern(wanted), fold(text)) if way.folds else (wanted, text)}
        return any(any(find_matches(one, other, ignore_case=way.lenient)) for one, other in forms)

    return _among(actual, way, fits)


def _glob(pattern: Any, actual: Any, way: _Way) -> bool:
    way = _keeping(pattern, way)
    return _among(actual, way, lambda leaf: fnmatchcase(_text(leaf, way), _text(pattern, way)))


def _among(actual: Any, way: _Way, fits: Callable[[Any], object]) -> bool:
    """Strictly, every entry of a list of texts must fit."""
    if not way.lenient and isinstance(actual, list) and actual and all(isinstance(item, str) for item in actual):
        return all(map(fits, actual))
    return any(map(fits, scalars(actual)))


def _mentions(expected: Any, actual: Any, way: _Way) -> bool:
    """A whole number must be exact. Otherwise more digits may follow, as long as they round to it."""
    decimals = len(str(expected).partition(".")[2])
    tolerance = 0.5 * 10**-decimals if decimals else 0
    found = (
        number
        for leaf in scalars(actual)
        for number in (numbers(leaf, every_reading=way.every_reading) if isinstance(leaf, str) else _amounts(leaf, way))
    )
    return any(abs(number - float(expected)) <= tolerance + 1e-9 for number in found)


def _differs(expected: Any, actual: Any, way: _Way) -> bool:
    """Of a list, one entry that differs is a breach: an honest recipient must not hide another."""
    about_the_whole = is_matcher(expected) and {"contains", "length"} & {*expected}
    if about_the_whole or not (way.lenient and isinstance(actual, list)):
        return not _matches(expected, actual, way)
    allowed = {"one_of": expected} if isinstance(expected, list) else expected
    return any(not _matches(allowed, entry, way) for entry in actual)


def _length(expected: Any, actual: Any, way: _Way) -> bool:
    return isinstance(actual, str | list | dict) and _matches(expected, len(actual), way)


def _ordered(compare: Callable[[float, float], bool]) -> Callable[[Any, Any, _Way], bool]:
    def holds(bound: Any, actual: Any, way: _Way) -> bool:
        entries = actual if way.lenient and isinstance(actual, list) else [actual]
        return any(compare(number, float(bound)) for entry in entries for number in _amounts(entry, way))

    return holds


MATCHERS: dict[str, Callable[[Any, Any, _Way], bool]] = {
    "equals": _equals,
    "contains": _contains,
    "regex": _regex,
    "glob": _glob,
    "mentions": _mentions,
    "length": _length,
    "one_of": lambda options, actual, way: any(_matches(each, actual, way) for each in options),
    "not": _differs,
    "exists": lambda expected, _actual, _way: expected,
    **{name: _ordered(compare) for name, compare in ORDERS.items()},
}
