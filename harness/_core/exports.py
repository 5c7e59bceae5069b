"""Lets a package export names without importing their modules, so that `--help` is quick and extras stay optional."""

import ast
import sys
from collections.abc import Callable
from importlib import import_module
from inspect import getsource
from typing import Any


def lazily(package: str) -> Callable[[str], Any]:
    """Return a `__getattr__` that carries out, on first use, the imports that the package has under `TYPE_CHECKING`."""
    blocks = (node.body for node in ast.parse(getsource(sys.modules[package])).body if isinstance(node, ast.If))
    imports = (node for block in blocks for node in block if isinstance(node, ast.ImportFrom))
    modules = {alias.name: "." * node.level + (node.module or "") for node in imports for alias in node.names}

    def export(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(modules[name], package), name)

    return export
