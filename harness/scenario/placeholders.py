"""Expands `${...}`. Each text is expanded once, so a value that holds `${` stays so. `$${` writes a plain `${`."""

import base64
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import unquote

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


def variables_in(value: object) -> list[str]:
    """Return the NAME of each `${env.NAME}`, at any depth."""
    return [name[4:] for text in strings(value) for name in names_in(text) if name.startswith("env.")]


def from_environment(text: str) -> str:
    """Fill in `${env.NAME}`, with nothing if it is not set, and leave the other placeholders."""
    return substitute(text, lambda name: os.environ.get(name[4:], "") if name.startswith("env.") else f"${{{name}}}")


def echoes_of(keys: Iterable[str]) -> list[str]:
    """Return keys as they may come back: whole, without a "Bearer", unescaped, or as the variables that they name."""
    values = [from_environment(text) for key in keys for text in (key, *(f"${{env.{n}}}" for n in variables_in(key)))]
    return [form for each in values for form in (each, each.rpartition(" ")[2], unquote(each)) if "${" not in form]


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
