"""What trainers share, and the export of training data. Most of it needs torch."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .adapters import MODEL_FILES, check_destination, lora_factors, save_adapter, with_lora, write_adapter
    from .examples import is_held_out, read_examples, read_with_splits, write_examples
    from .export import REFUSAL, TrainingData, turns_of, write_training
    from .hardware import NO_THINKING, Hardware, OnDevice
    from .language import (
        check_lengths,
        encoder_for,
        load_language_model,
        load_model,
        load_part,
        load_tokenizer,
        located,
        save_language_model,
        set_checkpointing,
        speed_up_training,
        wanted_pairs,
        weights_digest,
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
    from .memory import Pass, blocks_of, check_memory, step_bytes, ways_to_fit
    from .noise import Noise
    from .replies import (
        DrawFromTop,
        ReplyBatch,
        TokenPair,
        chat_prompt,
        generate_replies,
        held_out_losses,
        is_packable,
        logits_of,
        packed_logits,
        packed_losses,
        precision_of,
        reply_logits,
        reply_losses,
    )
    from .supervised import train_on_replies
    from .trainers import run_trainer, trainer_config
else:
    __getattr__ = lazily(__name__)
