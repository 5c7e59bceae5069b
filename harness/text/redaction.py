"""Keeps keys out of everything that is stored or shown."""

import html
import json
import os
import re
from collections.abc import Collection, Iterable
from enum import Enum
from typing import Any, Literal, TypeVar, cast, get_origin
from urllib.parse import quote, quote_plus

T = TypeVar("T")
MARK = "[redacted]"
_MIN_LENGTH = 6
"""A shorter value would blank out ordinary words."""
_SECRET_NAME = re.compile(
    r"(key|token|secret|password|passwd|credential|authorization|cookie|(?<![a-z])(pat|pass))s?($|[^a-z])"
)
_COUNTS_TOKENS = re.compile(r"(max|min|num|input|output)\w*tokens")
_SECRET_OR_SETTING = re.compile(
    r"(pwd|(?<![a-z])(auth|bearer|creds|jwt|passphrase|pin|pw|session|sig|signature))($|[^a-z])"
)
"""These words also name many settings, such as `AUTH_MODE` and `--no-auth`."""
_SETTING = re.compile(
    r"^-*no[-_]|[^a-z](addr|address|algorithm|audience|class|desktop|dir|domain|enabled|endpoint|file|host|issuer"
    r"|manager|method|mode|ms|name|path|port|provider|seconds|sock|timeout|ttl|type|uri|url|user|username)$"
)
_SET_BY_THE_SYSTEM = ("PWD", "OLDPWD", "DESKTOP_SESSION")
_PASTED_KEY = re.compile(r"([\w-]+=|\b(?:Bearer|Basic) )([^\s'\":]{6,})")


def is_secret_name(name: str, *, in_text: bool = False) -> bool:
    """With `in_text` the name is no variable, so that `PWD` is a password, as in `UID=me;PWD=...`."""
    if name in _SET_BY_THE_SYSTEM and not in_text:
        return False
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    if _SECRET_NAME.search(name):
        return not _COUNTS_TOKENS.search(name)
    return bool(_SECRET_OR_SETTING.search(name)) and not _SETTING.search(name)


def could_be_key(value: str) -> bool:
    return len(value) >= _MIN_LENGTH


def without_pasted_keys(message: str) -> str:
    """Blank `API_KEY=...` and `Bearer ...` in an error about an entry that could not even be read."""
    return _PASTED_KEY.sub(lambda m: m[1] + MARK if m[1][-1] == " " or is_secret_name(m[1]) else m[0], message)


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
