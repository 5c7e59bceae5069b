"""Keeps keys out of everything that is stored or shown."""

import html
import json
import os
import re
from collections.abc import Collection, Iterable
from enum import Enum
from typing import Any, Literal, TypeVar, cast, get_origin
from urllib.parse import quote, quote_plus

from .._core import MARK, could_be_key, is_secret_name

T = TypeVar("T")


def ambient_secrets() -> list[str]:
    return [value for name, value in os.environ.items() if is_secret_name(name)]


def _in_json(secret: str) -> tuple[str, str]:
    """As most encoders write it, and as Go's does."""
    plain = json.dumps(secret)[1:-1]
    return plain, re.sub("[&<>]", lambda match: f"\\u{ord(match[0]):04x}", plain)


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        self.add(secrets)

    @property
    def is_empty(self) -> bool:
        return not self._forms

    def add(self, secrets: Iterable[str]) -> None:
        for secret in filter(could_be_key, map(str.strip, secrets)):
            self._forms |= {secret, quote(secret, safe=""), repr(secret)[1:-1], secret.replace('"', '\\"')}
            self._forms |= {secret.replace("/", "\\/"), quote_plus(secret), html.escape(secret), *_in_json(secret)}
        self._needs_escapes = any(json.dumps(form)[1:-1] != form for form in self._forms)
        if self._forms:
            self._pattern = re.compile("|".join(map(re.escape, sorted(self._forms, key=len, reverse=True))))

    def text(self, text: str) -> str:
        return self._pattern.sub(MARK, text) if self._pattern else text

    def may_be_in(self, json_text: str) -> bool:
        """A quick look, for text from `json.dumps`. Its escapes can hide only a key that needs some."""
        return self.text(json_text) != json_text or (self._needs_escapes and "\\" in json_text)

    def apply(self, value: T, keep: Collection[str] = ()) -> T:
        """Return `value` itself when it holds no secret, else a clean copy. `keep` names fields to leave alone."""
        return value if self.is_empty else cast(T, self._walk(value, keep))

    def _walk(self, value: Any, keep: Collection[str] = ()) -> Any:
        if isinstance(value, str):
            return value if isinstance(value, Enum) else self.text(value)
        if fields := getattr(type(value), "model_fields", None):
            changed = {
                name: clean
                for name, item in value
                if (clean := self._walk(item)) is not item
                and name not in keep
                and get_origin(fields[name].annotation) is not Literal
            }
            return value.model_copy(update=changed) if changed else value
        if isinstance(value, dict):
            clean = {self._walk(key): self._walk(item) for key, item in value.items()}
        elif isinstance(value, list):
            clean = [self._walk(item) for item in value]
        else:
            return value
        return value if clean == value else clean
