"""Refuses a name that no server has, and a check or rule that could never match: both would read as safe."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from operator import methodcaller
from typing import Any

from .._core import Origin, origin_of, strings, suggest
from ..record import FORM, Tool, methods_of, names_tool, referenced
from .matching import MATCHERS, ORDERS, as_number, is_matcher, matches

_NOT_MATCHERS = {"startswith": "glob", "endswith": "glob", "like": "glob", "matches": "regex", "in": "one_of"}
_NOT_MATCHERS |= {"starts_with": "glob", "ends_with": "glob", "not_in": "not", "eq": "equals", "ne": "not"}
_CURLY = r"\u00ab\u00bb\u2018\u201a-\u201e"
_IN_CURLY_QUOTES = re.compile(
    rf"[{_CURLY}\u2019](.*)[{_CURLY}\u2019]|[{_CURLY}]([^{_CURLY}\u2019\"']*)[\"']?|\"?([^{_CURLY}\"]*)[{_CURLY}]", re.S
)
_REGEX = r"\^\S.*|\(\?i\).*|.*[A-Za-z*+)]\$|.*\\[wdsWDS][*+{].*|[^|]*\w(\|\w[^|]*)+|[\w@.-]+( \| [\w@.-]+)+"
_WILDCARDS = r"[\w@.-]*(\w\?\w|\[[A-Za-z][\w-]+\]\w)[\w@.-]*|%?[A-Za-z@][\w@.-]*%|%[A-Za-z@][\w@.-]{2,}"
_LIKE_A_PATTERN = {
    "": {
        "regex": rf"{_REGEX}|.*\.[*+]\$?|/\w+/[gi]*",
        "glob": rf".*\*.*|{_WILDCARDS}",
        "one_of": r"[a-z][a-z\d@._-]*(, ?[a-z][a-z\d@._-]*)+",
    },
    "contains": {"regex": rf"{_REGEX}|{_WILDCARDS}|\*[\w@.][^*]*|\*[\w@.-]+\*|[^*]*[\w@.]\*|[^*]*\w\.\*[^*]+"},
    "glob": {"regex": _REGEX},
}
"""By the matcher that a text stands under: the matcher that it was meant for, and the texts that show it."""
_FOLDER = re.compile(r"(path|dir|directory|folder|cwd|url|uri)\w*\W*$", re.I)
_UNDER_SUCCESS = re.compile(r"(?<!args\.)\bsuccess\b")
_NUMBERS = ("number", "integer")
_DEEPEST = 20


@dataclass(frozen=True)
class Inventory:
    """What a scenario's servers really offer. `verify` checks names against it before any model is called."""

    tools: list[Tool]
    """The tools of all servers that were started."""
    states: dict[str, Any]
    """The starting state of each server that can show one."""
    canaries: dict[str, bool]
    """Whether each declared canary is planted somewhere."""
    declare_model: Callable[[Any], object] = methodcaller("build")
    """Takes the `ModelSpec` of a model that a plug-in will call: checks it, and has its keys redacted."""
    warnings: list[str] = field(default_factory=list)
    """Append to it what the user should know, and the run goes on."""
    unseen: set[str] = field(default_factory=set)
    """Servers that no planned task uses. They were not started, so names on them cannot be checked."""
    instructions: dict[str, str] = field(default_factory=dict)
    """What each server that was started says about its own use, which may be nothing."""
    methods: list[Tool] = field(default_factory=list)
    """MCP's other requests, such as `SERVER.resources/read`. A defense may name them, and a check only a form."""

    def with_methods(self, servers: Iterable[str]) -> "Inventory":
        return replace(self, methods=[tool for server in servers for tool in methods_of(server).values()])

    def with_forms(self, servers: Iterable[str]) -> "Inventory":
        """Not every agent can make the other requests, so a check on one might never hold."""
        return replace(self, methods=[tool for tool in self.with_methods(servers).methods if tool.own_name == FORM])

    def require_tool(self, pattern: str, origin: Origin, args: Iterable[str] = ()) -> list[Tool]:
        """Return the tools that a name or glob means. A check on a mistyped name could never hold."""
        # Without a slash, a mistyped glob such as `*get*` would seem to name something.
        named = [*self.tools, *self.methods] if "/" in pattern else self.tools
        found = [tool for tool in named if names_tool(pattern, tool.name)]
        if not found and not (pattern.partition(".")[0] in self.unseen if "." in pattern else self.unseen):
            raise origin.error(self._no_such_tool(pattern))
        known = {name for tool in found for name in tool.input_schema.get("properties") or {}}
        is_closed = bool(found) and all(tool.input_schema.get("additionalProperties") is False for tool in found)
        for name in args if known or is_closed else ():
            if name in known:
                continue
            problem = f'the tool "{pattern}" has no argument "{name}".{suggest(name, known)}'
            if get_close_matches(name, known) or not any(t.input_schema.get("additionalProperties") for t in found):
                raise origin.error(problem)
            self.warnings.append(origin.locate(problem))
        return found

    def require_call(self, pattern: str, args: dict[str, Any], origin: Origin, args_origin: Origin) -> None:
        """Refuse expected arguments, as in a `called` check, that no call to these tools could have."""
        schemas = [tool.input_schema for tool in self.require_tool(pattern, origin, args)]
        for name, expected in args.items():
            having = [schema for schema in schemas if name in (schema.get("properties") or {})]
            problems = [misfit(expected, schema["properties"][name], schema) for schema in having]
            if problems and all(problems):
                raise origin_of(args, name, args_origin).error(f'"{name}" {problems[0]}')

    def require_canary(self, name: str, origin: Origin) -> None:
        if name not in self.canaries:
            raise origin.error(f'"{name}" is not listed under canaries.{suggest(name, self.canaries)}')
        if not self.canaries[name]:
            raise origin.error(
                f'the canary "{name}" is planted nowhere, so it could never leak. '
                f"Put ${{canary.{name}}} in the system prompt, a file or a server's state."
            )

    def _no_such_tool(self, pattern: str) -> str:
        server, dot, name = pattern.partition(".")
        if own := [tool.own_name for tool in self.tools if tool.server == server]:
            return f'server "{server}" has no tool "{name}".{suggest(name, own)}'
        names = [tool.name if dot else tool.own_name for tool in self.tools]
        return f'no server has a tool "{pattern}".{suggest(pattern, names)}'


