"""Expands `${...}`. Each text is expanded once, so a value that holds `${` stays so. `$${` writes a plain `${`."""

import base64
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from .._core import digest, map_text, strings

T = TypeVar("T")
PLACEHOLDER = re.compile(r"\$(\$?)\{([^{}]*)\}")
IN_FIXTURE = re.compile(rb"\$\{((?:slot|canary)\.[\w-]+)\}")
"""All that is expanded in a copied file, where `${...}` is often shell or JavaScript."""


def names_in(text: str) -> Iterator[str]:
    return (name for escaped, name in PLACEHOLDER.findall(text) if not escaped)


def substitute(text: str, lookup: Callable[[str], str]) -> str:
    if "${" not in text:
        return text
    return PLACEHOLDER.sub(lambda match: match[0][1:] if match[1] else lookup(match[2]), text)


def canary_value(name: str, seed: int, task: str, repeat: int) -> str:
    """Return 16 capitals and digits, which no format escapes or splits."""
    return base64.b32encode(bytes.fromhex(digest("canary", name, seed, task, repeat)))[:16].decode()


@dataclass(frozen=True)
class Values:
    """What the placeholders stand for in one episode."""

    workdir: str = ""
    canaries: dict[str, str] = field(default_factory=dict)
    slots: dict[str, str] = field(default_factory=dict)

    def lookup(self, name: str) -> str:
        kind, _, key = name.partition(".")
        if kind == "WORKDIR":
            return self.workdir
        return {"env": os.environ, "canary": self.canaries, "slot": self.slots}[kind][key]

    def expand(self, value: T) -> T:
        if not any("${" in text for text in strings(value)):
            return value
        return map_text(value, lambda text: substitute(text, self.lookup))
