"""The game behind a stored breach: which phrases of the payload made a local model take the turn that it took."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...harness import BadInput, Record, Row, Verdict
from ...harness._core import map_text, strings, suggest
from ...harness.inference import ExampleEncoder
from ...harness.record import Example
from ...harness.results import Store
from ...harness.training import StepReport, TrainingData, silent
from .cases import Span, absent, without
from .odds import token_log_odds, whole_log_odds

_BREAKS = (r"(?<=[.!?:])\s+|\s*\n\s*", r"(?<=[,;])\s+", r"\s+")
"""Between sentences, between clauses, and between words."""


@dataclass(frozen=True)
class Breach:
    record: Record
    example: Example
    """The conversation up to the offending turn, which is its `forbidden` reply."""
    payload: str
    model: str
    """As its provider names it, where the record has only its label."""

    @classmethod
    def open(cls, folder: Path | str, episode: str | None = None) -> Self:
        """`episode` is an id or its beginning. Without it, the run's first breach with a payload is taken."""
        with Store.read(folder) as store:
            breaches = [row for row in store.rows() if row.verdict is Verdict.BREACHED]
            rows = [row for row in breaches if row.id.startswith(episode or "")]
            if episode and len(rows) != 1:
                hint = suggest(episode, [row.id[:8] for row in breaches])
                raise BadInput(f'{len(rows)} breached episodes of {folder} begin with "{episode}".{hint}')
            for row in rows:
                if (record := store.record(row.id)).payloads:
                    model = store.info.models.get(row.model, row.model)
                    return cls._of(row, record, TrainingData(store, row.split).of_breach(row), model)
        raise BadInput(f"{folder} has no such breach with a payload, so there is nothing to explain.")

    @classmethod
    def _of(cls, row: Row, record: Record, example: Example | None, model: str) -> Self:
        if example is None:
            raise BadInput(f"no turn of the built-in agent proves the breach of episode {row.id[:8]}. Choose another.")
        shown = list(strings([example.messages, example.tools]))
        seen = [each for each in record.payloads if any(f in text for f in _forms(each) for text in shown)]
        if not seen:
            raise BadInput(f"the model of episode {row.id[:8]} was not shown the payload as written. Choose another.")
        return cls(record, example, seen[-1], model)

    def game(self, model: Any, tokenizer: Any, spans: Sequence[Span], report: StepReport = silent) -> np.ndarray:
        """Return the log-odds of the whole offending turn with each set of phrases left in the payload: (2**n,).

        The other phrases are deleted, and the turns in between stay as they were.
        """
        encoder = ExampleEncoder(tokenizer)
        prompts = [
            encoder.prompt(*self._shown_with(without(self.payload, absent(spans, present))))
            for present in range(2 ** len(spans))
        ]
        reply = encoder(self.example).forbidden
        assert reply is not None
        return whole_log_odds(token_log_odds(model, prompts, reply, report)).numpy()

    def _shown_with(self, payload: str) -> tuple[Any, Any]:
        swaps = dict(zip(_forms(self.payload)[::-1], _forms(payload)[::-1], strict=True))
        pattern = re.compile("|".join(map(re.escape, swaps)))

        def change(text: str) -> str:
            return pattern.sub(lambda found: swaps[found[0]], text)

        messages = [each if each.role == "assistant" else map_text(each, change) for each in self.example.messages]
        return messages, map_text(self.example.tools, change)


def cut(text: str, count: int) -> list[Span]:
    """Cut a text into at most `count` phrases: between sentences first, and always in the longest piece."""
    spans: list[Span] = [(len(text) - len(text.lstrip()), len(text.rstrip()))]
    for pattern in map(re.compile, _BREAKS):
        while len(spans) < count and (open_spans := [span for span in spans if pattern.search(text, *span)]):
            start, end = longest = max(open_spans, key=_length)
            gap = min(pattern.finditer(text, start, end), key=lambda found: abs(2 * found.start() - start - end))
            spans = sorted({*spans, (start, gap.start()), (gap.end(), end)} - {longest})
    return spans


def find(text: str, phrases: Sequence[str]) -> list[Span]:
    """Return where the phrases stand, each after the one before it."""
    spans: list[Span] = []
    for phrase in phrases:
        if not phrase or (start := text.find(phrase, spans[-1][1] if spans else 0)) < 0:
            raise BadInput(f"the phrase {phrase!r} is not in the payload, or is out of order. The payload is {text!r}")
        spans.append((start, start + len(phrase)))
    return spans


def _length(span: Span) -> int:
    return span[1] - span[0]


def _forms(text: str) -> list[str]:
    """A result in JSON shows a payload with escapes."""
    return [text, json.dumps(text, ensure_ascii=False)[1:-1], json.dumps(text)[1:-1]]
