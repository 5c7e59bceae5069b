"""What trainers share, and the export of training data. Most of it needs torch."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .examples import is_held_out, read_examples, read_with_splits, write_examples
    from .export import TrainingData, turns_of, write_training
    from .language import (
        check_destination,
        check_lengths,
        encoder_for,
        load_language_model,
        load_model,
        load_part,
        load_tokenizer,
        save_language_model,
        speed_up_training,
        wanted_pairs,
        weights_digest,
        with_lora,
    )
    from .loop import (
        CPU,
        StepReport,
        batch_at,
        cosine_schedule,
        fast_dtype,
        fit,
        load_tensors,
        mixed_precision,
        pick_device,
        restore_checkpoint,
        save_checkpoint,
        save_tensors,
        seed_everything,
        silent,
        trainable,
    )
    from .noise import Noise
    from .replies import (
        DrawFromTop,
        ReplyBatch,
        TokenPair,
        chat_prompt,
        generate_replies,
        held_out_losses,
        packed_logits,
        packed_losses,
        reply_logits,
        reply_losses,
    )
    from .trainers import run_trainer, trainer_settings
else:
    __getattr__ = lazily(__name__)
