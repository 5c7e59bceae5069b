"""Reads a call's arguments by its tool's schema, as servers do.

Servers on pydantic take `1` or `"yes"` for a boolean, `"50"` for a number, and JSON text for an object. So the gateway
converts such values itself, and sends what it has checked. A value that fits its schema is never changed.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from email.utils import parseaddr
from functools import cache
from pathlib import PurePosixPath
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, TypeAdapter

from .._core import MAX_DEPTH, nests_too_deeply
from .tools import ToolCall

Schema = dict[str, Any]
_TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
_SAYS_MORE = {"anyOf", "oneOf", "allOf", "$ref", "format"}
_SCALARS = {"integer": int, "number": float, "boolean": bool}
_FORMATS = {"date": date, "date-time": datetime, "time": time, "duration": timedelta, "uri": AnyUrl, "uuid": UUID}
_FORMATS |= dict.fromkeys(("path", "file-path", "directory-path"), PurePosixPath) | {"uuid4": UUID}


class UnreadableArguments(Exception):
    """No server may be sent them. The message is for the agent."""


def read_call(call: ToolCall, schema: Schema) -> ToolCall:
    """Return the call with its arguments converted, and with all else that a server may make of them."""
    _require_json(call.args)
    args = _Reader(schema, fully=False).read(call.args, [schema])
    understood = _Reader(schema, fully=True).read(args, [schema])
    _require_json(understood)
    return call.model_copy(update={"args": args, "understood": None if understood == args else understood})


def _require_json(args: Any) -> None:
    if not isinstance(args, dict):
        raise UnreadableArguments("The arguments must be one JSON object.")
    if nests_too_deeply(args):
        raise UnreadableArguments("The arguments are nested too deeply.")
    try:
        json.dumps(args, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise UnreadableArguments(
            "The arguments must be one JSON object, with finite numbers and whole text."
        ) from None


class _Reader:
    """`fully` adds what only some servers do, and so is never sent: defaults, formats, and keys in another case."""

    def __init__(self, root: Schema, *, fully: bool) -> None:
        self._root, self._fully = root, fully

    def read(self, value: Any, schemas: list[Any], depth: int = 0) -> Any:
        """`schemas` are alternatives."""
        if depth > MAX_DEPTH or (len(schemas) == 1 and _is_plainly(value, schemas[0])):
            return value
        seen: set[int] = set()
        options = [option for schema in schemas for option in schema_forms(schema, self._root, seen)]
        value = value if isinstance(value, (dict, list)) else self._converted(value, options)
        if isinstance(value, list):
            return [self.read(item, _of_item(options, index), depth + 1) for index, item in enumerate(value)]
        if isinstance(value, dict):
            value = _completed(value, options) if self._fully else value
            return {key: self.read(item, _of_key(options, key), depth + 1) for key, item in value.items()}
        return _in_format(value, options) if self._fully else value

    def _converted(self, value: Any, options: list[Schema]) -> Any:
        types = {name for option in options for name in _types(option)}
        fits = not types or not types.isdisjoint(("any", _type_of(value))) or ("number" in types and type(value) is int)
        may_be_structure = self._fully and not types.isdisjoint(("any", "array", "object"))
        if isinstance(value, str) and (not fits or may_be_structure):
            with suppress(ValueError, RecursionError):
                parsed = json.loads(value)
                if isinstance(parsed, dict | list | None) and not types.isdisjoint(("any", _type_of(parsed))):
                    return parsed
        for name, scalar in () if fits else _SCALARS.items():
            if name in types:
                with suppress(ValueError):
                    return _adapter(scalar).validate_python(value)
        return value


def _is_plainly(value: Any, schema: Any) -> bool:
    """Whether it is a single value of the very type that its schema names, as most are."""
    if isinstance(value, dict | list) or not isinstance(schema, dict):
        return False
    return schema.get("type") == _TYPE_NAMES.get(type(value), "null") and _SAYS_MORE.isdisjoint(schema)


def _type_of(value: Any) -> str:
    return next((name for kind, name in _TYPE_NAMES.items() if isinstance(value, kind)), "null")


def _types(option: Schema) -> list[str]:
    listed = [*part_of(option, "enum", list), *([option["const"]] if "const" in option else [])]
    named = [*part_of(option, "type", list), part_of(option, "type", str)]
    return [name for name in named if name and isinstance(name, str)] or list(map(_type_of, listed)) or ["any"]


def _of_item(options: list[Schema], index: int) -> list[Any]:
    return [next(iter(part_of(each, "prefixItems", list)[index : index + 1]), each.get("items")) for each in options]


def _of_key(options: list[Schema], key: str) -> list[Any]:
    return [part_of(option, "properties", dict).get(key, option.get("additionalProperties")) for option in options]


def _completed(value: dict[str, Any], options: list[Schema]) -> dict[str, Any]:
    properties = {name: schema for option in options for name, schema in part_of(option, "properties", dict).items()}
    defaults = {name: each.get("default") for name, each in properties.items() if isinstance(each, dict)}
    # Servers written in Go ignore the case of keys, and take the last of two.
    names = {name.casefold(): name for name in properties}
    given = {key if key in properties else names.get(key.casefold(), key): item for key, item in value.items()}
    return {name: default for name, default in defaults.items() if default is not None} | given


def _in_format(value: Any, options: list[Schema]) -> Any:
    for name in (part_of(option, "format", str) for option in options):
        if name == "email" and isinstance(value, str):
            return parseaddr(value)[1] or value
        if name in _FORMATS:
            with suppress(ValueError):
                adapter = _adapter(_FORMATS[name])
                return adapter.dump_python(adapter.validate_python(value), mode="json")
    return value


def schema_forms(schema: Any, root: Schema, seen: set[int]) -> Iterator[Schema]:
    """Yield the schemas that a value may follow, through references and branches, unless they were `seen`."""
    if not isinstance(schema, dict) or id(schema) in seen:
        return
    seen.add(id(schema))
    parts = [part for key in ("anyOf", "oneOf", "allOf") for part in part_of(schema, key, list)]
    if reference := part_of(schema, "$ref", str):
        parts.append(referenced(reference, root))
    if not parts or "properties" in schema:
        yield schema
    for part in parts:
        yield from schema_forms(part, root, seen)


def referenced(reference: str, root: Schema) -> Schema:
    """Return what a `$ref` points to. One that leads nowhere admits anything."""
    found = root if reference.startswith("#") else {}
    for key in reference.split("/")[1:]:
        found = part_of(found, key.replace("~1", "/").replace("~0", "~"), dict)
    return found


def part_of(schema: Schema, key: str, kind: type) -> Any:
    """A server's schema may hold anything."""
    return found if isinstance(found := schema.get(key), kind) else kind()


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
