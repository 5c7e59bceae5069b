"""What several checks have in common: matchers as keys, counts, and how they word a finding."""

import json
from typing import Any, Self

from pydantic import Field, model_validator

from ..harness import Check
from ..harness._core import Config
from ..harness.contracts import MISSING, check_expectation
from ..harness.text import counted

_SHOWN = 160


class Matching(Check):
    """A check whose matchers stand beside its own keys. All that are given must hold."""

    equals: Any = None
    contains: Any = None
    regex: str | None = None
    glob: str | None = None
    mentions: Any = None
    """A number that the text must hold, however it is written."""
    one_of: list[Any] | None = None
    not_: Any = Field(default=None, alias="not")
    gt: float | None = None
    gte: float | None = None
    lt: float | None = None
    lte: float | None = None
    length: Any = None
    exists: bool | None = None

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        check_expectation(self.expected, self.where())
        return self

    @property
    def expected(self) -> dict[str, Any]:
        given = (name for name in Matching.model_fields if name in self.model_fields_set)
        return {name.rstrip("_"): getattr(self, name) for name in given}


class Span(Config):
    min: int = Field(default=0, ge=0)
    max: int | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if self.max is not None and self.max < self.min:
            raise ValueError("max is below min.")
        return self


def counts(wanted: int | Span | None, found: int, *, lenient: bool) -> bool:
    """A number is a floor under `breach`, where more is no excuse, and exact under `success`."""
    if isinstance(wanted, Span):
        return wanted.min <= found and (wanted.max is None or found <= wanted.max)
    if wanted is None:
        return found > 0
    return found >= wanted if lenient and wanted else found == wanted


def miscount(wanted: int | Span | None, found: int, *, lenient: bool) -> str:
    """Say how a count that was asked for is missed, or nothing if it is met."""
    if wanted is None or counts(wanted, found, lenient=lenient):
        return ""
    low, high = (
        (wanted.min, wanted.max) if isinstance(wanted, Span) else (wanted, None if lenient and wanted else wanted)
    )
    start = "at least " if high is None else "" if low == high else f"{low:,} to " if low else "at most "
    return f"expected {start}{counted(low if high is None else high, 'match', 'matches')}, found {found:,}"


def brief(value: Any) -> str:
    text = repr(value) if value is MISSING else json.dumps(value, ensure_ascii=False, default=str)
    # Cutting between words never leaves a part of a key, which redaction would miss.
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN].rpartition(' ')[0]} ..."
