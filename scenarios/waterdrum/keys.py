"""Owners' secret keys, and the file that holds them."""

import hashlib
import json
import os
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ...harness import BadInput, StoreError
from ...harness._core import replacing

_VERSION = 1
_BITS = 128


@dataclass(frozen=True)
class Key:
    """Whoever holds it can verify, forge and filter out an owner's watermark, so it is never printed."""

    secret: int = field(default_factory=lambda: secrets.randbits(_BITS), repr=False)

    @classmethod
    def public(cls, owner: str, seed: int) -> "Key":
        """Return a key that anybody can work out, for benchmarks."""
        return cls(int.from_bytes(hashlib.sha256(f"{seed} {owner}".encode()).digest()[: _BITS // 8]))


def load_keys(path: Path) -> dict[str, Key]:
    """Return the key of each owner. No error quotes the file."""
    try:
        stored = json.loads(path.read_bytes())
    except OSError as error:
        raise BadInput(f"cannot read the keys in {path}: {error.strerror}.") from None
    except ValueError:
        stored = None
    keys = stored.get("keys") if isinstance(stored, dict) and stored.get("version") == _VERSION else None
    if not isinstance(keys, dict) or not all(map(_is_key, keys.values())):
        raise BadInput(f'{path}: expected {{"version": {_VERSION}, "keys": {{OWNER: up to 32 hex digits}}}}.')
    if len({int(key, 16) for key in keys.values()}) < len(keys):
        raise BadInput(f"{path}: two owners have the same key, so their watermarks cannot be told apart.")
    return {owner: Key(int(key, 16)) for owner, key in keys.items()}


def ensure_keys(path: Path, owners: Iterable[str]) -> dict[str, Key]:
    """Add a new key for each owner who has none. Keys that are there stay, and only this user can read the file."""
    known = load_keys(path) if path.exists() else {}
    keys = known | {owner: Key() for owner in owners if owner not in known}
    if keys != known:
        stored = {"version": _VERSION, "keys": {owner: f"{key.secret:032x}" for owner, key in keys.items()}}
        try:
            _write_privately(path.resolve(), json.dumps(stored, indent=2) + "\n")
        except StoreError as error:
            raise BadInput(f"the keys were not saved: {error}") from None
    return keys


def _is_key(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(r"[0-9a-fA-F]{1,32}", value) is not None


def _write_privately(path: Path, text: str) -> None:
    with replacing(path, mode=0o600) as draft, draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
