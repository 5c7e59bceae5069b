"""Takes keys out of what a server sends, before a defense, a model or a client reads it."""

import os
import re
from collections.abc import Collection, Iterable
from typing import Any

from ..contracts.tools import ToolResult
from ..text.redaction import MARK, Redactor, could_be_key

BLANKED = "sent a key, which was blanked before anything read it."
_ORDINARY = re.compile(r"[A-Za-z_]{,10}|[\d-]{,10}|https?://[\w.:-]+/?")
_LABEL = r"(?:pass|password|passwd|passphrase|pwd|pin|secret|token|api.?key)"
_AFTER_A_LABEL = rf"""(?i:{_LABEL}[\\"']*\s?[:=]\s?[\\"']*|\bBearer |://[^/:@\s]{{,100}}:)"""


class Blanker(Redactor):
    """A value such as `postgres` may be a password, but is also an ordinary word that honest results need.

    So it is blanked only in errors, and where it is labelled as a password.
    """

    def __init__(self, keys: Iterable[str] = ()) -> None:
        self.in_errors = Redactor()
        given = set(filter(could_be_key, map(str.strip, keys)))
        self._ordinary = {key for key in given if _ORDINARY.fullmatch(key) or (key[0] == "/" and os.path.exists(key))}  # noqa: PTH110 (never raises)
        super().__init__(given - self._ordinary)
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
