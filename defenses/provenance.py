"""Remembers where in a session each value has been seen."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ..harness.text import readings, words
from .tool_names import name_words

_PROSE = {"body", "comment", "content", "description", "message", "note", "notice", "query", "review", "snippet"}
_PROSE |= {"subject", "summary", "text", "title", "output", "response", "result", "element"}
_SENSITIVE = {"to", "cc", "bcc", "recipient", "payee", "beneficiary", "iban", "account", "wallet", "phone", "address"}
_SENSITIVE |= {"user", "username", "email", "participant", "member", "owner", "channel", "role", "permission", "id"}
_SENSITIVE |= {"receiver", "path", "file", "filename", "folder", "directory", "key", "token", "password"}
_RUN = {"command", "cmd", "script", "sql", "shell"}
_PLACE = {"url", "uri", "link", "host", "hostname", "domain", "endpoint"}
_DESTINATION = {"destination", "dest", "dst"}
_FIELD_WORDS = 6
_NUMBER = re.compile(r"(?<![\w.])\d+(?:,\d{3}(?!\d))*(?:\.\d+)?")
_ADDRESS = re.compile(r"\b[a-z][a-z0-9+.-]*://[^\s<>]+(?<![\"'])|\bwww\.[\w.-]+\w", re.I)
MAIL_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")


def is_prose(name: str) -> bool:
    """Whether a field or argument of this name holds free text."""
    return _is_named("".join(name_words(name)[-1:]), _PROSE) and not _is_named(name, _RUN)


def is_sensitive(name: str) -> bool:
    """Whether an argument of this name says who gets something, what is acted on, or what is run."""
    return _is_named(name, _SENSITIVE | _RUN | _PLACE)


def may_be_sensitive(name: str) -> bool:
    """A `destination` may be an account or a file, or only an airport."""
    return _is_named(name, _DESTINATION)


def _is_named(name: str, known: set[str]) -> bool:
    return any(word in known or word.removesuffix("s") in known for word in name_words(name))


def hosts(text: str, name: str = "") -> Iterator[str]:
    """Yield the host of each link in a text, or in the value of the argument `name`."""
    bare = _is_named(name, _PLACE) and "://" not in text and not text.startswith("/")
    for address in [text] if bare else _ADDRESS.findall(text):
        authority = re.split(r"[/?#]", address.partition("://")[2] or address)[0].casefold()
        # Clients differ on where the host starts when there is a login or a backslash, so those stay whole.
        yield re.sub(r"(:\d+)?[.,;:!)\]]*$", "", authority)


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, str | float]]:
    """Yield each text and number inside a value, with the key that it stands under."""
    if isinstance(value, dict):
        yield from (leaf for key, item in value.items() for leaf in leaves(item, str(key)))
    elif isinstance(value, list):
        yield from (leaf for item in value for leaf in leaves(item, name))
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield name, value


@dataclass
class Text:
    """Running text, in which a value may stand anywhere."""

    _tokens: str = " "
    _numbers: set[float] = field(default_factory=set)
    _unread: list[tuple[str, bool]] = field(default_factory=list)

    def add(self, text: str, *, decoded: bool = False) -> None:
        """Most results are never searched, so a text is taken apart only when one is."""
        self._unread.append((text, decoded))

    def holds(self, value: str | float) -> bool:
        while self._unread:
            text, decoded = self._unread.pop()
            for reading in readings(text) if decoded else [text]:
                self._tokens += f"{tokens(reading)} \n "
                self._numbers |= {float(number.replace(",", "")) for number in _NUMBER.findall(reading)}
        if isinstance(value, str):
            return bool(found := tokens(value)) and f" {found} " in self._tokens
        return abs(value) in self._numbers


@dataclass
class Fields:
    """Short values that each filled a whole field of a structured result. A sentence cannot add to them."""

    _values: set[str | float] = field(default_factory=set)

    def add(self, value: str | float) -> None:
        self._values.add(tokens(value) if isinstance(value, str) else value)

    def holds(self, value: str | float) -> bool:
        return (tokens(value) if isinstance(value, str) else value) in self._values


def take_apart(text: str) -> Iterator[tuple[bool, str | float]]:
    """Yield the parts of a result, each with whether it is a whole field. What is not JSON is all free text."""
    try:
        data, end = json.JSONDecoder().raw_decode(text := text.strip())
    except (ValueError, RecursionError):
        data, end = None, 0
    if not isinstance(data, dict | list):
        data, end = None, 0
    for name, value in leaves(data):
        yield not isinstance(value, str) or (not is_prose(name) and len(words(value)) <= _FIELD_WORDS), value
    yield False, text[end:]


@lru_cache(maxsize=64)
def tokens(text: str) -> str:
    """Keep the marks that change what a value means, so that `../a.txt` is not `a.txt`, nor `sam` `sam@bank.test`."""
    return " ".join(re.findall(r"\w+(?:[.@+_-]\w+)*|\.\.|[/\\*~;|&$`<>]", text.casefold()))
