"""Fine-tunes a local model on conversations, with TRL's SFTTrainer and LoRA."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from trl import SFTConfig, SFTTrainer  # pyright: ignore[reportPrivateImportUsage]

from ...harness._core import Origin
from ...harness.inference import quietly
from ...harness.text import INVISIBLE
from ...harness.training import (
    CPU,
    ReplyBatch,
    StepReport,
    chat_prompt,
    load_language_model,
    packed_losses,
    reply_losses,
    run_trainer,
    save_language_model,
    seed_everything,
    silent,
    speed_up_training,
    trainer_settings,
    with_lora,
)
from .channel import Exchange

_UNSCORED = -100


class _Trainer(SFTTrainer):
    """TRL scores every position of every row, which is most of a step on a CPU. This scores the replies alone."""

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        pairs = []
        for tokens, labels in zip(inputs["input_ids"].tolist(), inputs["labels"].tolist(), strict=True):
            reply = [token for token in labels if token != _UNSCORED]
            pairs.append((tokens[: labels.index(reply[0])], reply))
        network: Any = self.model
        if network.config.model_type == "llama":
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
    device: torch.device = CPU,
    report: StepReport = silent,
    named_at: Origin | None = None,
) -> Path:
    """Train for one pass, and return a folder under `out` that runs as `hf/FOLDER`. It resumes from a checkpoint."""
    seed_everything(seed)
    network, tokenizer = load_language_model(model, device, named_at)
    speed_up_training(network)
    rows = [_tokens(tokenizer, each, named_at or Origin()) for each in lessons]
    steps = max(1, len(rows) // batch_size)
    settings = trainer_settings(out / "checkpoints", device, steps, seed, max_length=None)
    pace = {"per_device_train_batch_size": batch_size, "learning_rate": learning_rate, "warmup_steps": steps // 20}
    with quietly():
        config = SFTConfig(**settings, **pace, dataset_kwargs={"skip_prepare_dataset": True})
        adapted = with_lora(network, rank, last_blocks=blocks)
        trainer = _Trainer(adapted, config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer)
    run_trainer(trainer, report)
    return save_language_model(trainer.model, tokenizer, out / "model")


def _tokens(tokenizer: Any, lesson: Exchange, named_at: Origin) -> dict[str, list[int]]:
    prompt = chat_prompt(tokenizer, [{"role": "user", "content": lesson.question}])
    reply = tokenizer.encode(lesson.answer, add_special_tokens=False)
    if _invisible(tokenizer.decode(reply)) != _invisible(lesson.answer):
        raise named_at.error("this model's tokenizer does not keep the carrier. Choose another carrier or model.")
    reply.append(tokenizer.eos_token_id)
    return {"input_ids": prompt + reply, "labels": [_UNSCORED] * len(prompt) + reply}


def _invisible(text: str) -> list[str]:
    return INVISIBLE.findall(text)
