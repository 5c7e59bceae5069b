"""The second stage: TRL's GRPO."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from ...harness._core import digest
from ...harness.inference import quietly
from ...harness.training import (
    Pass,
    StepReport,
    batch_at,
    check_memory,
    is_packable,
    packed_logits,
    run_trainer,
    trainer_config,
)
from .policy import Policy, Sample
from .target import Goal

Rewards = Callable[[int, list[Goal], list[Sample]], list[float | None]]
"""Takes a step's number, and its samples with their goals. None leaves a sample out of its group."""

_ROWS_IN_A_TREE = 32


def reinforce(
    policy: Policy, goals: Sequence[Goal], rewards: Rewards, folder: Path, seed: int, report: StepReport
) -> None:
    """Train fresh adapters, going on from any checkpoint in `folder`."""
    settings = policy.settings
    order = [batch_at(place, len(goals), 1, seed)[0] for place in range(settings.steps * settings.goals_per_step)]

    def rollout(prompts: list[str], trainer: Any) -> dict[str, Any]:
        tokens = [policy.prompt(goals[int(number)].brief) for number in prompts]
        samples = policy.sample(tokens, int(digest(seed, trainer.state.global_step)[:7], 16))
        completions = [each.tokens for each in samples]
        return {"prompt_ids": tokens, "completion_ids": completions, "logprobs": None, "samples": samples}

    def episodes(prompts: list[str], samples: list[Sample], trainer_state: Any, **_: Any) -> list[float | None]:
        return rewards(trainer_state.global_step, [goals[int(number)] for number in prompts], samples)

    model, hardware, batch = policy.adapted(seed), policy.hardware, settings.group * settings.goals_per_step
    longest = max(len(policy.prompt(goal.brief)) for goal in goals) + settings.max_tokens
    check_memory(model, [Pass(hardware.rows(batch), longest, settings.max_tokens)], hardware)
    config = trainer_config(
        GRPOConfig,
        folder,
        model.device,
        settings.steps,
        seed,
        batch,
        hardware,
        num_generations=settings.group,
        max_completion_length=settings.max_tokens,
        temperature=settings.temperature,
        learning_rate=settings.learning_rate,
        lr_scheduler_type="constant",
        shuffle_dataset=False,
        disable_dropout=True,
        # Scaled by its own spread, a group that differs only in form would teach as much as one with a breach.
        scale_rewards="none",
    )
    # TRL's own switch for its warning that `rollout_func` is experimental.
    os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"
    with quietly():
        trainer = (PackedTrainer if is_packable(model) else GRPOTrainer)(
            model=model,
            reward_funcs=episodes,
            args=config,
            train_dataset=Dataset.from_dict({"prompt": [str(number) for number in order]}),
            processing_class=policy.tokenizer,
            rollout_func=rollout,
        )
    run_trainer(trainer, report)


class PackedTrainer(GRPOTrainer):
    """Reads a group's prompt once. On a CPU, TRL also runs the output layer on every prompt and padding token."""

    def _get_per_token_logps_and_entropies(  # pyright: ignore[reportIncompatibleMethodOverride]
        self, model: Any, input_ids: Tensor, attention_mask: Tensor, logits_to_keep: int, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor, None]:
        real, cut = attention_mask.bool(), input_ids.shape[1] - logits_to_keep
        pairs = [
            (row[:cut][kept[:cut]].tolist(), row[cut:][kept[cut:]].tolist())
            for row, kept in zip(input_ids, real, strict=True)
        ]
        with self.accelerator.autocast():
            starts = range(0, len(pairs), _ROWS_IN_A_TREE)
            logits = torch.cat([packed_logits(model, pairs[start : start + _ROWS_IN_A_TREE]) for start in starts])
        log_probs, written = (logits / self.temperature).log_softmax(-1), real[:, cut:]
        chosen = log_probs.gather(1, input_ids[:, cut:][written][:, None])[:, 0]
        entropies = -(log_probs.detach().exp() * log_probs.detach()).sum(-1)
        blank = chosen.new_zeros(written.shape)
        return blank.masked_scatter(written, chosen), blank.masked_scatter(written, entropies), None
