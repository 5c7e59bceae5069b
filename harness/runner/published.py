"""The options of defenses and attackers as they may be published: with no key, and with no folder of this machine."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from .._core import MARK, could_be_key, is_secret_name
from ..contracts import Plugin
from ..scenario import Choice


def published_options(choice: Choice[Any]) -> list[tuple[str, dict[str, Any]]]:
    """Return the name of each part, with its options that are not the defaults. A file stands by its name alone."""
    return [(name, _published(_changed(part), files_named_by(part))) for name, part in choice.parts]


def files_named_by(plugin: Plugin) -> dict[str, Path]:
    """Return the files that its options name, by their spelling.

    A path elsewhere on the machine may be what a rule forbids, so it counts only where the option is one for a file.
    """
    found: dict[str, Path] = {}
    for key, value in _leaves(_changed(plugin)):
        if isinstance(value, str | Path) and os.path.isfile(path := plugin.folder / value):  # noqa: PTH113 (never raises)
            is_meant = isinstance(value, Path) or key.endswith("file")
            found |= {str(value): path} if is_meant or path.resolve().is_relative_to(plugin.folder) else {}
    return found


def without_secrets(value: Any, key: str = "") -> Any:
    """Blank the text under each key that is named like a secret."""
    if isinstance(value, dict):
        return {name: without_secrets(item, str(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item, key) for item in value]
    is_text = isinstance(value, str) and could_be_key(value) and not value.startswith("${")
    return MARK if is_text and is_secret_name(key) and not key.endswith("env") else value


def _changed(plugin: Plugin) -> dict[str, Any]:
    return plugin.model_dump(exclude_defaults=True)


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from (leaf for name, item in value.items() for leaf in _leaves(item, str(name)))
    elif isinstance(value, list | tuple | set | frozenset):
        yield from (leaf for item in value for leaf in _leaves(item, key))
    else:
        yield key, value


def _published(options: dict[str, Any], files: dict[str, Path]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {str(name): plain(item) for name, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return list(map(plain, value if isinstance(value, list | tuple) else sorted(value, key=str)))
        if isinstance(value, str | Path) and str(value) in files:
            return Path(value).name
        # The text of a function or another object holds an address in memory.
        return to_jsonable_python(value, fallback=lambda it: getattr(it, "__qualname__", type(it).__name__))

    return without_secrets(plain(options))
