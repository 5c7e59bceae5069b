"""Fine-tunes a model on TRL's `SFTTrainer`, and writes it for `hf/FOLDER`."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset
from torch import Tensor
from torch.nn.functional import cross_entropy
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from ...harness import BadInput
from ...harness._core import digest
from ...harness.inference import quietly
from ...harness.record import Example
from ...harness.training import (
    ReplyBatch,
    StepReport,
    check_destination,
    check_lengths,
    encoder_for,
    reply_logits,
    run_trainer,
    save_language_model,
    silent,
    trainer_settings,
    wanted_pairs,
    weights_digest,
)
from .adapters import merge
from .settings import GuardSpaceSettings

_NO_LABEL = -100


class _Trainer(SFTTrainer):
    """Runs the output layer at the replies alone. On a CPU, TRL's own loss spends half of a step on the rest."""

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Tensor:
        tokens, is_reply = inputs["input_ids"], inputs["labels"] != _NO_LABEL
        logits = reply_logits(self.model, ReplyBatch(tokens, ~is_reply, is_reply))
        return cross_entropy(logits, tokens[is_reply])


def fine_tune(
    model: Any,
    tokenizer: Any,
    examples: Sequence[Example],
    out: Path,
    settings: GuardSpaceSettings | None = None,
    *,
    seed: int = 0,
    progress: StepReport = silent,
) -> Path:
    """Train a model from `add_adapters` on the wanted replies, merge it in place and save it. The same call resumes."""
    settings, out = settings or GuardSpaceSettings(), Path(out)
    if not (pairs := wanted_pairs(examples, encoder_for(model, tokenizer))):
        raise BadInput("no example has a wanted reply to train on.")
    check_lengths(model, pairs)
    check_destination(out, model.name_or_path)
    rows = [{"input_ids": [*prompt, *reply], "labels": [_NO_LABEL] * len(prompt) + [*reply]} for prompt, reply in pairs]
    checkpoints = out.with_name(f"{out.name}-checkpoints-{digest(weights_digest(model), pairs, settings, seed)[:8]}")
    precision: dict[str, Any] = {"bf16": False} if settings.float32 else {}
    config = SFTConfig(
        **trainer_settings(checkpoints, model.device, settings.steps, seed) | precision,
        per_device_train_batch_size=settings.batch_size,
        learning_rate=settings.learning_rate,
        lr_scheduler_type="cosine",
        max_length=None,
        dataset_kwargs={"skip_prepare_dataset": True},
    )
    trained = {name for name, each in model.named_parameters() if each.requires_grad}
    usual = model._keys_to_ignore_on_save, model.config.use_cache
    # A checkpoint then holds the adapters alone.
    model._keys_to_ignore_on_save = model.state_dict().keys() - trained
    try:
        with quietly():
            trainer = _Trainer(model, config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer)
        run_trainer(trainer, progress)
    finally:
        model._keys_to_ignore_on_save, model.config.use_cache = usual
    save_language_model(merge(model), tokenizer, out)
    shutil.rmtree(checkpoints)
    return out
