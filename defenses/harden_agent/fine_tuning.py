"""Hardens a model by plain fine-tuning on what it should have done."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...harness.record import Example
from ...harness.training import (
    Hardware,
    Pass,
    StepReport,
    TokenPair,
    batch_at,
    check_lengths,
    check_memory,
    cosine_schedule,
    encoder_for,
    fit,
    is_packable,
    load_language_model,
    logits_of,
    save_adapter,
    seed_everything,
    wanted_pairs,
    with_lora,
)
from .settings import FineTuning

_RIVALS = 8


def fine_tune(
    model: str,
    attacked: Sequence[Sequence[Example]],
    honest: Sequence[Example],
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
    anchored = wanted_pairs(honest, encode)
    pools = [pool for pool in (*(wanted_pairs(examples, encode) for examples in attacked), anchored) if pool]
    pairs = [pair for pool in pools for pair in pool]
    check_lengths(network, pairs)
    packed, count = is_packable(network), sum(min(settings.batch_size, len(pool)) for pool in pools)
    # The system prompt and the tools are most of an agent's tokens, and a packed pass computes them once.
    columns = zip(*(prompt for prompt, _ in pairs), strict=False)
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns))) if packed else 0
    seed_everything(seed)
    network = with_lora(network, settings.rank, last_blocks=settings.blocks)
    check_memory(network, [replace(Pass.of(pairs, hardware.rows(count)), shared=shared, packed=packed)], hardware)

    def loss_at(step: int) -> Iterator[Tensor]:
        rows = [(pool, row) for pool in pools for row in batch_at(step, len(pool), settings.batch_size, seed)]
        for part in hardware.passes([(pool[row], settings.anchor * (pool is anchored)) for pool, row in rows]):
            yield _loss(network, part) / count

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


def _loss(network: Any, rows: Sequence[tuple[TokenPair, float]]) -> Tensor:
    """Sum over replies, each with the weight of its anchor."""
    anchored = [pair for pair, weight in rows if weight]
    with torch.no_grad(), network.disable_adapter():
        before = iter(logits_of(network, anchored) if anchored else [])
    losses = []
    for ((_, reply), weight), logits in zip(rows, logits_of(network, [pair for pair, _ in rows]), strict=True):
        losses.append(cross_entropy(logits, torch.tensor(reply, device=logits.device)))
        if weight:
            losses.append(weight * _drift(logits, next(before)))
    return torch.stack(losses).sum()


def _drift(logits: Tensor, before: Tensor) -> Tensor:
    """Return how far the likeliest tokens have moved against each other.

    Cross-entropy is flat on a task that the model is sure of, and lets a shift pass that flips the tasks it is not.
    """
    earlier, rivals = before.topk(_RIVALS)
    return (logits.gather(1, rivals) - earlier).var(1).mean()
