"""What trainers share, and the export of training data. Most of it needs torch."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .checkpoints import restore_checkpoint, save_checkpoint
    from .examples import is_held_out, read_examples, read_with_splits, write_examples
    from .export import TrainingData, write_training
    from .language import load_language_model, save_language_model, speed_up_training, with_lora
    from .loop import StepReport, batch_at, cosine_schedule, fit, seed_everything, silent, trainable
    from .noise import Noise
    from .packing import packed_logits, packed_losses
    from .precision import CPU, fast_dtype, mixed_precision, pick_device
    from .pretrained import load_model, load_part, load_tokenizer, quietly
    from .replies import (
        ReplyBatch,
        TokenPair,
        chat_prompt,
        generate_replies,
        held_out_losses,
        reply_logits,
        reply_losses,
    )
    from .sampling import DrawFromTop
    from .tensors import load_tensors, save_tensors
    from .trainers import run_trainer, trainer_settings
    from .tuning import check_destination, check_lengths, encoder_for, wanted_pairs, weights_digest
    from .turns import turns_of
else:
    __getattr__ = lazily(__name__)
