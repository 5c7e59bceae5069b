"""Finds the files that an agent's code is made of, so that editing one plays its episodes again."""

import ast
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._core import file_digest


def code_digests(file: Path) -> list[str]:
    """Return the digests of a file and, for Python, of the project's own modules that it imports, at any depth."""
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
    return [file_digest(file), *sorted(map(file_digest, found - {file}))]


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
