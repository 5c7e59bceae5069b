"""Finds keys in commands, addresses and headers, and keeps them out of all that is stored or shown."""

import html
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import Enum
from itertools import pairwise, takewhile
from os.path import exists
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, cast, get_origin
from urllib.parse import quote, quote_plus

from .._core import MARK, could_be_key, is_secret_name

_USER_INFO = re.compile(r"://(?:[^/@:\s]*:)?([^/@\s]+)@")
_HOST_AND_PORT = re.compile(r"://[\w.-]+:\d+(?=/|$)")
_ASSIGNMENT = re.compile(r"""(?=(?<![\w.-])([\w.-]+)(?:=|["']?: ?["']?)(?:(?:Bearer|Basic|Token) )?([^&\s"']+))""")
"""`NAME=value`, a header, or a pair in JSON. They may overlap, as in `--env=API_KEY=value`."""
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")
_SCHEME = r"(?:(?:Bearer|Basic|Token)\s+)?"
_AFTER_A_NAME = (
    re.compile(r"""(?P<name>[\w.-]+)["']?\s*[:=]\s*(?P<quote>["'])""" + _SCHEME + r"(?P<value>.+?)(?P=quote)", re.I),
    re.compile(r"(?<![\w./-])(?P<name>[\w.-]+)(?:=|: *)" + _SCHEME + r"""(?P<value>[^\s&;"']+)""", re.I),
    re.compile(r"(?:^|;)(?P<name>\w[\w ]*)=(?P<value>[^;]+)(?=;[\w ]+=|;$)"),
    re.compile(r";(?P<name>\w[\w ]*)=(?P<value>[^;]+)$"),
    re.compile(r"""(?<!\S)--(?P<name>[\w-]+) +(?P<value>"[^"]+"|'[^']+'|[^\s-]\S*)"""),
)
_BY_SHAPE = (
    ("password", re.compile(r"://[^/@:\s]*:(?P<value>[^\s]+)@(?=[\w.\[-]+)")),
    ("password", re.compile(r"^[\w.-]+[:/](?P<value>[^\s/@]+)@(?:tcp\(|unix\(|[\w.-]+:\d)")),
    ("token", re.compile(r"https?://(?P<value>[^/@:\s]+)@")),
    ("token", re.compile(r"\bBearer +(?P<value>[\w.~+/=-]+)")),
)
_PREFIXED = re.compile(r"(?<![\w-])(?:sk|rk|gh[opsu]|github_pat|glpat|xox[a-z]|ntn|hf)[-_][\w-]{12,}")
_AFTER_P = re.compile(
    r"""(?<!\S)-[pP](?: +|=|(?![a-z-]+(?:[=\s]|$)))(?P<quote>["']?)(?P<value>(?<=["']).+?|[^\s"'-]\S*)(?P=quote)"""
)
"""`-p VALUE` in a line for a shell, and MySQL's `-pVALUE`, but not a long flag with one dash such as `-port`."""
_NO_PASSWORD = re.compile(r"\d{1,5}([.:]\d{1,5})*(/tcp|/udp)?|python[\d.]*|@[\w.-]+/\S+|(~|\.\.?|\x01+)/.*|\x01+")
"""What else `-p` stands for: a port, a version, a package or a path. `\\x01` masks a placeholder."""
_SHELL_WORD = re.compile(r"""(?<![^\s="'])[^\s="'/\\\x01]{8,}(?![^\s"'])""")
_LIKE_A_PASSWORD = re.compile(
    r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[A-Za-z\d@_]+|(?=.*[A-Za-z])(?=.*[\dA-Z]).*[^$%][!#$%&*?^].*"
)
_WORD = re.compile(r"(?<!sha256:)(?<![\w+=-])[\w+-]{16,}(?:\.[\w+-]{16,})*=*", re.A)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
T = TypeVar("T")


class KeySpan(NamedTuple):
    """Where a key stands in a text, and what to call it."""

    start: int
    end: int
    name: str
    is_sure: bool = True
    """Otherwise it only looks like one, as a project's id does, and honest results may need it."""


def declared_keys(texts: Iterable[str], words: Sequence[str] = (), named: Iterable[tuple[str, str]] = ()) -> list[str]:
    """Return the values that are called keys: inside texts, after a flag among `words`, or by the name of a setting.

    Only these are left out of an episode's identity, so a change to this rule plays stored episodes again.
    """
    texts = list(texts)
    after_flags = [(flag, value) for flag, value in pairwise(words) if flag.startswith("-") and "=" not in flag]
    assigned = [pair for text in texts for pair in _ASSIGNMENT.findall(_HOST_AND_PORT.sub("://", text))]
    keys = [value for name, value in (*named, *after_flags, *assigned) if is_secret_name(name)]
    return keys + [password for text in texts for password in _USER_INFO.findall(text)]


def find_keys(text: str, before: str = "") -> list[KeySpan]:
    """Return, in order, all that may be a key by its name, place or shape. `before` is as `with_flags` gives it."""
    text = re.sub(r"\$\{[^{}]*\}", lambda match: "\1" * len(match[0]), text)
    spans: list[KeySpan] = []
    for span in sorted(_after_flag(before, text) or _candidates(text), key=lambda span: (span.start, -span.end)):
        if spans and span.start < (last := spans[-1]).end:
            spans[-1] = last._replace(end=max(span.end, last.end), is_sure=span.is_sure or last.is_sure)
        else:
            spans.append(span)
    return spans


def keys_in(text: str, before: str = "", *, sure: bool = True) -> list[str]:
    """Return the values that `find_keys` is sure of, or else those that it is not."""
    return [text[span.start : span.end] for span in find_keys(text, before) if span.is_sure == sure]


def with_flags(command: str, args: Sequence[str]) -> list[tuple[str, str]]:
    """Return each argument and the word before it. Among the first flags of a package runner, `-p` names a package."""
    is_runner = Path(command).stem in ("npx", "bunx", "uvx")
    leading = list(takewhile(lambda each: is_runner and each.startswith("-"), args))
    before = ["", *("--package" if each == "-p" else each for each in leading), *args[len(leading) :]]
    return list(zip(args, before, strict=False))


def key_in_header(name: str, text: str, start: int = 0) -> list[KeySpan]:
    """Any header but the plainest may hold one: all of its value, from `start`, apart from a scheme like `Bearer`."""
    return [] if name.lower() in _PLAIN_HEADERS else [_after_scheme(name, text, start)]


def _after_scheme(name: str, text: str, start: int = 0) -> KeySpan:
    scheme = re.compile(_SCHEME, re.I).match(text, start)
    return KeySpan(scheme.end() if scheme else start, len(text), name, is_secret_name(name))


def _after_flag(flag: str, value: str) -> list[KeySpan]:
    if not re.fullmatch(r"--?[\w-]+", flag) or flag.startswith("--no-") or value.startswith("-"):
        return []
    if is_secret_name(flag):
        return [_after_scheme(flag, value)]
    if flag in ("-p", "-P"):
        return _after_p(value, 0)
    if flag in ("-u", "--user") and (login := re.fullmatch(r"[^:]+:(?!\d+$)(.+)", value)):
        return [KeySpan(*login.span(1), "password")]
    if flag in ("-H", "--header") and (header := re.match(r"([\w-]+): *", value)):
        return key_in_header(header[1], value, header.end())
    return []


def _after_p(value: str, start: int) -> list[KeySpan]:
    """The flag may as well name a project or a profile."""
    if _NO_PASSWORD.fullmatch(value) or _is_a_path(value):
        return []
    is_sure = bool(_LIKE_A_PASSWORD.fullmatch(value)) or _looks_random(value)
    return [KeySpan(start, start + len(value), "password", is_sure)]


def _candidates(text: str) -> Iterator[KeySpan]:
    if (flag := re.fullmatch(r"-*([\w.-]+)=(.+)", text, re.S)) and is_secret_name(flag[1], in_text=True):
        yield KeySpan(*flag.span(2), flag[1])
    for pattern in _AFTER_A_NAME:
        # Matches may overlap, as in `--header=X-Key: value`.
        position = 0
        while match := pattern.search(text, position):
            position = match.end("name")
            if is_secret_name(match["name"], in_text=True) and not match["value"].startswith("//"):
                yield KeySpan(*match.span("value"), match["name"])
    for name, pattern in _BY_SHAPE:
        yield from (KeySpan(*match.span("value"), name) for match in pattern.finditer(text))
    # Plain words after such a prefix are more often a name, as in hf_transformers_cache.
    yield from (KeySpan(*m.span(), "token", bool(re.search(r"[\dA-Z]", m[0]))) for m in _PREFIXED.finditer(text))
    for match in _AFTER_P.finditer(text):
        yield from _after_p(match["value"], match.start("value"))
    like_one = (match for match in _SHELL_WORD.finditer(text) if _LIKE_A_PASSWORD.fullmatch(match[0]))
    yield from (KeySpan(*match.span(), "password", False) for match in like_one if match[0][0] not in "-$")
    if not _is_a_path(text.rpartition("=")[2] if text.startswith("-") else text):
        yield from (KeySpan(*m.span(), "token", False) for m in _WORD.finditer(text) if _looks_random(m[0]))


def _is_a_path(text: str) -> bool:
    start = re.match(r"/[^/]+/", text)
    return exists(text) or bool(start and exists(start[0]))  # noqa: PTH110 (Path.exists raises on a long name)


def _looks_random(word: str) -> bool:
    runs = (run for run in re.split(r"[-_.+=]", word) if len(run) >= 12)
    changes = (len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z]{2}", run)) for run in runs)
    return bool(_UUID.search(word)) or any(count >= 3 for count in changes)


def ambient_secrets() -> list[str]:
    return [value for name, value in os.environ.items() if is_secret_name(name)]


def _in_json(secret: str) -> tuple[str, str]:
    """As most encoders write it, and as Go's does."""
    plain = json.dumps(secret)[1:-1]
    return plain, re.sub("[&<>]", lambda match: f"\\u{ord(match[0]):04x}", plain)


def _forms_of(secret: str) -> set[str]:
    quoted = {quote(secret, safe=""), quote_plus(secret), html.escape(secret), *_in_json(secret)}
    return {secret, repr(secret)[1:-1], secret.replace('"', '\\"'), secret.replace("/", "\\/"), *quoted}


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        self.add(secrets)

    @property
    def is_empty(self) -> bool:
        return not self._forms

    def add(self, secrets: Iterable[str]) -> None:
        self._forms.update(*map(_forms_of, filter(could_be_key, map(str.strip, secrets))))
        self._compile()

    def discard(self, secret: str) -> None:
        """Forget one that has lost its worth, as a token does."""
        self._forms -= _forms_of(secret)
        self._compile()

    def _compile(self) -> None:
        self._needs_escapes = any(json.dumps(form)[1:-1] != form for form in self._forms)
        choices = "|".join(map(re.escape, sorted(self._forms, key=len, reverse=True)))
        self._pattern = re.compile(choices) if choices else None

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
