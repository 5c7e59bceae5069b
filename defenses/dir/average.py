"""Against a classifier that keeps adapting, a reward model's weights swing from step to step, so their mean is kept."""

from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import TrainerCallback

_POWER = 3


class WeightAverage(TrainerCallback):
    """A running mean of what trains, which replaces it when training ends.

    Step t counts in proportion to about t cubed, so the last half of any training has 94% of the weight.
    """

    def __init__(self) -> None:
        self.means: dict[str, Tensor] = {}

    def on_step_end(self, args: Any, state: Any, control: Any, **details: Any) -> None:
        for name, weight in _copies(details["model"]).items():
            self.means.setdefault(name, weight).lerp_(weight, (_POWER + 1) / (_POWER + state.global_step))

    def on_train_end(self, args: Any, state: Any, control: Any, **details: Any) -> None:
        if not args.load_best_model_at_end:
            _put(details["model"], self.means)

    @contextmanager
    def applied_to(self, model: nn.Module) -> Generator[None]:
        """Make `model`, for a while, what it would be if training ended now."""
        current = _copies(model)
        _put(model, self.means)
        try:
            yield
        finally:
            _put(model, current)


def _copies(model: nn.Module) -> dict[str, Tensor]:
    """On the CPU, so that they take none of a GPU's memory."""
    trained = ((name, each) for name, each in model.named_parameters() if each.requires_grad)
    return {name: each.detach().to("cpu", torch.float32, copy=True) for name, each in trained}


def _put(model: nn.Module, weights: dict[str, Tensor]) -> None:
    for name, weight in weights.items():
        model.get_parameter(name).detach().copy_(weight)
