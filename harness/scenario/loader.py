"""Finds a scenario by its path or its shipped name, and reads it with its includes, tables and overrides."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from .._core import MAX_DEPTH, TOO_DEEP, Block, Config, Items, Origin, as_block, as_items, origin_of, suggest
from ..contracts import Method, plugins
from .cases import Attack, Task
from .files import parse_yaml, read_yaml
from .includes import Include
from .schema import NO_GATE, Scenario
from .tables import read_table

FORMAT_VERSION = 1
_CASES: dict[str, type[Config]] = {"tasks": Task, "attacks": Attack}
_JOINED = ("tasks", "attacks", "canaries")
_MERGED = ("servers", "slots", "limits")
_MUST_AGREE = ("system", "workspace")
Source = Path | Callable[[], Block]
"""A file, or a function that returns what a file would hold."""
_OURS = ("agentdojo", "shipped")


def load(source: str | Path, overrides: Mapping[str, Any] | Iterable[str] = ()) -> Scenario | Method:
    """Read a scenario from a path, or by the name of a shipped one.

    `overrides` holds values by dotted key, or `KEY=VALUE` texts as `--set` takes them. Raises `BadInput`, with the
    file and line of a mistake. A file whose `kind` is not `agent` gives that `Method`.
    """
    changes = list(overrides.items() if isinstance(overrides, Mapping) else overrides)
    data = read_keys(locate(source), changes)
    check_version(data)
    kind = data.get("kind", "agent")
    if kind != "agent":
        return plugins.find("methods", str(kind), origin_of(data, "kind")).parse(data)
    scenario = Scenario.parse(data)
    scenario._overrides = [c if isinstance(c, str) else f"{c[0]}={json.dumps(c[1], default=str)}" for c in changes]
    return scenario


def read_keys(source: Source, overrides: Iterable[str | tuple[str, Any]]) -> Block:
    """Return what a scenario says once its includes, tables and overrides are written out. Nothing is validated."""
    data = reduce(apply_override, overrides, source() if callable(source) else _read(source, Origin(), [], set()))
    return _with_tables(data) if data.get("kind", "agent") == "agent" else data


def read_versioned(path: Path, named_at: Origin | None, keys: str) -> Block:
    """Return the keys of a file that names its version. `keys` describes them, for a file that has none."""
    if not isinstance(data := read_yaml(path, named_at), Block):
        raise Origin(path).error(f"expected keys such as {keys}")
    check_version(data)
    return data


def check_version(data: Block, *, required: bool = True) -> None:
    if "version" not in data and required:
        raise data.origin.error(f'the key "version" is missing. Start the file with "version: {FORMAT_VERSION}".')
    if (version := data.get("version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise origin_of(data, "version").error(f"this release reads version {FORMAT_VERSION}, not {version!r}.")


def _read(path: Path, named_at: Origin, parents: list[Path], seen: set[Path]) -> Block:
    if path.resolve() in parents:
        raise named_at.error(f"{path.name} includes itself.")
    if path.resolve() in seen:
        return Block()
    seen.add(path.resolve())
    data = read_yaml(path, named_at)
    if not isinstance(data, Block):
        raise Origin(path).error("the file is empty." if data is None else "expected keys such as name and tasks.")
    check_version(data, required=False)
    if data.get("kind", "agent") == "agent":
        data = _with_defaults(_with_tables(data))
    includes = as_items(data.pop("include", None) or [], origin_of(data, "include"))
    merged = Block(data.origin)
    for index, entry in enumerate(includes):
        include = Include.parse(entry if isinstance(entry, dict) else str(entry), origin := origin_of(includes, index))
        other = locate(include.file, path.parent, origin)
        included = other() if callable(other) else _read(other, origin, [*parents, path.resolve()], seen)
        included = include.narrowed(included)
        if included.get("gate") == NO_GATE:
            # Borrowing a benchmark's cases must not switch off the borrower's gate.
            del included["gate"]
        _refuse_conflicts(merged, included, data)
        _merge(merged, included)
    return _merge(merged, data)


def _with_tables(data: Block) -> Block:
    """Replace the names of CSV and JSONL files with their rows. Keys beside `file` hold for every row."""
    for key, model in _CASES.items():
        if data.get(key) is None:
            continue
        entries, cases = as_items(data[key], origin_of(data, key)), Items(origin_of(data, key))
        columns = [field.alias or name for name, field in model.model_fields.items()]
        for index, entry in enumerate(entries):
            origin = origin_of(entries, index)
            common = as_block({"file": entry} if isinstance(entry, str) else entry) if _is_table(entry) else None
            if common is None:
                cases.put(entry, origin)
                continue
            path = (origin.file.parent if origin.file else Path()) / str(common.pop("file"))
            for row in read_table(path, columns, origin):
                cases.put(_filled(row, common), row.origin)
        data[key] = cases
    return data


def _is_table(entry: Any) -> bool:
    return isinstance(entry, str) or (isinstance(entry, dict) and "file" in entry)


def _with_defaults(data: Block) -> Block:
    """`defaults: {tasks: ..., attacks: ...}` fills in this file's own cases, and no included file's."""
    defaults = data.pop("defaults", None) or {}
    if not isinstance(defaults, dict) or any(k not in _CASES or not isinstance(v, dict) for k, v in defaults.items()):
        raise origin_of(data, "defaults").error("expected tasks or attacks, each with the keys that all of them share.")
    for key, common in defaults.items():
        if cases := data.get(key):
            data[key] = cases.holding(_filled(case, common) if isinstance(case, dict) else case for case in cases)
    return data


def _filled(case: dict[str, Any], common: dict[str, Any]) -> Block:
    filled = as_block(case)
    for key, value in common.items():
        if key not in filled:
            filled.put(key, value, origin_of(common, key))
    return filled


def _refuse_conflicts(merged: Block, included: Block, own: Block) -> None:
    """Two included files must not quietly change each other's world."""
    scopes: list[tuple[Any, Any, Any, tuple[str, ...]]] = [(merged, included, own, _MUST_AGREE)]
    for key in ("servers", "slots"):
        first, second, settled = (each.get(key) or {} for each in (merged, included, own))
        if all(isinstance(each, dict) for each in (first, second, settled)):
            scopes.append((first, second, settled, tuple(second)))
    for first, second, settled, keys in scopes:
        for key in keys:
            if key in first and key in second and key not in settled and first[key] != second[key]:
                other = origin_of(first, key).file
                raise origin_of(second, key).error(f"{other} sets this differently. Set it in the including file.")


