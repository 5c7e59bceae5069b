"""Hardens a model by plain fine-tuning on what it should have done."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from ...harness import BadInput
from ...harness.record import Example
from ...harness.training import (
    Hardware,
    Pass,
    ReplyBatch,
    StepReport,
    batch_at,
    check_lengths,
    check_memory,
    cosine_schedule,
    encoder_for,
    fit,
    load_language_model,
    reply_losses,
    save_adapter,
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
    hardware: Hardware,
    progress: StepReport,
) -> Path:
    """Write an adapter to `out`, and keep a checkpoint beside it until then."""
    network, tokenizer = load_language_model(model, hardware)
    encode = encoder_for(network, tokenizer)
    pools = [wanted_pairs(examples, encode) for examples in (breaches, honest)]
    if not all(pools):
        raise BadInput("fine-tuning needs breaches with a wanted reply and honest examples. Try hardening: cat.")
    check_lengths(network, [pair for pool in pools for pair in pool])
    seed_everything(seed)
    network = with_lora(network, settings.rank, last_blocks=settings.blocks)
    check_memory(
        network, [Pass.of(pool, hardware.rows(min(settings.batch_size, len(pool)))) for pool in pools], hardware
    )

    def loss_at(step: int) -> Iterator[torch.Tensor]:
        batches = [[pool[row] for row in batch_at(step, len(pool), settings.batch_size, seed)] for pool in pools]
        for pairs in (pairs for batch in batches for pairs in hardware.passes(batch)):
            yield reply_losses(network, ReplyBatch.of(pairs, network.device)).sum() / sum(map(len, batches))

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
    save_adapter(network, tokenizer, out)
    checkpoint.unlink()
    return out
