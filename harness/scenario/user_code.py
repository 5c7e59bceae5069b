"""Imports the functions and classes that a scenario names, and finds the files whose edits play its episodes again."""

import ast
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from .._core import Origin, describe, digest, file_digest, suggest

T = TypeVar("T")


def import_function(reference: str, origin: Origin) -> Callable[..., Any]:
    source, colon, name = reference.rpartition(":")
    if not (colon and source and name):
        raise origin.error(f'expected file.py:function or package.module:function, not "{reference}".')
    module = _module(source, origin)
    if not callable(function := getattr(module, name, None)):
        known = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise origin.error(f'{source} has no function "{name}".{suggest(name, known)}')
    return function


def import_class(reference: str, base: type[T], origin: Origin) -> tuple[type[T], Path]:
    """Return the subclass of `base` that `FILE.py:NAME` names, and that file."""
    source, _, name = reference.rpartition(":")
    if not (source.endswith(".py") and name):
        raise origin.error(f'expected FILE.py:NAME, with the name of a class in that file, not "{reference}".')
    module = _module(source, origin)
    classes = {key: value for key, value in vars(module).items() if isinstance(value, type) and issubclass(value, base)}
    if (found := classes.get(name, base)) is base:
        hint = suggest(name, [key for key, value in classes.items() if value is not base])
        raise origin.error(f'{source} has no subclass of {base.__name__} that is named "{name}".{hint}')
    if inspect.isabstract(found):
        raise origin.error(f"{reference} must define {', '.join(sorted(vars(found)['__abstractmethods__']))}.")
    return found, origin.folder / source


def import_file(file: Path) -> None:
    """Let another process unpickle the classes of a file. It can only if its copy of the file is the same."""
    _module(str(file), Origin())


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


def code_digests(file: Path) -> list[str]:
    """Return the digests of a file and, for Python, of the project's own modules that it imports, at any depth."""
    first, *others = code_files(file)
    return [file_digest(first), *sorted(map(file_digest, others))]


def code_files(file: Path) -> list[Path]:
    """Return a file, and then the modules that `code_digests` covers."""
    file = file.resolve()
    package = file.parent
    while (package / "__init__.py").is_file() and package != package.parent:
        package = package.parent
    roots = list(dict.fromkeys([file.parent, package, Path.cwd(), Path.cwd() / "src"]))
    found, waiting = {file}, [file]
    while waiting:
        new = set(_imported(waiting.pop(), roots)) - found
        found |= new
        waiting += new
    return [file, *sorted(found - {file})]


def named_files(arguments: Iterable[str], folder: Path) -> list[Path]:
    """Return the files that a command line names: also as `--config=FILE`, `-m MODULE` or in a line for a shell."""
    words = [word for argument in arguments for word in (argument, argument.partition("=")[2], *argument.split())]
    modules = [f"{word.replace('.', '/')}{end}" for word in words for end in (".py", "/__main__.py")]
    paths = [*(folder / name for name in (*words, *modules)), *(folder / "src" / name for name in modules)]
    # Path.is_file raises on a name that is too long.
    return list(filter(os.path.isfile, dict.fromkeys(paths)))


def neighbours(file: Path) -> set[Path]:
    """Return the modules beside a file that it imports."""
    return {path for path in _imported(file, [file.parent]) if path.parent == file.parent and path.stem != "__init__"}


def _imported(file: Path, roots: list[Path]) -> Iterator[Path]:
    try:
        nodes = ast.walk(ast.parse(file.read_bytes())) if file.suffix == ".py" else ()
    except (SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (path for each in node.names for path in _files_of(each.name, roots))
        elif isinstance(node, ast.ImportFrom):
            starts = list(file.parents[node.level - 1 : node.level]) if node.level else roots
            yield from (path for each in node.names for path in _files_of(f"{node.module or ''}.{each.name}", starts))


def _files_of(module: str, roots: list[Path]) -> Iterator[Path]:
    for folder in roots:
        for part in filter(str.isidentifier, module.split(".")):
            yield from filter(Path.is_file, [folder / f"{part}.py", folder / part / "__init__.py"])
            folder = folder / part
