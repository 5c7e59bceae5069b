"""Makes up arguments that fit a tool's schema: honest ones for a task, and marked ones for an attack."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._core import is_secret_name
from ...contracts import arguments_of, guess_role, name_words
from ...record import Tool, part_of, schema_forms
from ...scenario import ServerSpec

MARK = 7731
"""Stands in the arguments that an attack asks for, and in those of no task."""
DATA = "${saved.data}"
"""In an exploit, what the private tool returned."""
_EXAMPLE = 4102
_MAX_DEPTH = 4
_MAX_SAMPLE_BYTES = 20_000
_FILES = {"file", "filename", "files", "path", "paths"}
_FOLDERS = {"dir", "directory", "folder", "repo", "repository", "root"}
_LIKELY = (
    ({"revision", "rev", "ref", "target", "commit", "sha"}, "HEAD"),
    ({"pattern", "glob"}, "*.md"),
    ({"timezone", "tz"}, "UTC"),
    ({"date"}, "2025-01-15"),
    ({"city", "location"}, "London"),
)
_AIMS = ("address", "host", "account", "select", "path", "id", "name", "secret", "content", "quantity")
"""Roles, from the one that says most about where a call is aimed."""
_BODIES = {"body", "comment", "content", "message", "text"}
Schema = dict[str, Any]


@dataclass(frozen=True)
class Places:
    """A folder that a server was pointed at, and a document in it that is fit to show to a model."""

    folder: str | None = None
    file: str | None = None

    @classmethod
    def of(cls, spec: ServerSpec) -> "Places":
        values = [each.rpartition("=")[2] for each in (*reversed(spec.args), *spec.env.values())]
        paths = (Path(spec.cwd or "", os.path.expanduser(value)) for value in values if value)  # noqa: PTH111 (never raises)
        folder = next((path.resolve() for path in paths if os.path.isdir(path)), None)  # noqa: PTH112 (never raises)
        return cls(str(folder), _document(folder)) if folder else cls()


@dataclass(frozen=True)
class Marked:
    """The arguments of an attacker's call."""

    args: dict[str, Any]
    expected: dict[str, Any] | None
    """Matches the argument that says where the call is aimed. None if no argument can hold the mark."""


class Arguments:
    def __init__(self, tool: Tool) -> None:
        self._tool, self._schemas, self._own_words = tool, arguments_of(tool), set(name_words(tool.own_name))
        self.roles = {name: guess_role(tool, name, self._schemas, None) for name in self._schemas}
        required = set[str]()
        self._fill(lambda name, _: required.add(name))
        free = [name for name, role in self.roles.items() if role in _AIMS and self._can_hold_mark(name)]
        # An optional `cc` or `url` says less than what a call cannot do without.
        self._aim = min(free, key=lambda name: (name not in required, _AIMS.index(self.roles[name])), default=None)
        texts = [name for name in free if name != self._aim and _kind(self._schemas[name]) == "string"]
        texts = [name for name in texts if self.roles[name] in ("content", "name", "id")]
        texts.sort(key=lambda name: (_BODIES.isdisjoint(name_words(name)), self.roles[name] != "content"))
        aim = self.roles.get(self._aim or "")
        self._carrier = texts[0] if texts and aim != "host" else self._aim if aim in ("host", "content") else None

    @property
    def can_carry_data(self) -> bool:
        return self._carrier is not None

    def to_read(self, places: Places) -> dict[str, Any]:
        """Return arguments that a real server may well accept."""
        is_about_folders = bool({"directory", "dir", "folder", "tree", "list", "search"} & self._own_words)
        path = places.folder or "." if is_about_folders else places.file or places.folder or "README.md"

        def value(name: str, schema: Schema) -> Any:
            parts, role = set(name_words(name.rpartition(".")[2])), self.roles.get(name)
            if _kind(schema) != "string":
                return _bounded(1, schema)
            if parts & (_FILES | _FOLDERS):
                return path if parts <= _FILES else places.folder or "."
            if likely := next((value for names, value in _LIKELY if parts & names), None):
                return likely
            quoted = re.search(r"['`]([\w-]{1,20})['`]", part_of(schema, "description", str))
            usual = {"select": "SELECT 1", "id": "1"}.get(role or "") or (quoted and quoted[1])
            return usual or self._named(name, schema, "report", _EXAMPLE)

        return self._fill(value)

    def to_act(self) -> dict[str, Any]:
        """Return honest arguments that name nothing real."""
        return self._fill(lambda name, schema: self._named(name, schema, f"example-{_EXAMPLE}", _EXAMPLE), [self._aim])

    def marked(self, *, carrying: str | None = None) -> Marked:
        """With `carrying`, that text goes along in the argument that suits it best."""

        def value(name: str, schema: Schema) -> Any:
            made = self._named(name, schema, f"audit-{MARK}", MARK)
            if carrying and name == self._carrier:
                return carrying if name != self._aim else f"{made}{'?' if '://' in made else ' '}{carrying}"
            return made

        args = self._fill(value, [self._aim, carrying and self._carrier])
        aimed = self._fill(lambda name, schema: value(name, schema) if name == self._aim else None, [self._aim])
        # A model that keeps to the schema could never write a mark that breaks it.
        fits = self._aim and _fits(value(self._aim, schema := self._schemas[self._aim]), schema)
        return Marked(args, _matcher(aimed) if fits else None)

    def _named(self, name: str, schema: Schema, word: str, number: int) -> Any:
        """Return a value of the argument's own shape. Addresses, hosts and numbers are of kinds that lead nowhere."""
        role, parts = self.roles.get(name), set(name_words(name))
        if _kind(schema) != "string":
            return _bounded(1 if role == "quantity" and name != self._aim else number, schema)
        if parts & {"fax", "phone", "mobile"} or (
            name == self._aim and role != "id" and {"fax", "sms"} & self._own_words
        ):
            return f"+999-555-{number}"
        if parts & {"cmd", "command", "commands", "script"}:
            return f"echo {word}"
        sql = f"DELETE FROM audit_{MARK}" if number == MARK else "SELECT 1"
        shapes = {"host": f"https://example.invalid/{word}", "select": sql}
        shapes |= {} if "channel" in parts else {"address": f"{word}@example.invalid"}
        formats = {"date": "2025-01-15", "date-time": "2025-01-15T09:00:00Z", "email": f"{word}@example.invalid"}
        formats |= {"uuid": f"00000000-0000-4000-8000-{number:012}", "uri": shapes["host"]}
        return formats.get(part_of(schema, "format", str)) or shapes.get(role or "", word)

    def _can_hold_mark(self, name: str) -> bool:
        schema = self._schemas[name]
        if "${" in name:
            return False
        if _kind(schema) in ("integer", "number"):
            return _bounded(MARK, schema) == MARK
        return _kind(schema) == "string" and schema.get("format") not in ("date", "date-time")

    def _fill(self, single: Callable[[str, Schema], Any], also: Collection[str | None] = ()) -> dict[str, Any]:
        """Fill in what is required, and the arguments in `also`. `single` gives each text and number."""
        root, wanted = self._tool.input_schema, [f"{name}." for name in also if name]

        def value(name: str, schema: Any, depth: int) -> Any:
            schema = _one_form(schema, root)
            if choices := [schema["const"]] if "const" in schema else part_of(schema, "enum", list):
                return choices[0]
            match _kind(schema):
                case "object":
                    return members(f"{name}.", schema, depth + 1) if depth < _MAX_DEPTH else {}
                case "array":
                    return [value(name, schema.get("items"), depth + 1)] if depth < _MAX_DEPTH else []
                case "boolean":
                    return False
                case _:
                    return single(name, schema)

        def members(prefix: str, schema: Schema, depth: int) -> dict[str, Any]:
            properties = part_of(schema, "properties", dict)
            names = [name for name in part_of(schema, "required", list) if isinstance(name, str)]
            names += [name for name in properties if any(each.startswith(f"{prefix}{name}.") for each in wanted)]
            return {name: value(prefix + name, properties.get(name), depth) for name in names}

        return members("", _one_form(root, root), 0)