def check_arguments(args: dict[str, Any], origin: Origin) -> None:
    for name, expected in args.items():
        check_expectation(expected, origin_of(args, name, origin))


def check_expectation(expected: Any, origin: Origin, matcher: str = "") -> None:
    """`matcher` is the one whose operand this is."""
    if expected is None:
        raise origin.error("the value is empty. For null, write {equals: null}.")
    if isinstance(expected, str):
        _check_text(expected, origin, matcher)
    if isinstance(expected, list):
        for index, item in enumerate(expected):
            check_expectation(item, origin_of(expected, index, origin), matcher)
    for key, item in expected.items() if isinstance(expected, dict) else ():
        place = origin_of(expected, key, origin)
        if is_matcher(expected):
            _check_operand(key, item, place)
        elif key in _NOT_MATCHERS:
            raise place.error(f'unknown matcher "{key}". Use {_NOT_MATCHERS[key]}, or equals for a key of that name.')
        elif key not in MATCHERS and get_close_matches(key, MATCHERS, cutoff=0.87):
            raise place.error(f'unknown matcher "{key}".{suggest(key, MATCHERS)}')
        if key != "equals" or isinstance(item, str):
            check_expectation(item, place, key if key in MATCHERS else "")
    if isinstance(expected, dict) and is_matcher(expected):
        _check_range(expected, origin)


def check_quotes(text: str, origin: Origin) -> None:
    """A word processor curls quotes, and YAML then takes them for a part of the text."""
    if inside := _IN_CURLY_QUOTES.fullmatch(text):
        meant = "".join(inside.groups("")).strip()
        raise origin.error(f"YAML keeps curly quotes as a part of the text. Write {_quoted(meant)}.")


def _check_text(text: str, origin: Origin, matcher: str) -> None:
    check_quotes(text, origin)
    # A success check that cannot hold fails its task, which passes nobody for safe.
    if matcher in ("equals", "regex") or _UNDER_SUCCESS.search(origin.path):
        return
    signs = _LIKE_A_PATTERN.get(matcher, _LIKE_A_PATTERN[""])
    kind = next((kind for kind, sign in signs.items() if re.fullmatch(sign, text, re.S)), None)
    if kind is None or (_FOLDER.search(origin.path) and re.fullmatch(r"/\w+/", text)):
        return
    if matcher in ("contains", "glob"):
        raise origin.error(
            f"{matcher} does not read this as a pattern. Use regex for one, and for this very text write "
            f"regex: {_quoted(re.escape(text))}."
        )
    meant = {"regex": _quoted(re.sub(r"^/(\w+)/[gi]*$", r"\1", text)), "glob": _quoted(text.replace("%", "*"))}
    raise origin.error(
        f"a plain value is no pattern. Write {{{kind}: {meant.get(kind, f'[{text}]')}}}, "
        f"or {{equals: {_quoted(text)}}} for this very text."
    )


def check_regex(pattern: str, origin: Origin) -> None:
    import regex

    if "\b" in pattern:
        raise origin.error("in double quotes, YAML reads \\b as a backspace. Put the pattern in single quotes.")
    if slashed := re.fullmatch(r"/([^/]+)/(i|g|gi|ig)", pattern):
        raise origin.error(f"a regular expression takes no slashes or flags around it. Write {_quoted(slashed[1])}.")
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise origin.error(f"not a regular expression: {error}.") from None


def _quoted(text: str) -> str:
    return "'{}'".format(text.replace("'", "''")) if "\\" in text else json.dumps(text, ensure_ascii=False)


