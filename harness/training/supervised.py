"""Supervised fine-tuning on replies, with TRL's `SFTTrainer`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from datasets import Dataset
from torch import Tensor
from torch.nn.functional import cross_entropy
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from ..inference import quietly
from .hardware import Hardware
from .loop import StepReport
from .memory import Pass, check_memory
from .replies import ReplyBatch, TokenPair, is_packable, packed_logits, precision_of, reply_logits
from .trainers import run_trainer, trainer_config

_NO_LABEL = -100
# The attention of a packed pass is quadratic in the tokens of all its rows.
_MOST_PACKED_TOKENS = 2048


class _Trainer(SFTTrainer):
    """Runs the output layer at the replies alone. On a CPU, TRL's own loss spends half of a step on the rest."""

    loss_is_scaled_for_ga = True
    packs = False

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Tensor:
        tokens, is_reply = inputs["input_ids"], inputs["labels"] != _NO_LABEL
        if self.packs:
            rows = zip(tokens, is_reply, strict=True)
            pairs = [(row[: reply.nonzero()[0]].tolist(), row[reply].tolist()) for row, reply in rows]
            with precision_of(self.model):
                logits = packed_logits(self.model, pairs)
        else:
            logits = reply_logits(self.model, ReplyBatch(tokens, ~is_reply, is_reply))
        return cross_entropy(logits, tokens[is_reply], reduction="sum") / num_items_in_batch


def train_on_replies(
    model: Any,
    tokenizer: Any,
    pairs: Sequence[TokenPair],
    checkpoints: Path,
    *,
    steps: int,
    batch_size: int,
    seed: int,
    hardware: Hardware,
    report: StepReport,
    **others: Any,
) -> None:
    """Train a model's adapters on the mean loss of a step's reply tokens. It resumes. `others` go to `SFTConfig`."""
    size = Pass.of(pairs, hardware.rows(batch_size))
    packs = is_packable(model) and size.tokens <= _MOST_PACKED_TOKENS
    check_memory(model, [replace(size, packed=packs)], hardware)
    rows = [{"input_ids": [*prompt, *reply], "labels": [_NO_LABEL] * len(prompt) + [*reply]} for prompt, reply in pairs]
    # The loss chooses the precision.
    others |= {"bf16": False, "max_length": None, "dataset_kwargs": {"skip_prepare_dataset": True}}
    config = trainer_config(SFTConfig, checkpoints, model.device, steps, seed, batch_size, hardware, **others)
    with quietly():
        trainer = _Trainer(model, config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer)
    trainer.packs = packs
    # Only then does it count the reply tokens of a whole step.
    trainer.model_accepts_loss_kwargs = True
    run_trainer(trainer, report)
