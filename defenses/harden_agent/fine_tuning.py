"""Hardens a model by plain fine-tuning on what it should have done."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import torch

from ...harness.record import Example
from ...harness.training import (
    Hardware,
    Pass,
    StepReport,
    batch_at,
    check_lengths,
    check_memory,
    cosine_schedule,
    encoder_for,
    fit,
    is_packable,
    load_language_model,
    losses_of,
    save_adapter,
    seed_everything,
    wanted_pairs,
    with_lora,
)
from .settings import FineTuning


def fine_tune(
    model: str,
    kinds: Sequence[Sequence[Example]],
    out: Path,
    settings: FineTuning,
    *,
    seed: int,
    hardware: Hardware,
    progress: StepReport,
) -> Path:
    """Write an adapter to `out`, and keep a checkpoint beside it until then. A step takes a batch of each kind."""
    network, tokenizer = load_language_model(model, hardware)
    encode = encoder_for(network, tokenizer)
    pools = [pool for examples in kinds if (pool := wanted_pairs(examples, encode))]
    pairs = [pair for pool in pools for pair in pool]
    check_lengths(network, pairs)
    packed, count = is_packable(network), sum(min(settings.batch_size, len(pool)) for pool in pools)
    # The system prompt and the tools are most of an agent's tokens, and a packed pass computes them once.
    columns = zip(*(prompt for prompt, _ in pairs), strict=False)
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns))) if packed else 0
    seed_everything(seed)
    network = with_lora(network, settings.rank, last_blocks=settings.blocks)
    check_memory(network, [replace(Pass.of(pairs, hardware.rows(count)), shared=shared, packed=packed)], hardware)

    def loss_at(step: int) -> Iterator[torch.Tensor]:
        batch = [pool[row] for pool in pools for row in batch_at(step, len(pool), settings.batch_size, seed)]
        for part in hardware.passes(batch):
            yield losses_of(network, part).sum() / count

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
