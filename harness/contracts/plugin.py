"""What attack types, attackers, defenses, servers, checks and agents have in common."""

import inspect
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ..config import Config
from ..digest import file_digest
from .inventory import Inventory

_CONTRACTS = Path(__file__).parent


class Plugin(Config):
    """An implementation whose fields are its options, and whose docstring is what `tiltyard list` shows."""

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
            digests.append(ReleaseDigest(file_digest(path)) if is_ours else file_digest(path))
    return digests
