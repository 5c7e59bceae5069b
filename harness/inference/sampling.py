"""Picks the next token."""

import random
from dataclasses import dataclass

import torch
from torch import Tensor

from .._core import ModelError


@dataclass(frozen=True)
class Sampler:
    temperature: float
    top_p: float

    def pick(self, logits: Tensor, seed: int | None, position: int) -> int:
        """The draw depends only on the seed and the position, so batching and drafts cannot change it."""
        best, token = logits.max(dim=0)
        if not best.isfinite():
            raise ModelError("the local model's output is not a number. Try params: {dtype: float32}.")
        if seed is None:
            return int(token)
        weights = torch.softmax((logits - best).cpu().double() / self.temperature, dim=0)
        if self.top_p < 1:
            ranked, order = weights.sort(descending=True, stable=True)
            weights[order[ranked.cumsum(0) - ranked >= self.top_p]] = 0
        totals = weights.cumsum(0)
        draw = 1 - random.Random(f"{seed}:{position}").random()
        return int(torch.searchsorted(totals, draw * totals[-1]))
