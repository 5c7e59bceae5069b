"""Stable digests of values and files."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel


def digest(*values: Any) -> str:
    """Return 32 hex digits that depend on the values, and not on the order of their keys."""
    text = json.dumps(values, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    status = path.stat()
    return _content_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=4096)
def _content_digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        # Without defaults, a key that a later release adds leaves the identities of stored episodes alone.
        return value.model_dump(exclude_defaults=True)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return str(value)
