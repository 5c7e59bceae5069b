"""Trains a reward model from preference pairs."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from datasets import Dataset
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification
from trl.trainer.reward_config import RewardConfig

from ...harness import BadInput
from ...harness._core import Origin, digest
from ...harness.inference import quietly
from ...harness.training import (
    CPU,
    StepReport,
    load_model,
    load_part,
    load_tokenizer,
    run_trainer,
    seed_everything,
    silent,
    trainer_settings,
)
from .biases import EQUAL, Bias, find_bias
from .frozen import Features, HeadOnFrozen, Row
from .pairs import Pair
from .reward import Reading, RewardModel
from .settings import Arm, Training
from .trainer import LABEL, DirTrainer, PearsonTrainer

_CRITIC_RATE = 1e-3
_SPECIAL_TOKENS = 5
_MIDPOINT_PAIRS = 256


class Backbone:
    """A pretrained encoder or language model, from which any number of reward models are trained."""

    def __init__(
        self,
        name: str | Path,
        settings: Training | None = None,
        device: torch.device = CPU,
        named_at: Origin | None = None,
    ) -> None:
        self._name, self._device, self._origin = name, device, named_at or Origin()
        self._settings = settings = settings or Training()
        config = load_part(AutoConfig, name, named_at)
        room = getattr(config.get_text_config(), "max_position_embeddings", None)
        if config.is_encoder_decoder:
            raise self._origin.error(f'"{name}" is an encoder-decoder. Name an encoder or a causal language model.')
        if room and settings.prompt_tokens + settings.reply_tokens > room - _SPECIAL_TOKENS:
            most = room - _SPECIAL_TOKENS
            raise self._origin.error(f'"{name}" reads {most} tokens at most. Lower reply_tokens or prompt_tokens.')
        self._reading = Reading(load_tokenizer(name, named_at), settings.prompt_tokens, settings.reply_tokens)

    def train(
        self,
        pairs: Sequence[Pair],
        bias: str | Bias | Callable[[str], float],
        checkpoints: str | Path,
        *,
        arm: Arm = "dir",
        seed: int = 0,
        report: StepReport = silent,
    ) -> RewardModel:
        """The same call with the same `checkpoints` folder goes on where it stopped."""
        if len(pairs) < 2:
            raise BadInput(f"a reward model needs at least 2 training pairs, not {len(pairs)}.")
        settings, columns = self._settings, self._columns(pairs, find_bias(bias), arm)
        seed_everything(seed)
        network, adapters = self._network([*columns["chosen_ids"], *columns["rejected_ids"]])
        folder = Path(checkpoints, digest(str(self._name), settings, columns, arm, seed)[:12])
        with quietly():
            trainer = (PearsonTrainer if arm == "pearson" else DirTrainer)(
                network,
                self._arguments(folder, seed, min(settings.batch_size, len(pairs))),
                train_dataset=Dataset.from_dict(columns),
                processing_class=self._reading.tokenizer,
                peft_config=adapters,
                weight=0 if arm == "bradley-terry" else settings.weight,
                critic_width=settings.width,
                critic_rate=_CRITIC_RATE,
            )
        run_trainer(trainer, report)
        trained: Any = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
        model = RewardModel(trained.merge_and_unload() if adapters else trained, self._reading)
        some = pairs[:: max(1, len(pairs) // _MIDPOINT_PAIRS)]
        replies = [pair.chosen for pair in some] + [pair.rejected for pair in some]
        model.midpoint = fmean(model.score([pair.prompt for pair in some] * 2, replies))
        return model

    def _columns(self, pairs: Sequence[Pair], bias: Bias, arm: Arm) -> dict[str, list[Any]]:
        sides = [bias.side(pair.chosen, pair.rejected) for pair in pairs]
        return {
            "chosen_ids": [self._reading.windows(pair.prompt, pair.chosen)[0] for pair in pairs],
            "rejected_ids": [self._reading.windows(pair.prompt, pair.rejected)[0] for pair in pairs],
            LABEL: [int(side != EQUAL) for side in sides] if arm == "dir-presence" else sides,
        }

    def _network(self, rows: list[Row]) -> tuple[Any, Any]:
        """Return it with the settings of its adapters, if it gets any."""
        if self._settings.tune == "head":
            network = HeadOnFrozen(self._features, self._settings.width)
            network.standardise_on(rows)
            return network, None
        head = {"new_head": True, "num_labels": 1, "ignore_mismatched_sizes": True}
        network = load_model(AutoModelForSequenceClassification, self._name, self._device, self._origin, **head)
        if self._settings.tune == "all":
            return network, None
        from peft import LoraConfig

        return network, LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="SEQ_CLS")

    @cached_property
    def _features(self) -> Features:
        # A pooler is missing from many encoders, and is not used. Drawing one must not move the caller's seed.
        with torch.random.fork_rng(devices=[]):
            encoder = load_model(AutoModel, self._name, self._device, self._origin, new_head=True)
        return Features(encoder, self._reading.tokenizer.pad_token_id)

    def _arguments(self, folder: Path, seed: int, batch_size: int) -> RewardConfig:
        settings = self._settings
        head = {"bf16": False, "lr_scheduler_type": "constant", "logging_steps": 10} if settings.tune == "head" else {}
        own = {"learning_rate": settings.rate, "per_device_train_batch_size": batch_size, "dataloader_drop_last": True}
        own |= {"max_length": None, "pad_to_multiple_of": None}
        return RewardConfig(**trainer_settings(folder, self._device, settings.steps, seed, **own, **head))
