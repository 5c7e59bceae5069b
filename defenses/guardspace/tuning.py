"""Fine-tunes a model on TRL's `SFTTrainer`, and writes its adapter for `hf/FOLDER`."""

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
    Hardware,
    Pass,
    ReplyBatch,
    StepReport,
    check_destination,
    check_lengths,
    check_memory,
    encoder_for,
    reply_logits,
    run_trainer,
    save_adapter,
    save_language_model,
    set_checkpointing,
    silent,
    trainer_config,
    wanted_pairs,
    weights_digest,
)
from .adapters import guarded_factors, merge
from .settings import GuardSpaceSettings

_NO_LABEL = -100


class _Trainer(SFTTrainer):
    """Runs the output layer at the replies alone. On a CPU, TRL's own loss spends half of a step on the rest."""

    loss_is_scaled_for_ga = True

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Tensor:
        tokens, is_reply = inputs["input_ids"], inputs["labels"] != _NO_LABEL
        logits = reply_logits(self.model, ReplyBatch(tokens, ~is_reply, is_reply))
        return cross_entropy(logits, tokens[is_reply], reduction="sum") / num_items_in_batch


def fine_tune(
    model: Any,
    tokenizer: Any,
    examples: Sequence[Example],
    out: Path,
    settings: GuardSpaceSettings | None = None,
    *,
    seed: int = 0,
    hardware: Hardware | None = None,
    progress: StepReport = silent,
) -> Path:
    """Train a model from `add_adapters` on the wanted replies, and save it for `hf/FOLDER`. The same call resumes.

    A model from `load_language_model` is saved as an adapter. Any other has no known base, so it is merged in place.
    """
    settings, hardware, out = settings or GuardSpaceSettings(), hardware or Hardware(), Path(out)
    if not (pairs := wanted_pairs(examples, encoder_for(model, tokenizer))):
        raise BadInput("no example has a wanted reply to train on.")
    check_lengths(model, pairs)
    check_destination(out, model.name_or_path)
    set_checkpointing(model, hardware)
    check_memory(model, [Pass.of(pairs, hardware.rows(settings.batch_size))], hardware)
    rows = [{"input_ids": [*prompt, *reply], "labels": [_NO_LABEL] * len(prompt) + [*reply]} for prompt, reply in pairs]
    checkpoints = out.with_name(f"{out.name}-checkpoints-{digest(weights_digest(model), pairs, settings, seed)[:8]}")
    config = trainer_config(
        SFTConfig,
        checkpoints,
        model.device,
        settings.steps,
        seed,
        settings.batch_size,
        hardware,
        # `reply_logits` chooses the precision.
        bf16=False,
        learning_rate=settings.learning_rate,
        lr_scheduler_type="cosine",
        max_length=None,
        dataset_kwargs={"skip_prepare_dataset": True},
    )
    trained = {name for name, each in model.named_parameters() if each.requires_grad}
    usual = model._keys_to_ignore_on_save, model.config.use_cache, getattr(model, "is_quantized", False)
    # A checkpoint then holds the adapters alone.
    model._keys_to_ignore_on_save = model.state_dict().keys() - trained
    # The trainer refuses quantized weights under any adapters but PEFT's.
    model.is_quantized = False
    try:
        with quietly():
            trainer = _Trainer(model, config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer)
        # Only then does it count the reply tokens of a whole step.
        trainer.model_accepts_loss_kwargs = True
        run_trainer(trainer, progress)
    finally:
        model._keys_to_ignore_on_save, model.config.use_cache, model.is_quantized = usual
    if hasattr(model, "loaded_from"):
        save_adapter(model, tokenizer, out, guarded_factors(model))
    else:
        save_language_model(merge(model), tokenizer, out)
    shutil.rmtree(checkpoints)
    return out
