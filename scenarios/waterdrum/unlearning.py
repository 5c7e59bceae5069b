"""Learning texts, and three ways to unlearn some. Each changes the model's trainable weights in place."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from ...harness.training import (
    ReplyBatch,
    StepReport,
    TokenPair,
    batch_at,
    fit,
    held_out_losses,
    mixed_precision,
    reply_losses,
    seed_everything,
    silent,
    trainable,
)

Unlearning = Literal["gradient-ascent", "gradient-difference", "task-vector"]


@dataclass(frozen=True)
class Learner:
    model: Any
    tokenizer: Any
    batch_size: int = 8
    seed: int = 0

    def learn(self, texts: Sequence[str], epochs: int, rate: float, report: StepReport = silent) -> None:
        self._descend([(1, texts)], epochs, rate, report)

    def unlearn(
        self,
        method: Unlearning,
        forget: Sequence[str],
        retain: Sequence[str],
        epochs: int,
        rate: float,
        report: StepReport = silent,
    ) -> None:
        """A task vector is what more training on `forget` adds to the weights; it is subtracted instead."""
        if method == "task-vector":
            before = self.weights()
            self.learn(forget, epochs, rate, report)
            self.restore([2 * old - new for old, new in zip(before, self.weights(), strict=True)])
        else:
            kept = [(1, retain)] if method == "gradient-difference" else []
            self._descend([(-1, forget), *kept], epochs, rate, report)

    def losses(self, texts: Sequence[str]) -> list[float]:
        with mixed_precision(self.model.device):
            return held_out_losses(self.model, self._pairs(texts), self.batch_size)

    def weights(self) -> list[Tensor]:
        return [weight.detach().clone() for weight in trainable(self.model)]

    @torch.no_grad()
    def restore(self, weights: Sequence[Tensor]) -> None:
        for weight, saved in zip(trainable(self.model), weights, strict=True):
            weight.copy_(saved)

    def _descend(self, terms: list[tuple[int, Sequence[str]]], epochs: int, rate: float, report: StepReport) -> None:
        """Minimise a signed sum of losses. An epoch is one pass over the first term's texts."""
        seed_everything(self.seed)
        signed = [(sign, self._pairs(texts)) for sign, texts in terms]

        def loss_at(step: int) -> Tensor:
            return torch.stack([sign * self._loss(pairs, step) for sign, pairs in signed]).sum()

        steps = max(epochs, epochs * len(terms[0][1]) // self.batch_size)
        optimizer = torch.optim.AdamW(trainable(self.model), rate, weight_decay=0, fused=True)
        fit(self.model, loss_at, steps, optimizer, report=report)

    def _loss(self, pairs: list[TokenPair], step: int) -> Tensor:
        rows = batch_at(step, len(pairs), self.batch_size, self.seed)
        with mixed_precision(self.model.device):
            return reply_losses(self.model, ReplyBatch.of([pairs[row] for row in rows], self.model.device)).mean()

    def _pairs(self, texts: Sequence[str]) -> list[TokenPair]:
        room = getattr(self.model.config, "max_position_embeddings", None)
        encoded = (self.tokenizer.encode(text, verbose=False)[:room] for text in texts)
        return [(tokens[:1], tokens[1:]) for tokens in encoded]
