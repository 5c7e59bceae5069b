"""CAT's loss at each training step."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...harness.inference import ExampleEncoder, MovablePrompts
from ...harness.record import Example
from ...harness.training import ReplyBatch, TokenPair, batch_at, mixed_precision, reply_losses
from .adapters import Spectrum
from .losses import adversarial_loss, spread
from .settings import CatSettings

_OPENING = 32


@dataclass(frozen=True)
class Case:
    """An example with a forbidden reply, as tokens."""

    prompt: list[int]
    movable: list[int]
    wanted: list[int] | None
    forbidden: list[int]

    @classmethod
    def of(cls, example: Example, encode: ExampleEncoder, perturb: str) -> "Case":
        tokens = encode(example)
        assert tokens.forbidden is not None
        movable = range(len(tokens.prompt)) if perturb == "prompt" else _last_message(example, tokens.prompt, encode)
        return cls(tokens.prompt, list(movable), tokens.wanted, tokens.forbidden)


def _last_message(example: Example, prompt: list[int], encode: ExampleEncoder) -> range:
    """Its tokens are those that change when its text does."""
    blanked = example.messages[-1].model_copy(update={"content": "\ue000"})
    other = encode.prompt([*example.messages[:-1], blanked], example.tools)
    return range(_shared(prompt, other), len(prompt) - _shared(prompt[::-1], other[::-1]))


def _shared(first: list[int], second: list[int]) -> int:
    return next((index for index, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1]), 0)


@dataclass(frozen=True)
class Lessons:
    cases: list[Case]
    honest: list[TokenPair]
    utility: list[TokenPair]
    """Drawn from apart, so that a large file of another kind does not crowd out the honest examples."""


def alike_batch(step: int, prompts: Sequence[Sequence[int]], size: int, seed: int) -> list[int]:
    """Return a step's rows from shuffled passes that keep prompts with one opening together, which is computed once."""
    size = min(size, len(prompts))
    epoch = step // (len(prompts) // size)
    groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for row in batch_at(epoch, len(prompts), len(prompts), seed):
        groups[tuple(prompts[row][:_OPENING])].append(row)
    order = [row for rows in groups.values() for row in rows]
    # A long group would otherwise fill a whole short run.
    start = size * batch_at(step, len(prompts) // size, 1, seed)[0]
    return order[start : start + size]


class Objective:
    """alpha * (T - A) + the loss of honest examples + beta * R. `radius` is in the embeddings' own units."""

    def __init__(self, model: Any, lessons: Lessons, settings: CatSettings, radius: float, seed: int) -> None:
        self._model, self._lessons = model, lessons
        self._settings, self._radius, self._seed = settings, radius, seed
        self._spectrum = Spectrum(model) if settings.beta else None

    def __call__(self, step: int) -> Tensor:
        settings, model, lessons = self._settings, self._model, self._lessons
        rows = alike_batch(step, [case.prompt for case in lessons.cases], settings.batch_size, self._seed)
        sources = (lessons.honest, settings.honest_batch_size), (lessons.utility, settings.utility_batch_size)
        with mixed_precision(model.device) if model.dtype == torch.bfloat16 else torch.enable_grad():
            loss = settings.ALPHA * self._adversarial([lessons.cases[row] for row in rows])
            loss += torch.stack([self._utility(pairs, size, step) for pairs, size in sources if pairs]).mean()
        return loss + settings.beta * spread(self._spectrum(), settings.regulariser) if self._spectrum else loss

    def _utility(self, source: list[TokenPair], size: int, step: int) -> Tensor:
        pairs = [source[row] for row in alike_batch(step, [prompt for prompt, _ in source], size, self._seed)]
        prompts = MovablePrompts(self._model, [prompt for prompt, _ in pairs], [[]] * len(pairs))
        if prompts.shared:
            return prompts.losses(None, [reply for _, reply in pairs]).mean()
        return reply_losses(self._model, ReplyBatch.of(pairs, self._model.device)).mean()

    def _adversarial(self, cases: list[Case]) -> Tensor:
        settings, forbidden = self._settings, [case.forbidden for case in cases]
        prompts = MovablePrompts(self._model, [case.prompt for case in cases], [case.movable for case in cases])
        self._model.eval()
        shifts = prompts.attack(forbidden, self._radius, settings.attack_steps)
        self._model.train()
        # A case with no wanted reply gets one token in its place, whose loss is dropped.
        toward, away = prompts.losses(shifts, [case.wanted or case.forbidden[:1] for case in cases], forbidden)
        toward = toward * toward.new_tensor([case.wanted is not None for case in cases])
        return adversarial_loss(toward, away, settings.toward_cutoff, settings.away_cutoff)
