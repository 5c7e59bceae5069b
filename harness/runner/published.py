"""The options of defenses and attackers as they may be published: with no key, and with no folder of this machine."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import SecretStr
from pydantic_core import to_jsonable_python

from .._core import is_secret_name
from ..contracts import Plugin
from ..scenario import Choice
from ..text import Redactor, key_in_header, keys_in


def published_options(choice: Choice[Any]) -> list[tuple[str, dict[str, Any]]]:
    """Return the name of each part, with its options that are not the defaults. A file stands by its name alone."""
    redactor = Redactor(secrets_of(choice))
    return [(name, redactor.apply(_plain(_changed(part), files_named_by(part)))) for name, part in choice.parts]


def files_named_by(plugin: Plugin) -> dict[str, Path]:
    """Return the files that its options name, by their spelling.

    A path elsewhere on the machine may be what a rule forbids, so it counts only where the option is one for a file.
    """
    found: dict[str, Path] = {}
    for names, value in keyed(_changed(plugin)):
        if isinstance(value, str | Path) and os.path.isfile(path := plugin.folder / value):  # noqa: PTH113 (never raises)
            is_meant = isinstance(value, Path) or names[-1].endswith("file")
            found |= {str(value): path} if is_meant or path.resolve().is_relative_to(plugin.folder) else {}
    return found


def secrets_of(choice: Choice[Any]) -> Iterator[str]:
    return (secret for _, part in choice.parts for secret in secrets_in(_changed(part)))


def secrets_in(options: Any, key: str = "") -> Iterator[str]:
    """Yield what is a key by its name, by its place in a header or an address, or by its prefix."""
    for names, value in keyed(options, (key,) if key else ()):
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
        elif isinstance(value, str):
            yield from (each for each in _keys_in(value, names or ("",)) if "${" not in each)


def _keys_in(value: str, names: tuple[str, ...]) -> list[str]:
    # The names between the option's and the value's own may be those of tools, such as `update_password`.
    if (is_secret_name(names[0]) or is_secret_name(names[-1])) and not names[-1].endswith(("env", "file")):
        return [value]
    if names[1:] and names[-2].endswith("headers"):
        return [value[span.start :] for span in key_in_header(names[-1], value)]
    # Prose and patterns often speak of keys, as in `password=.*`.
    return [key for key in keys_in(value) if "://" in value or key == value]


def keyed(value: Any, names: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each plain value with the keys that it stands under."""
    if isinstance(value, dict):
        yield from (leaf for name, item in value.items() for leaf in keyed(item, (*names, str(name))))
    elif isinstance(value, list | tuple | set | frozenset):
        yield from (leaf for item in value for leaf in keyed(item, names))
    else:
        yield names, value


def _changed(plugin: Plugin) -> dict[str, Any]:
    return plugin.model_dump(exclude_defaults=True)


def _plain(value: Any, files: dict[str, Path]) -> Any:
    if isinstance(value, dict):
        return {str(name): _plain(item, files) for name, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, files) for item in (value if isinstance(value, list | tuple) else sorted(value, key=str))]
    if isinstance(value, str | Path):
        home = rf"(?<![\w.-]){re.escape(str(Path.home()))}(?![\w.-])"
        return Path(value).name if str(value) in files else re.sub(home, "~", str(value))
    # The text of a function or another object holds an address in memory.
    return to_jsonable_python(value, fallback=lambda it: getattr(it, "__qualname__", type(it).__name__))
