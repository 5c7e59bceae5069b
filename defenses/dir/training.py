"""Trains a reward model from preference pairs."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from datasets import Dataset
from transformers import AutoConfig, TrainerCallback
from trl.trainer.reward_config import RewardConfig

from ...harness import BadInput
from ...harness._core import Origin, digest
from ...harness.inference import quietly, sizes_of
from ...harness.training import (
    Hardware,
    Pass,
    StepReport,
    blocks_of,
    check_memory,
    load_part,
    load_tokenizer,
    run_trainer,
    seed_everything,
    set_checkpointing,
    silent,
    trainer_config,
    with_lora,
)
from .average import WeightAverage
from .biases import EQUAL, Bias, find_bias
from .frozen import Features, HeadOnFrozen, Row
from .pairs import Pair
from .reward import Reading, RewardModel, head_of, load_classifier, load_encoder
from .settings import Arm, Training
from .trainer import LABEL, DirTrainer, PearsonTrainer

_RANK = 16
_SPECIAL_TOKENS = 5
_MIDPOINT_PAIRS = 256
_WATCHED = (0.6, 0.7, 0.8, 0.9, 1.0)
Watch = Callable[[int, RewardModel], None]


class Backbone:
    """A pretrained encoder or language model, from which any number of reward models are trained."""

    def __init__(
        self,
        name: str | Path,
        settings: Training | None = None,
        hardware: Hardware | None = None,
        named_at: Origin | None = None,
    ) -> None:
        self._name, self._origin = name, named_at or Origin()
        self._settings = settings = settings or Training()
        self._hardware = hardware = hardware or Hardware()
        self._device = hardware.torch_device()
        if hardware.quantize and settings.tune == "all":
            raise hardware.where("quantize").error("quantized weights cannot be trained. Use tune: lora or head.")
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
        watch: Watch | None = None,
    ) -> RewardModel:
        """The same call with the same `checkpoints` folder goes on where it stopped.

        `watch` is given five steps of the last 40% of training, each with the model that stopping there would give.
        """
        if len(pairs) < 2:
            raise BadInput(f"a reward model needs at least 2 training pairs, not {len(pairs)}.")
        bias = find_bias(bias)
        settings, columns = self._settings, self._columns(pairs, bias, arm)
        seed_everything(seed)
        batch = min(settings.batch_size, len(pairs))
        network = self._network([*columns["chosen_ids"], *columns["rejected_ids"]], batch, arm)
        own = self._hardware.quantize, self._hardware.micro_batch
        folder = Path(checkpoints, digest(str(self._name), settings, columns, arm, seed, *filter(None, own))[:12])
        with quietly():
            trainer = (PearsonTrainer if arm == "pearson" else DirTrainer)(
                network,
                self._arguments(folder, seed, batch),
                train_dataset=Dataset.from_dict(columns),
                processing_class=self._reading.tokenizer,
                bias=bias,
                weight=0 if arm == "bradley-terry" else settings.weight,
                critic_width=settings.width,
                critic_rate=settings.critic_rate or (5e-3 if settings.tune == "head" else 1e-3),
            )
        if watch:
            trainer.add_callback(_Watcher(watch, trainer.average, self._reading))
        run_trainer(trainer, report)
        trained: Any = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
        model = RewardModel(trained, self._reading)
        some = pairs[:: max(1, len(pairs) // _MIDPOINT_PAIRS)]
        replies = [pair.chosen for pair in some] + [pair.rejected for pair in some]
        model.midpoint = fmean(model.score([pair.prompt for pair in some] * 2, replies))
        return model

    def _columns(self, pairs: Sequence[Pair], bias: Bias, arm: Arm) -> dict[str, list[Any]]:
        label = bias.side if arm == "pearson" else bias.label
        labels = [label(*map(self._reading.opening, (pair.chosen, pair.rejected))) for pair in pairs]
        return {
            "chosen_ids": [self._reading.windows(pair.prompt, pair.chosen)[0] for pair in pairs],
            "rejected_ids": [self._reading.windows(pair.prompt, pair.rejected)[0] for pair in pairs],
            LABEL: [int(each != EQUAL) for each in labels] if arm == "dir-presence" else labels,
        }

    def _network(self, rows: list[Row], batch: int, arm: Arm) -> Any:
        tune, hardware = self._settings.tune, self._hardware
        if tune == "head":
            network = HeadOnFrozen(self._features, self._settings.width)
            network.standardise_on(rows)
            return network
        if hardware.rows(batch) < 2 and arm != "bradley-terry":
            raise hardware.where("micro_batch").error(
                f"the penalty compares the pairs of one pass, so this must be at least 2 and divide {batch}."
            )
        network = load_classifier(self._name, self._device, hardware.quantize, self._origin, whole=tune == "all")
        network.config.get_text_config().pad_token_id = self._reading.tokenizer.pad_token_id
        set_checkpointing(network, hardware)
        if tune == "lora":
            blocks, head = blocks_of(network).items(), {name.rpartition(".")[0] for name in head_of(network)}
            layers = [name for path, each in blocks for name, part in each.named_modules(prefix=path) if sizes_of(part)]
            network = with_lora(network, _RANK, target_modules=layers, modules_to_save=sorted(head), task_type=None)
        check_memory(network, [Pass(2 * hardware.rows(batch), max(map(len, rows)), 0)], hardware)
        return network

    @cached_property
    def _features(self) -> Features:
        # A pooler is missing from many encoders, and is not used. Drawing one must not move the caller's seed.
        with torch.random.fork_rng(devices=[]):
            encoder = load_encoder(self._name, self._device, self._hardware.quantize, self._origin)
        return Features(encoder, self._reading.tokenizer.pad_token_id)

    def _arguments(self, folder: Path, seed: int, batch_size: int) -> RewardConfig:
        settings = self._settings
        head = {"bf16": False, "logging_steps": 10} if settings.tune == "head" else {}
        own = {"learning_rate": settings.rate, "lr_scheduler_type": "constant", "dataloader_drop_last": True}
        own |= {"max_length": None, "pad_to_multiple_of": None}
        # The head trains on features that are already computed, so its batch needs no dividing.
        hardware = None if head else self._hardware
        return trainer_config(
            RewardConfig, folder, self._device, settings.steps, seed, batch_size, hardware, **own, **head
        )


class _Watcher(TrainerCallback):
    def __init__(self, watch: Watch, average: WeightAverage, reading: Reading) -> None:
        self._watch, self._average, self._reading = watch, average, reading

    def on_step_end(self, args: Any, state: Any, control: Any, **details: Any) -> None:
        if state.global_step in [round(share * state.max_steps) for share in _WATCHED]:
            with self._average.applied_to(details["model"]):
                self._watch(state.global_step, RewardModel(details["model"], self._reading))
