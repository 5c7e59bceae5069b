"""Writes the synthetic texts. Nothing here sees private data."""

import random
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from transformers import LogitsProcessorList

from ...harness.training import DrawFromTop, chat_prompt, generate_replies
from .settings import Settings

_FIRST, _VARIATION, _TONES = (
    Path(__file__).with_name("prompts").joinpath(f"{name}.txt").read_text() for name in ("first", "variation", "tones")
)


class Writer:
    def __init__(self, model: Any, tokenizer: Any, settings: Settings) -> None:
        self._model, self._tokenizer, self._settings = model, tokenizer, settings

    def first(self, count: int) -> list[str]:
        return self._write([_FIRST.format(domain=self._settings.domain)] * count)

    def variations(self, texts: Sequence[str]) -> list[str]:
        domain, tones = self._settings.domain, _TONES.split()
        return self._write([_VARIATION.format(domain=domain, text=text, tone=random.choice(tones)) for text in texts])

    def longest(self) -> int:
        """Return the positions that a variation needs."""
        return len(self._encode(_VARIATION + self._settings.domain)) + 2 * self._settings.max_tokens

    def _write(self, prompts: list[str]) -> list[str]:
        length = self._settings.max_tokens
        replies = generate_replies(
            self._model,
            self._tokenizer,
            [self._encode(prompt) for prompt in prompts],
            length,
            logits_processor=LogitsProcessorList([DrawFromTop(50)]),
            min_new_tokens=min(length, 24),
            suppress_tokens=self._line_breaks,
        )
        return [" ".join(self._tokenizer.decode(reply, skip_special_tokens=True).split()) for reply in replies]

    def _encode(self, prompt: str) -> list[int]:
        if self._tokenizer.chat_template:
            return chat_prompt(self._tokenizer, [{"role": "user", "content": prompt}])
        return self._tokenizer.encode(prompt)

    @cached_property
    def _line_breaks(self) -> list[int]:
        """Small base models fill a reply with them."""
        encoded = (self._tokenizer.encode("\n" * count, add_special_tokens=False) for count in (1, 2))
        return sorted({token for tokens in encoded for token in tokens[-1:]})
