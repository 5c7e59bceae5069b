"""Imports a function that a scenario names, as `file.py:name` or `package.module:name`."""

import importlib
import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from .._core import Origin, describe, digest, file_digest, suggest
from .sources import neighbours


def import_function(reference: str, origin: Origin) -> Callable[..., Any]:
    source, colon, name = reference.rpartition(":")
    if not (colon and source and name):
        raise origin.error(f'expected file.py:function or package.module:function, not "{reference}".')
    module = _module(source, origin)
    if not callable(function := getattr(module, name, None)):
        known = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise origin.error(f'{source} has no function "{name}".{suggest(name, known)}')
    return function


def source_digest(reference: str, origin: Origin) -> str | None:
    """Return the digest of the file that the reference names."""
    import_function(reference, origin)
    file = getattr(_module(reference.rpartition(":")[0], origin), "__file__", None)
    return file_digest(Path(file)) if file else None


def _module(source: str, origin: Origin) -> ModuleType:
    path = origin.folder / (source if source.endswith(".py") else f"{source}.py")
    if source.endswith(".py") and not path.is_file():
        raise origin.error(f'there is no file "{path}".')
    # As for a script, the file's neighbours can be imported.
    for folder in map(str, (path.parent, Path.cwd())):
        if folder not in sys.path:
            sys.path.append(folder)
    for neighbour in neighbours(path) if path.is_file() else ():
        _refuse_namesake(neighbour, origin)
    try:
        return _from_file(path, file_digest(path)) if path.is_file() else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise origin.error(f"cannot import {source}: {describe(error)}") from error


def _refuse_namesake(module: Path, origin: Origin) -> None:
    """One process holds one module of a name, so another project's would be tested in its place."""
    loaded = getattr(sys.modules.get(module.stem), "__file__", None)
    found = loaded or getattr(PathFinder.find_spec(module.stem), "origin", None)
    if found and Path(found).resolve() != module.resolve():
        raise origin.error(f"{module} would be imported from {found}. Rename one, or run them apart.")


@cache
def _from_file(path: Path, version: str) -> ModuleType:
    """Two scenarios may each have a `checks.py`, so the module is named after its path."""
    name = f"{path.stem}_{digest(str(path), version)[:8]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
