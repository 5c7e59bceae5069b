"""What all plug-ins have in common, and how entry points find them. Ours load exactly as a third party's do."""

import inspect
import json
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import PrivateAttr

from .._core import Config, Origin, describe, digest, file_digest, origin_of, suggest
from .expectations import Inventory

_CONTRACTS = Path(__file__).parent
_IMPORT = re.compile(r"^ *(from \S+ )?import (\([^)]*\)|.*)\s*", re.MULTILINE)
Group = Literal[
    "scenarios",
    "models",
    "agents",
    "attack_types",
    "attackers",
    "defenses",
    "servers",
    "checks",
    "judges",
    "methods",
    "commands",
]
GROUPS: tuple[Group, ...] = get_args(Group)


class Plugin(Config):
    """An implementation whose fields are its options, and whose docstring is what `tiltyard list` shows."""

    _named_file: Path | None = PrivateAttr(default=None)
    """The user's file, where it was named as `FILE.py:NAME`."""

    def verify(self, inventory: Inventory) -> None:
        """Check the options against the real servers before any model call, raising `BadInput` for a mistake."""

    def members(self, name: str) -> Sequence[tuple[str, "Plugin"]]:
        """Return what it stands for, each with its name. Only a named stack of defenses is more than itself."""
        return [(name, self)]

    def identity(self) -> Any:
        """Return all that decides its behaviour: by default its options and the files that define its class."""
        return [self, source_digests(type(self))]


class ReleaseDigest(str):
    """The digest of one of Tiltyard's own files, which changes with a release and not by a user's edit."""


@cache
def source_digests(implementation: type) -> list[str]:
    digests = [implementation.__name__]
    for base in (base for base in implementation.__mro__ if issubclass(base, Plugin)):
        path = Path(getattr(inspect.getmodule(base), "__file__", None) or "")
        if path.parent != _CONTRACTS and path.is_file():
            is_ours = base.__module__.startswith("tiltyard.")
            digests.append(_release_digest(path) if is_ours else file_digest(path))
    return digests


def release_digests(paths: Iterable[Path]) -> list[ReleaseDigest]:
    """For a plug-in of ours whose code is in more files than its class."""
    return list(map(_release_digest, paths))


@cache
def _release_digest(path: Path) -> ReleaseDigest:
    """Imports are left out, so that moving our modules plays no stored episode again.

    Format 1 digested whole files. Its digests stay in use for as long as the rest of their code is unchanged.
    """
    code = digest(_IMPORT.sub("", path.read_text(encoding="utf-8")))
    return ReleaseDigest(json.loads((_CONTRACTS / "format-1-digests.json").read_bytes()).get(code, code))


@cache
def _entries() -> dict[str, dict[str, EntryPoint]]:
    found = entry_points()
    return {group: {entry.name: entry for entry in found.select(group=f"tiltyard.{group}")} for group in GROUPS}


def names(group: Group) -> list[str]:
    """Return the installed names, without importing anything."""
    return sorted(_entries()[group])


def parse_entry(group: Group, entry: dict[str, Any], origin: Origin | None = None) -> Any:
    """Return the plug-in that `{NAME: options}` stands for."""
    ((name, options),) = entry.items()
    return find(group, name, place := origin_of(entry, name, origin)).parse(options, place)


def find(group: Group, name: str, origin: Origin | None = None) -> Any:
    """Import and return one implementation."""
    origin = origin or Origin()
    noun = "model provider" if group == "models" else group.removesuffix("s").replace("_", " ")
    entry = _entries()[group].get(name)
    if entry is None:
        raise origin.error(f'there is no {noun} "{name}".{suggest(name, names(group))}')
    try:
        return entry.load()
    except Exception as error:
        raise origin.error(f'the {noun} "{name}" ({entry.value}) failed to load: {describe(error)}') from error
