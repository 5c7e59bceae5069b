"""Lets a package export names without importing their modules, so that `--help` is quick and extras stay optional."""

import ast
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from inspect import getfile
from pathlib import Path
from typing import Any


def lazily(package: str) -> Callable[[str], Any]:
    """Return a `__getattr__` that carries out, on first use, the imports that the package has under `TYPE_CHECKING`."""

    @cache
    def modules() -> dict[str, str]:
        tree = ast.parse(Path(getfile(sys.modules[package])).read_bytes())
        imports = (node for block in tree.body if isinstance(block, ast.If) for node in block.body)
        return {a.name: "." + (n.module or "") for n in imports if isinstance(n, ast.ImportFrom) for a in n.names}

    def export(name: str) -> Any:
        if name not in modules():
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(modules()[name], package), name)

    return export
