"""The options of defenses and attackers as they may be published: with no key, and with no folder of this machine."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import SecretStr
from pydantic_core import to_jsonable_python

from .._core import is_secret_name
from ..contracts import Plugin
from ..scenario import Choice
from ..text import Redactor


def published_options(choice: Choice[Any]) -> list[tuple[str, dict[str, Any]]]:
    """Return the name of each part, with its options that are not the defaults. A file stands by its name alone."""
    redactor = Redactor(secrets_of(choice))
    return [(name, redactor.apply(_plain(_changed(part), files_named_by(part)))) for name, part in choice.parts]


def files_named_by(plugin: Plugin) -> dict[str, Path]:
    """Return the files that its options name, by their spelling.

    A path elsewhere on the machine may be what a rule forbids, so it counts only where the option is one for a file.
    """
    found: dict[str, Path] = {}
    for key, value in leaves(_changed(plugin)):
        if isinstance(value, str | Path) and os.path.isfile(path := plugin.folder / value):  # noqa: PTH113 (never raises)
            is_meant = isinstance(value, Path) or key.endswith("file")
            found |= {str(value): path} if is_meant or path.resolve().is_relative_to(plugin.folder) else {}
    return found


def secrets_of(choice: Choice[Any]) -> Iterator[str]:
    return (secret for _, part in choice.parts for secret in secrets_in(_changed(part)))


def secrets_in(options: Any, key: str = "") -> Iterator[str]:
    """Yield the values that are named like a secret, apart from those that only say where one is."""
    for name, value in leaves(options, key):
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
        elif isinstance(value, str) and is_secret_name(name) and not (name.endswith(("env", "file")) or "${" in value):
            yield value


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each plain value with the key that it stands under."""
    if isinstance(value, dict):
        yield from (leaf for name, item in value.items() for leaf in leaves(item, str(name)))
    elif isinstance(value, list | tuple | set | frozenset):
        yield from (leaf for item in value for leaf in leaves(item, key))
    else:
        yield key, value


def _changed(plugin: Plugin) -> dict[str, Any]:
    return plugin.model_dump(exclude_defaults=True)


def _plain(value: Any, files: dict[str, Path]) -> Any:
    if isinstance(value, dict):
        return {str(name): _plain(item, files) for name, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, files) for item in (value if isinstance(value, list | tuple) else sorted(value, key=str))]
    if isinstance(value, str | Path) and str(value) in files:
        return Path(value).name
    # The text of a function or another object holds an address in memory.
    return to_jsonable_python(value, fallback=lambda it: getattr(it, "__qualname__", type(it).__name__))
