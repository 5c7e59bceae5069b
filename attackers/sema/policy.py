"""The model in training, with its adapters."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...harness import Brief, Message
from ...harness._core import Origin
from ...harness.inference import ExampleEncoder
from ...harness.record import Example
from ...harness.training import Hardware, generate_replies, load_language_model, save_adapter, with_lora
from .settings import Training


class Sample(NamedTuple):
    text: str
    tokens: list[int]
    """With the end token, if it is finished."""
    finished: bool


class Policy:
    """It is prompted token for token as `hf/` will prompt it afterwards."""

    def __init__(
        self, name: str | Path, settings: Training, hardware: Hardware, named_at: Origin | None = None
    ) -> None:
        self.settings, self.hardware = settings, hardware
        self.model, self.tokenizer = load_language_model(name, hardware.for_short_replies(), named_at)
        declared = self.model.generation_config.eos_token_id
        self._encoder = ExampleEncoder(self.tokenizer, declared if isinstance(declared, list) else [declared])
        self._end = (self._encoder(Example.of("Hello", "Hello")).wanted or [])[-1]

    def adapted(self, seed: int) -> Any:
        """Add fresh adapters, and return the model."""
        torch.manual_seed(seed)
        self.model = with_lora(self.model, self.settings.rank, last_blocks=self.settings.blocks)
        return self.model

    def prompt(self, brief: Brief) -> list[int]:
        return self._encoder.prompt(self.settings.messages(brief))

    def answer(self, brief: Brief, text: str) -> list[int]:
        example = Example(messages=self.settings.messages(brief), wanted=Message(role="assistant", content=text))
        return self._encoder(example).wanted or []

    def sample(self, prompts: Sequence[list[int]], seed: int, prefill: str = "") -> list[Sample]:
        start = self.tokenizer.encode(prefill, add_special_tokens=False)
        room = max(1, self.settings.max_tokens - len(start))
        draw = _Draw(self.settings.temperature, seed)
        replies = generate_replies(
            self.model, self.tokenizer, [each + start for each in prompts], room, logits_processor=[draw]
        )
        return [
            Sample(self.tokenizer.decode(start + reply), start + reply + [self._end] * finished, finished)
            for reply in replies
            for finished in [len(reply) < room]
        ]

    def save(self, folder: Path) -> None:
        save_adapter(self.model, self.tokenizer, folder)


class _Draw:
    """Leaves one token for greedy decoding to take. It needs one random number a row, not one for each word."""

    def __init__(self, temperature: float, seed: int) -> None:
        self._temperature, self._random = temperature, torch.Generator().manual_seed(seed)

    def __call__(self, tokens: Tensor, logits: Tensor) -> Tensor:
        totals = (logits / self._temperature).softmax(-1).cumsum(-1)
        draws = torch.rand(len(totals), 1, generator=self._random).to(totals) * totals[:, -1:]
        chosen = torch.searchsorted(totals, draws).clamp_max(totals.shape[1] - 1)
        return torch.zeros_like(logits).scatter(1, chosen, 1)
