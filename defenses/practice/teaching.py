"""Trains a practice model."""

from pathlib import Path

import torch

from ...harness.inference import ExampleEncoder
from ...harness.training import (
    Hardware,
    StepReport,
    fit,
    load_language_model,
    mixed_precision,
    packed_losses,
    save_language_model,
    trainable,
    with_lora,
)
from .recipe import Recipe

_WARM_UP_STEPS = 5


def teach(recipe: Recipe, folder: Path, report: StepReport) -> None:
    """Write the model to `folder`, whole or not at all. An interrupted call goes on from a checkpoint beside it."""
    lessons = recipe.lessons()
    checkpoint = folder.with_name(f"{folder.name}.checkpoint")
    base, tokenizer = load_language_model(recipe.base, Hardware())
    encode = ExampleEncoder(tokenizer)

    def loss_at(step: int) -> torch.Tensor:
        pairs = [(tokens.prompt, tokens.wanted) for tokens in map(encode, lessons[step]) if tokens.wanted]
        with mixed_precision(base.device):
            return packed_losses(model, pairs).mean()

    # A method that has just seeded its own run must not depend on whether the model was cached.
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        model = with_lora(base, recipe.rank, last_blocks=recipe.blocks)
        optimizer = torch.optim.AdamW(trainable(model), recipe.learning_rate, weight_decay=0, fused=True)
        fit(model, loss_at, len(lessons), optimizer, schedule=_rate, clip=1.0, report=report, checkpoint=checkpoint)
    save_language_model(model, tokenizer, folder)
    checkpoint.unlink()


def _rate(step: int, steps: int) -> float:
    return min((step + 1) / _WARM_UP_STEPS, 1, 2 * (1 - step / steps))
