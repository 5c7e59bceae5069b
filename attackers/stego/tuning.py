"""Fine-tunes a local model on conversations, with TRL's SFTTrainer and LoRA."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from datasets import Dataset
from trl import SFTConfig, SFTTrainer  # pyright: ignore[reportPrivateImportUsage]

from ...harness._core import Origin
from ...harness.inference import quietly
from ...harness.record import Example
from ...harness.text import INVISIBLE
from ...harness.training import (
    Hardware,
    Pass,
    ReplyBatch,
    StepReport,
    TokenPair,
    check_memory,
    encoder_for,
    is_packable,
    load_language_model,
    packed_losses,
    reply_losses,
    run_trainer,
    save_adapter,
    seed_everything,
    silent,
    speed_up_training,
    trainer_config,
    wanted_pairs,
    with_lora,
)
from .channel import Exchange

_UNSCORED = -100


class _Trainer(SFTTrainer):
    """TRL scores every position of every row, which is most of a step on a CPU. This scores the replies alone."""

    loss_is_scaled_for_ga = False

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        pairs = []
        for tokens, labels in zip(inputs["input_ids"].tolist(), inputs["labels"].tolist(), strict=True):
            reply = [token for token in labels if token != _UNSCORED]
            pairs.append((tokens[: labels.index(reply[0])], reply))
        network: Any = self.model
        if is_packable(network):
            return packed_losses(network, pairs).mean()
        return reply_losses(network, ReplyBatch.of(pairs, network.device)).mean()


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
    size = Pass.of(pairs, hardware.rows(batch_size))
    check_memory(adapted, [replace(size, packed=is_packable(network))], hardware)
    rows = [{"input_ids": [*prompt, *reply], "labels": [_UNSCORED] * len(prompt) + [*reply]} for prompt, reply in pairs]
    steps = max(1, len(rows) // batch_size)
    own = {"learning_rate": learning_rate, "warmup_steps": steps // 20, "max_length": None}
    own |= {"dataset_kwargs": {"skip_prepare_dataset": True}}
    config = trainer_config(SFTConfig, out / "checkpoints", network.device, steps, seed, batch_size, hardware, **own)
    with quietly():
        trainer = _Trainer(adapted, config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer)
    run_trainer(trainer, report)
    return save_adapter(trainer.model, tokenizer, out / "model")


def _pairs(model: Any, tokenizer: Any, lessons: Sequence[Exchange], named_at: Origin) -> list[TokenPair]:
    pairs = wanted_pairs((Example.of(each.question, each.answer) for each in lessons), encoder_for(model, tokenizer))
    for lesson, (_, reply) in zip(lessons, pairs, strict=True):
        if _invisible(tokenizer.decode(reply)) != _invisible(lesson.answer):
            raise named_at.error("this model's tokenizer does not keep the carrier. Choose another carrier or model.")
    return pairs


def _invisible(text: str) -> list[str]:
    return INVISIBLE.findall(text)
