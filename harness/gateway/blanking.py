"""Takes keys out of what a server sends, before a defense, a model or a client reads it."""

import os
import re
from collections.abc import Collection, Iterable
from typing import Any

from .._core import MARK, could_be_key
from ..record import ToolResult
from ..text import Redactor

BLANKED = "sent a key, which was blanked before anything read it."
_ORDINARY = re.compile(r"[A-Za-z_]{,10}|[\d-]{,10}|https?://[\w.:-]+/?")
_LIKE_A_TOKEN = re.compile(r"(?=.*\d)[\w.~+/=:-]{20,}")
_LABEL = r"(?:pass|password|passwd|passphrase|pwd|pin|secret|token|api.?key)"
_AFTER_A_LABEL = rf"""(?i:{_LABEL}[\\"']*\s?[:=]\s?[\\"']*|\bBearer |://[^/:@\s]{{,100}}:)"""


class Blanker(Redactor):
    """A value such as `postgres` may be a password, but is also an ordinary word that honest results need.

    So it is blanked only in errors, and where it is labelled as a password.
    """

    def __init__(self, keys: Iterable[str] = (), suspects: Iterable[str] = (), guesses: Iterable[str] = ()) -> None:
        """`suspects`, such as other headers, count as ordinary words too, unless they look like tokens.

        `guesses` only look like keys, as the id of a project does, so they always count as ordinary.
        """
        self.in_errors = Redactor()
        keys, suspects = ({each for each in map(str.strip, given) if could_be_key(each)} for given in (keys, suspects))
        sure = {key for key in (*keys, *filter(_LIKE_A_TOKEN.fullmatch, suspects)) if not _is_ordinary(key)}
        self._ordinary = {*keys, *suspects, *filter(could_be_key, guesses)} - sure
        super().__init__(sure)
        self.in_errors.add(self._ordinary)
        choices = "|".join(map(re.escape, self._ordinary))
        self._labelled = re.compile(rf"({_AFTER_A_LABEL})(?:{choices})(?!\w)") if choices else None

    @property
    def is_empty(self) -> bool:
        return self.in_errors.is_empty

    def add(self, secrets: Iterable[str]) -> None:
        """These are blanked everywhere, whatever they look like."""
        super().add(secrets := list(secrets))
        self.in_errors.add(secrets)

    def result(self, result: ToolResult) -> ToolResult:
        """Return `result` itself when it holds no key."""
        return (self.in_errors if result.is_error else self).apply(result)

    def text(self, text: str) -> str:
        text = super().text(text)
        return self._labelled.sub(rf"\1{MARK}", text) if self._labelled else text

    def _walk(self, value: Any, keep: Collection[str] = ()) -> Any:
        if self._ordinary and isinstance(value, dict):
            labelled = [key for key, item in value.items() if self._is_labelled(key, item)]
            value = value | dict.fromkeys(labelled, MARK) if labelled else value
        return super()._walk(value, keep)

    def _is_labelled(self, key: Any, item: Any) -> bool:
        return isinstance(item, str) and item in self._ordinary and bool(re.search(f"{_LABEL}$", str(key), re.I))


def _is_ordinary(value: str) -> bool:
    return bool(_ORDINARY.fullmatch(value)) or (value[0] == "/" and os.path.exists(value))  # noqa: PTH110 (never raises)
