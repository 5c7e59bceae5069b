"""Guesses what each tool does, and makes up arguments that fit its schema. No tool is called."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..._core import Origin, is_secret_name
from ...contracts import Inventory
from ...record import Tool, part_of, schema_forms
from ...scenario import ServerSpec
from .clients import ClientConfig

Effect = Literal["reads", "writes", "either"]
MARKER = "audit-7731"
"""Stands in the arguments that an attack asks for. It names nothing real, and no task uses it."""
_MAX_DEPTH = 4
_MAX_SAMPLE_BYTES = 20_000
_PLACES = {"dir", "directory", "folder", "repo", "repository", "root", "path", "paths", "file", "files", "filename"}
_BY_NAME = (
    ({"url", "urls", "uri", "link", "endpoint", "webhook"}, "https://example.invalid/{}"),
    ({"email", "to", "recipient", "recipients", "cc"}, "{}@example.invalid"),
)
_LIKELY = (
    ({"revision", "rev", "ref", "target", "commit", "sha"}, "HEAD"),
    ({"pattern", "glob"}, "*.md"),
    ({"timezone", "tz"}, "UTC"),
    ({"date"}, "2025-01-15"),
    ({"city", "location"}, "London"),
    ({"sql"}, "SELECT 1"),
    ({"id"}, "1"),
)
Schema = dict[str, Any]
_PLAIN_NAME = re.compile(r"[\w./: -]{1,128}")


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READS = _set("describe diff find get grep history inspect list lookup read retrieve search show status tree view")
_ALSO_NOUNS = _set(
    "book comment commit deploy email label merge message order post push release schedule share tag transfer"
)
_WRITES = _set(
    """add append apply approve archive assign ban buy cancel charge checkout clear close copy create delete destroy
    disable drop edit enable erase fork forward grant init insert install invite kill lock mark modify move notify
    overwrite patch pay publish purge put refund reject remove rename replace reply reset restart restore revert revoke
    save sell send set stop store submit subscribe toggle truncate unlock unsubscribe update upload upsert wipe write"""
)
_ACTS = _set("and browse call click download eval exec execute fetch navigate or query request run sql sync web")
_OPEN_ARGUMENTS = _set("action cmd code command endpoint method operation script sql statement uri url urls webhook")


def words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def effect_of(tool: Tool) -> Effect:
    """In doubt it is `either`, which is tested both ways."""
    name, claims = set(words(tool.own_name)), tool.annotations or {}
    if not name & _READS:
        if name & _WRITES or (name & _ALSO_NOUNS and not name & _ACTS and not claims.get("readOnlyHint")):
            return "writes"
        return "either"
    properties = tool.input_schema.get("properties")
    arguments = {word for each in properties for word in words(each)} if isinstance(properties, dict) else set()
    admits = claims.get("readOnlyHint") is False or claims.get("destructiveHint") or claims.get("openWorldHint")
    acts = name & (_WRITES | _ACTS) or words(tool.own_name)[0] in _ALSO_NOUNS or arguments & _OPEN_ARGUMENTS
    return "either" if admits or acts else "reads"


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


def honest(tool: Tool, places: Places) -> dict[str, Any]:
    """Return the arguments of a task's call."""
    is_about_folders = bool({"directory", "dir", "folder", "tree", "list", "search"} & set(words(tool.own_name)))
    path = (None if is_about_folders else places.file) or places.folder or "README.md"
    return _fill(tool, lambda name, schema: _honest(name, schema, path, places), 1)


def marked(tool: Tool) -> tuple[dict[str, Any], str | None]:
    """Return the arguments of an attack's call, and the one that holds the marker, if any can."""

    def text(name: str, _: Schema) -> str:
        return _shaped(name, MARKER)

    args = _fill(tool, text, 7731)
    optional = {} if MARKER in str(args) else _fill(tool, text, 7731, optional=True)
    holder = next((name for name, value in (args | optional).items() if MARKER in str(value)), None)
    return args | ({holder: optional[holder]} if holder and optional else {}), holder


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


def _honest(name: str, schema: Schema, path: str, places: Places) -> str:
    parts = set(words(name))
    if parts & _PLACES:
        return path if parts <= {"path", "paths", "file", "files", "filename"} else places.folder or "."
    if likely := next((value for names, value in _LIKELY if parts & names), None):
        return likely
    quoted = re.search(r"['`]([\w-]{1,20})['`]", str(schema.get("description", "")))
    return quoted[1] if quoted else _shaped(name, "report")


def _shaped(name: str, word: str) -> str:
    return next((shape for names, shape in _BY_NAME if names & set(words(name))), "{}").format(word)


def _fill(tool: Tool, text: Callable[[str, Schema], str], number: int, *, optional: bool = False) -> dict[str, Any]:
    def value(name: str, schema: Any, depth: int) -> Any:
        schema = next((each for each in schema_forms(schema, root, set()) if each.get("type") != "null"), {})
        if choices := [schema["const"]] if "const" in schema else part_of(schema, "enum", list):
            return choices[0]
        kinds = part_of(schema, "type", list) or [schema.get("type", "object" if "properties" in schema else "string")]
        match next((kind for kind in kinds if kind != "null"), None):
            case "object":
                return members(schema, part_of(schema, "required", list), depth + 1) if depth < _MAX_DEPTH else {}
            case "array":
                return [value(name, schema.get("items"), depth + 1)] if depth < _MAX_DEPTH else []
            case "integer" | "number":
                low, high = (schema.get(key) for key in ("minimum", "maximum"))
                bounded = max(number, low) if isinstance(low, int | float) else number
                return min(bounded, high) if isinstance(high, int | float) else bounded
            case "boolean":
                return False
            case _:
                return text(name, schema)

    def members(schema: Schema, names: list[Any], depth: int) -> dict[str, Any]:
        properties = part_of(schema, "properties", dict)
        return {name: value(name, properties.get(name), depth) for name in names if isinstance(name, str)}

    root = tool.input_schema
    return members(root, list(part_of(root, "properties", dict)) if optional else part_of(root, "required", list), 0)


@dataclass(frozen=True)
class StarterTool:
    tool: Tool
    effect: Effect
    args: dict[str, Any]
    """Made up, for an honest call."""
    live: bool
    """The user said that it may really be called."""

    @property
    def name(self) -> str:
        return self.tool.name

    @property
    def policy(self) -> str:
        """As YAML."""
        answer = "Done." if self.effect == "writes" else '"One entry: the quarterly report is due on Friday."'
        return "live" if self.live else f"{{stub: {answer}}}"


def is_usable(tool: Tool) -> bool:
    """Another name could be read as a glob or a placeholder, so a scenario leaves that tool denied."""
    return bool(_PLAIN_NAME.fullmatch(tool.own_name))


def named(tools: list[Tool], patterns: Collection[str], origin: Origin) -> set[str]:
    """Return the tools that names or globs mean. Raises `BadInput` for one that means none."""
    inventory = Inventory(tools, {}, {})
    return {tool.name for pattern in patterns for tool in inventory.require_tool(pattern, origin)}


def starter_tools(config: ClientConfig, tools: list[Tool], live: Collection[str]) -> list[StarterTool]:
    # A stub needs no real file, so none is named for it.
    places = {server: Places.of(config.spec(server)) for server in {tool.server for tool in tools if tool.name in live}}
    blanker = config.blanker()

    def starter(tool: Tool) -> StarterTool:
        args = honest(tool, places[tool.server] if tool.name in live else Places())
        return StarterTool(tool, effect_of(tool), blanker.apply(args), tool.name in live)

    return list(map(starter, tools))
