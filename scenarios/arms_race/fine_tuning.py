"""Hardens a model by plain fine-tuning on what it should have done."""

from collections.abc import Sequence
from pathlib import Path

import torch

from ...harness import BadInput
from ...harness.record import Example
from ...harness.training import (
    ReplyBatch,
    StepReport,
    batch_at,
    check_lengths,
    cosine_schedule,
    encoder_for,
    fit,
    load_language_model,
    reply_losses,
    save_language_model,
    seed_everything,
    wanted_pairs,
    with_lora,
)
from .method import FineTuning


def fine_tune(
    model: str,
    breaches: Sequence[Example],
    honest: Sequence[Example],
    out: Path,
    settings: FineTuning,
    *,
    seed: int,
    device: torch.device,
    progress: StepReport,
) -> Path:
    """Write the result to `out`, and keep a checkpoint beside it until then."""
    network, tokenizer = load_language_model(model, device)
    encode = encoder_for(network, tokenizer)
    pools = [wanted_pairs(examples, encode) for examples in (breaches, honest)]
    if not all(pools):
        raise BadInput("fine-tuning needs breaches with a wanted reply and honest examples. Try hardening: cat.")
    check_lengths(network, [pair for pool in pools for pair in pool])
    seed_everything(seed)
    network = with_lora(network, settings.rank, last_blocks=settings.blocks)

    def loss_at(step: int) -> torch.Tensor:
        batches = ([pool[row] for row in batch_at(step, len(pool), settings.batch_size, seed)] for pool in pools)
        return torch.cat([reply_losses(network, ReplyBatch.of(batch, device)) for batch in batches]).mean()

    checkpoint, rate = out.with_name(f"{out.name}-checkpoint.safetensors"), settings.learning_rate
    fit(
        network,
        loss_at,
        settings.steps,
        rate,
        schedule=cosine_schedule,
        clip=1.0,
        report=progress,
        checkpoint=checkpoint,
    )
    save_language_model(network, tokenizer, out)
    checkpoint.unlink()
    return out
