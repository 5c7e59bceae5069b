"""Copies parts of a scenario file so that their paths hold from another folder."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._core import Origin, origin_of

Keys = tuple[str, ...]


@dataclass(frozen=True)
class Spelled:
    """A number or boolean as it was typed, since `1.50` is other text than `1.5`."""

    text: str


def moved(value: Any, origin: Origin, folder: Path, keys: Keys = ()) -> Any:
    """`keys` lead from the top of the file to `value`."""
    if isinstance(value, dict):
        copy = {key: moved(item, origin_of(value, key, origin), folder, (*keys, key)) for key, item in value.items()}
        starts_a_program = "command" in value and (
            keys[:-1] == ("servers",) or keys in (("agents",), ("agents", "command"))
        )
        if starts_a_program and not isinstance(value["command"], dict):
            start = _relative(str(value.get("cwd") or "."), getattr(value, "origin", origin).folder, folder)
            copy = {key: item for key, item in copy.items() if key != "cwd"} | ({} if start == "." else {"cwd": start})
        return copy
    if isinstance(value, list):
        return [moved(item, origin_of(value, index, origin), folder, keys) for index, item in enumerate(value)]
    if isinstance(value, str):
        return _text(value, origin.folder, folder, keys) if keys else value
    return value if origin.typed is None else Spelled(origin.typed)


def _text(text: str, old: Path, new: Path, keys: Keys) -> str:
    if keys[-2:] == ("workspace", "copy") or (keys[0], keys[-1]) == ("agents", "watch"):
        return _relative(text, old, new)
    if keys[-1] in ("python", "langchain", "function", "agents"):
        source, _, function = text.rpartition(":")
        file = source if source.endswith(".py") else f"{source}.py"
        return f"{_relative(file, old, new)}:{function}" if _is_file(old, file) else text
    if keys[-1] in ("model", "models") and text.startswith("hf/") and os.path.isdir(old / text[3:]):  # noqa: PTH112
        return f"hf/{_relative(text[3:], old, new)}"
    if keys[-1] == "token_command" and old != new:
        return " ".join(_relative(word, old, new) if _is_file(old, word) else word for word in text.split(" "))
    return _relative(text, old, new) if keys[0] == "defenses" and _is_file(old, text) else text


def _is_file(folder: Path, name: str) -> bool:
    return os.path.isfile(folder / name)  # noqa: PTH113 (Path.is_file raises on a name that is too long)


def _relative(name: str, old: Path, new: Path) -> str:
    if old == new or name.startswith(("${", "~")) or Path(name).is_absolute():
        return name
    try:
        return Path(os.path.relpath(old / name, new)).as_posix()
    except ValueError:
        # On another drive.
        return (old / name).as_posix()
