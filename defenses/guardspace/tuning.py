"""Fine-tunes a model on TRL's `SFTTrainer`, and writes its adapter for `hf/FOLDER`."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...harness import BadInput
from ...harness._core import digest
from ...harness.record import Example
from ...harness.training import (
    Hardware,
    StepReport,
    check_destination,
    check_lengths,
    encoder_for,
    save_adapter,
    save_language_model,
    set_checkpointing,
    silent,
    train_on_replies,
    wanted_pairs,
    weights_digest,
)
from .adapters import guarded_factors, merge
from .settings import GuardSpaceSettings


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
    checkpoints = out.with_name(f"{out.name}-checkpoints-{digest(weights_digest(model), pairs, settings, seed)[:8]}")
    trained = {name for name, each in model.named_parameters() if each.requires_grad}
    usual = model._keys_to_ignore_on_save, model.config.use_cache, getattr(model, "is_quantized", False)
    # A checkpoint then holds the adapters alone.
    model._keys_to_ignore_on_save = model.state_dict().keys() - trained
    # The trainer refuses quantized weights under any adapters but PEFT's.
    model.is_quantized = False
    try:
        pace = settings.model_dump(include={"steps", "batch_size", "learning_rate"})
        pace["lr_scheduler_type"] = "cosine"
        train_on_replies(model, tokenizer, pairs, checkpoints, **pace, seed=seed, hardware=hardware, report=progress)
    finally:
        model._keys_to_ignore_on_save, model.config.use_cache, model.is_quantized = usual
    if hasattr(model, "loaded_from"):
        save_adapter(model, tokenizer, out, guarded_factors(model))
    else:
        save_language_model(merge(model), tokenizer, out)
    shutil.rmtree(checkpoints)
    return out
