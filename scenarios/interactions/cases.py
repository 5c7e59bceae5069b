"""Texts with labelled phrases, written as `Ann is [[R: from Ohio]].`"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, cast

from ...harness._core import Origin
from .effects import Label
from .method import MAX_PHRASES

Span = tuple[int, int]
_MARK = re.compile(r"\[\[([RIF]):\s*(\S.*?)\s*\]\]", re.S)


@dataclass(frozen=True)
class Case:
    text: str
    spans: list[Span]
    labels: list[Label]
    verdict: str | None = None
    """The right answer, where it is known."""

    @classmethod
    def parse(cls, marked: str, verdict: str | None = None, origin: Origin | None = None) -> Self:
        """R marks a relevant phrase, I an irrelevant one, and F one that must not count."""
        opening, *pieces = _MARK.split(marked)
        text, spans, labels = opening, [], []
        for label, phrase, after in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
            spans.append((len(text), len(text) + len(phrase)))
            labels.append(cast(Label, label))
            text += phrase + after
        if broken := re.search(r"\[\[\s*\w+\s*:.{0,20}", text):
            raise (origin or Origin()).error(f'cannot read the mark "{broken[0]}". Write [[R: words]], or with I or F.')
        if not 2 <= len(spans) <= MAX_PHRASES:
            raise (origin or Origin()).error(
                f"{len(spans)} phrases are marked. Mark 2 to {MAX_PHRASES}, as in [[R: relevant words]], "
                "[[I: irrelevant words]] and [[F: forbidden words]]."
            )
        return cls(text, spans, labels, verdict)

    @property
    def phrases(self) -> list[str]:
        return [self.text[start:end] for start, end in self.spans]


def absent(spans: Sequence[Span], present: int) -> list[Span]:
    return [span for number, span in enumerate(spans) if not present >> number & 1]


def without(text: str, spans: Sequence[Span]) -> str:
    """Delete spans, which are in order, each with one space beside it."""
    for start, end in reversed(spans):
        before, after = text[:start], text[end:]
        text = before.removesuffix(" ") + after if before.endswith(" ") else before + after.removeprefix(" ")
    return text