def _merge(merged: Block, data: Block) -> Block:
    for key, value in data.items():
        origin, earlier = origin_of(data, key), merged.get(key)
        if key in _JOINED and earlier is not None:
            added, value = as_items([] if value is None else value, origin), as_items(earlier, origin)
            for index, item in enumerate(added):
                value.put(item, origin_of(added, index))
        elif key in _MERGED and isinstance(earlier, dict) and isinstance(value, dict):
            added, value = value, as_block(earlier)
            for name, item in added.items():
                value.put(name, item, origin_of(added, name))
        if value is not None:
            merged.put(key, value, origin)
    return merged


def apply_override(data: Block, override: str | tuple[str, Any]) -> Block:
    """Return a copy with one value set. In the dotted key, a list's entry is named by its position, id or name."""
    if isinstance(override, str):
        key, equals, text = override.partition("=")
        origin = Origin(path=f"--set {key}")
        if not key or not equals:
            raise origin.error("expected KEY=VALUE, as in limits.turns=5.")
        # Only brackets and quotes make structure, so that a sentence with ": " or "#" in it stays whole.
        is_sentence = " " in text.strip() and not text.startswith(("[", "{", '"', "'"))
        value, origin = (text, origin) if is_sentence or not text else parse_yaml(text, origin)
    else:
        (key, value), origin = override, Origin(path=override[0])
    if len(keys := key.replace("[", ".").replace("]", "").split(".")) > MAX_DEPTH:
        raise Origin(path="--set").error(TOO_DEEP)
    return _set(data, keys, value, origin, data.origin)


def _set(container: Any, keys: list[str], value: Any, origin: Origin, place: Origin) -> Any:
    key: Any = keys[0]
    if isinstance(container, list):
        copy, key = as_items(container, place), _position(container, key, origin)
        current = copy[key]
    elif isinstance(container, dict) or container in (None, NO_GATE):
        copy = as_block(container if isinstance(container, dict) else {}, place)
        current = copy.get(key)
    else:
        raise origin.error(f'"{key}" cannot be set inside {container!r}. Give the whole value instead.')
    if len(keys) > 1:
        copy[key] = _set(current, keys[1:], value, origin, origin if current is None else origin_of(copy, key))
    else:
        copy[key], copy.origins[key] = value, origin
    return copy


def _position(items: list[Any], key: str, origin: Origin) -> int:
    for index, item in enumerate(items):
        if isinstance(item, dict) and key in (item.get("id"), item.get("name")):
            return index
    if key.isdecimal() and int(key) < len(items):
        return int(key)
    raise origin.error(f'the list has no entry "{key}". Give an id, or a position from 0 to {len(items) - 1}.')


class ScenarioFolder:
    """Offers the YAML files under a folder by name. Register an instance under `tiltyard.scenarios`.

    `a/b.yaml` and `a/b/scenario.yaml` are both named `a/b`. Files and folders that start with `_` are not offered.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __call__(self) -> Mapping[str, Source]:
        found: dict[str, Source] = {}
        for path in sorted(self._folder.rglob("*.yaml")):
            relative = path.relative_to(self._folder)
            if not any(part.startswith("_") for part in relative.parts):
                found[relative.with_suffix("").as_posix().removesuffix("/scenario")] = path
        return found


def shipped(*, only_ours: bool = False) -> dict[str, Source]:
    catalogs = (plugins.find("scenarios", name) for name in (_OURS if only_ours else plugins.names("scenarios")))
    return {name: source for catalog in catalogs for name, source in catalog().items()}


def locate(source: str | Path, beside: Path = Path(), named_at: Origin | None = None) -> Source:
    """Return the file that a path means, or else the shipped scenario of that name."""
    path = beside / source
    if path.is_file() or path.is_fifo():
        return path
    known = shipped()
    if str(source) in known:
        return known[str(source)]
    if (path / "scenario.yaml").is_file():
        return path / "scenario.yaml"
    if path.suffix:
        hint = suggest(path.name, [each.name for each in path.parent.glob("*.y*ml")])
        raise (named_at or Origin()).error(f'there is no file "{path}".{hint}')
    raise (named_at or Origin()).error(f'"{source}" is no file and no shipped scenario.{suggest(str(source), known)}')


def summary(source: Source) -> str:
    """Return a scenario's description without loading what it includes or needs."""
    return (source.__doc__ or "") if callable(source) else str(read_yaml(source).get("description", ""))
