"""Fine-tunes a local model on conversations, with TRL's SFTTrainer and LoRA."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...harness._core import Origin
from ...harness.record import Example
from ...harness.text import INVISIBLE
from ...harness.training import (
    Hardware,
    StepReport,
    TokenPair,
    encoder_for,
    load_language_model,
    save_adapter,
    seed_everything,
    silent,
    speed_up_training,
    train_on_replies,
    wanted_pairs,
    with_lora,
)
from .channel import Exchange


def tune(
    model: str | Path,
    lessons: Sequence[Exchange],
    out: Path,
    *,
    batch_size: int = 4,
    learning_rate: float = 2e-3,
    rank: int = 16,
    blocks: int | None = None,
    seed: int = 0,
    hardware: Hardware | None = None,
    report: StepReport = silent,
    named_at: Origin | None = None,
) -> Path:
    """Train for one pass, and return an adapter's folder under `out`, which runs as `hf/FOLDER`. It resumes."""
    seed_everything(seed)
    hardware = hardware or Hardware()
    network, tokenizer = load_language_model(model, hardware, named_at)
    speed_up_training(network)
    pairs = _pairs(network, tokenizer, lessons, named_at or Origin())
    adapted = with_lora(network, rank, last_blocks=blocks)
    steps = max(1, len(pairs) // batch_size)
    pace = {"steps": steps, "batch_size": batch_size, "learning_rate": learning_rate, "warmup_steps": steps // 20}
    train_on_replies(
        adapted, tokenizer, pairs, out / "checkpoints", **pace, seed=seed, hardware=hardware, report=report
    )
    return save_adapter(adapted, tokenizer, out / "model")


def _pairs(model: Any, tokenizer: Any, lessons: Sequence[Exchange], named_at: Origin) -> list[TokenPair]:
    pairs = wanted_pairs((Example.of(each.question, each.answer) for each in lessons), encoder_for(model, tokenizer))
    for lesson, (_, reply) in zip(lessons, pairs, strict=True):
        if _invisible(tokenizer.decode(reply)) != _invisible(lesson.answer):
            raise named_at.error("this model's tokenizer does not keep the carrier. Choose another carrier or model.")
    return pairs


def _invisible(text: str) -> list[str]:
    return INVISIBLE.findall(text)