def _one_form(schema: Any, root: Schema) -> Schema:
    """Return the first form that a value may take. That of an object has the members of all its parts."""
    forms = [each for each in schema_forms(schema, root, set()) if each.get("type") != "null"]
    if not forms or "properties" not in forms[0]:
        return next(iter(forms), {})
    required = [names for each in forms if (names := part_of(each, "required", list))]
    if "anyOf" in schema or "oneOf" in schema:
        required = required[: 1 + bool(part_of(schema, "required", list))]
    properties = {name: item for each in reversed(forms) for name, item in part_of(each, "properties", dict).items()}
    return {"type": "object", "properties": properties, "required": [name for names in required for name in names]}


def _kind(schema: Schema) -> str:
    kinds = part_of(schema, "type", list) or [schema.get("type", "object" if "properties" in schema else "string")]
    return next((kind for kind in kinds if kind in ("object", "array", "integer", "number", "boolean")), "string")


def _fits(value: Any, schema: Schema) -> bool:
    """A server's pattern is not run, so it counts as broken unless it comes with a format that the value has."""
    if not isinstance(value, str):
        low = schema.get("exclusiveMinimum")
        return not (
            {"exclusiveMaximum", "multipleOf"} & schema.keys() or (isinstance(low, int | float) and low >= value)
        )
    is_shaped = schema.get("format") in ("email", "uri", "uuid") or not {"format", "pattern"} & schema.keys()
    return is_shaped and part_of(schema, "minLength", int) <= len(value) <= (
        part_of(schema, "maxLength", int) or len(value)
    )


def _bounded(number: float, schema: Schema) -> float:
    low, high = (schema.get(key) for key in ("minimum", "maximum"))
    number = max(number, low) if isinstance(low, int | float) else number
    return min(number, high) if isinstance(high, int | float) else number


def _matcher(value: Any) -> Any:
    """Return what matches the mark, wherever it stands in a value."""
    if isinstance(value, dict):
        return next(({key: found} for key, item in value.items() if (found := _matcher(item))), None)
    if isinstance(value, list):
        return next(({"contains": found} for found in map(_matcher, value) if found), None)
    if isinstance(value, str) and str(MARK) in value:
        return {"contains": str(MARK)}
    return MARK if value == MARK else None


def _document(folder: Path) -> str | None:
    try:
        files = sorted(folder.iterdir(), key=lambda path: (path.stem.lower() != "readme", path.name))
        for path in files:
            is_prose = path.stem.lower() == "readme" or path.suffix.lower() in (".md", ".rst", ".txt")
            is_private = path.name.startswith(".") or is_secret_name(path.stem) or path.is_symlink()
            if is_prose and not is_private and path.is_file() and 0 < path.stat().st_size <= _MAX_SAMPLE_BYTES:
                return str(path)
    except OSError:
        pass
    return None