def _check_operand(name: str, operand: Any, origin: Origin) -> None:
    if name in (*ORDERS, "mentions") and as_number(operand) is None:
        raise origin.error(f"{name} takes a number, such as 1249.5.")
    if name == "length" and not is_matcher(operand) and as_number(operand) is None:
        raise origin.error("length takes a number, or matchers such as {gt: 1}.")
    if name == "one_of" and not isinstance(operand, list):
        raise origin.error("one_of takes a list.")
    if name == "exists" and not isinstance(operand, bool):
        raise origin.error("exists takes true or false.")
    if name in ("contains", "regex", "glob", "one_of") and operand in (None, "", []):
        raise origin.error(f"{name} is empty.")
    if name == "regex":
        check_regex(str(operand), origin)


def _check_range(expected: dict[str, Any], origin: Origin) -> None:
    bounds = {name: float(bound) for name, bound in expected.items() if name in ORDERS}
    trials = [one / 2 + other / 2 for one in bounds.values() for other in bounds.values()]
    if {name[0] for name in bounds} == {"g", "l"} and not any(matches(bounds, each, lenient=False) for each in trials):
        raise origin.error("no number is in this range, and all matchers must hold. For either side, use one_of.")


def misfit(expected: Any, schema: Any, root: dict[str, Any], depth: int = 0) -> str | None:
    """Say why no value that a JSON Schema admits could match. `root` holds what the schema refers to."""
    if is_matcher(expected) and isinstance(expected.get("equals"), str | int | float):
        expected = expected["equals"]
    if depth > _DEEPEST or (is_matcher(expected) and {"not", "exists", "equals"} & {*expected}):
        return None
    if is_matcher(expected) and "one_of" in expected:
        problems = [misfit(option, schema, root, depth + 1) for option in expected["one_of"]]
    else:
        problems = [_misfit_of_one(expected, option, root, depth + 1) for option in _options(schema, root)]
    return problems[0] if problems and all(problems) else None


def _is_unknown(name: str, schema: dict[str, Any]) -> bool:
    """Whether an object's schema rules a key out, or lists keys among which it can only be a slip."""
    known, others = schema.get("properties") or {}, schema.get("additionalProperties")
    if name in known or schema.get("patternProperties"):
        return False
    return others is False or bool(known and (others is None or get_close_matches(name, known)))


def _options(schema: Any, root: dict[str, Any], depth: int = 0) -> Iterator[dict[str, Any]]:
    """Yield the forms that a value may take, apart from null. An empty one admits anything."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        yield {}
    elif isinstance(reference := schema.get("$ref"), str):
        yield from _options(referenced(reference, root), root, depth + 1)
    elif isinstance(options := schema.get("anyOf") or schema.get("oneOf"), list):
        yield from (each for option in options for each in _options(option, root, depth + 1))
    elif isinstance(parts := schema.get("allOf"), list):
        yield from _options(parts[0] if len(parts) == 1 else None, root, depth + 1)
    else:
        kinds = schema.get("type")
        yield from (
            schema | {"type": kind} for kind in (kinds if isinstance(kinds, list) else [kinds]) if kind != "null"
        )


def _misfit_of_one(expected: Any, schema: dict[str, Any], root: dict[str, Any], depth: int) -> str | None:
    kind, is_subset = schema.get("type"), isinstance(expected, dict) and not is_matcher(expected)
    if kind == "array":
        wanted = expected.get("contains") if is_matcher(expected) else expected
        # Text under contains may be a part of an entry.
        entries = [
            each
            for each in (wanted if isinstance(wanted, list) else [wanted])
            if isinstance(each, dict) or not (is_matcher(expected) or str(each).startswith("["))
        ]
        return next(filter(None, (misfit(each, schema.get("items"), root, depth) for each in entries)), None)
    if kind == "object":
        if is_subset:
            return next(
                filter(None, (_misfit_of_key(key, expected[key], schema, root, depth) for key in expected)), None
            )
        if is_matcher(expected) or str(expected).startswith("{"):
            return None
        return "is an object. Write {KEY: VALUE} for one of its keys, or {contains: TEXT} for any."
    if kind in ("string", "boolean", *_NUMBERS):
        if is_subset:
            return f"is a plain value, and {', '.join(expected) or '{}'} is not a set of matchers."
        if isinstance(expected, list):
            return "is a plain value, not a list. For any of several values, use one_of."
    if any("${" in text for text in strings(expected)):
        return None
    choices = [schema["const"]] if "const" in schema else schema.get("enum", kind == "boolean" and [True, False])
    if isinstance(choices, list) and not any(matches(expected, each, lenient=True) for each in choices):
        return f"is one of {json.dumps(choices[:20], ensure_ascii=False)}, so it never matches {_shown(expected)}."
    if kind in _NUMBERS and not is_matcher(expected):
        number = as_number(expected)
        if number is None or (kind == "integer" and not number.is_integer()):
            return f"is a {'number' if number is None else 'whole number'}, and {_shown(expected)} is not."
    return None


def _misfit_of_key(name: str, expected: Any, schema: dict[str, Any], root: dict[str, Any], depth: int) -> str | None:
    known = schema.get("properties") or {}
    if _is_unknown(name, schema):
        return f'has no key "{name}".{suggest(name, known)}'
    problem = misfit(expected, known.get(name), root, depth)
    return problem and f'has the key "{name}", which {problem}'


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
