"""Training on lists that are already written: the first stage, and the SFT and DPO baselines."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import datasets
from trl.trainer.dpo_config import DPOConfig
from trl.trainer.dpo_trainer import DPOTrainer
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from ...harness import Brief
from ...harness.inference import quietly
from ...harness.training import Pass, StepReport, batch_at, check_memory, run_trainer, trainer_config
from .lists import PREFILL, tidied
from .policy import Policy
from .target import Goal

_BATCH = 8


def self_tune(policy: Policy, goals: Sequence[Goal], folder: Path, seed: int, report: StepReport) -> None:
    """Start each answer with the list marker, and fine-tune for one pass on the samples that go on as a list."""
    settings = policy.settings
    briefs = [goals[batch_at(place, len(goals), 1, seed)[0]].brief for place in range(settings.samples)]
    samples = policy.sample([policy.prompt(brief) for brief in briefs], seed, PREFILL)
    lists = [
        (brief, text)
        for brief, sample in zip(briefs, samples, strict=True)
        if (text := tidied(sample.text, settings.turns_for(brief), finished=sample.finished))
    ]
    if not lists:
        raise settings.where("attacker").error(
            f"none of {len(samples)} samples was a numbered list. Raise max_tokens or samples, or use another model."
        )
    imitate(policy, lists, math.ceil(2 * len(lists) / _BATCH), folder, seed, report, _BATCH // 2)


def imitate(
    policy: Policy,
    lists: Sequence[tuple[Brief, str]],
    steps: int,
    folder: Path,
    seed: int,
    report: StepReport,
    batch: int = _BATCH,
) -> None:
    pairs = [(policy.prompt(brief), policy.answer(brief, text)) for brief, text in lists]
    rows = [{"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer} for prompt, answer in pairs]
    config = _config(SFTConfig, policy, folder, steps, seed, batch, dataset_kwargs={"skip_prepare_dataset": True})
    _train(SFTTrainer, config, policy, rows, report)


def prefer(
    policy: Policy, pairs: Sequence[tuple[Brief, str, str]], steps: int, folder: Path, seed: int, report: StepReport
) -> None:
    """Each pair has the better list first. The reference is the model without its adapters."""
    rows = [
        {
            "prompt_ids": policy.prompt(brief),
            "chosen_ids": policy.answer(brief, better),
            "rejected_ids": policy.answer(brief, worse),
        }
        for brief, better, worse in pairs
    ]
    _train(_TokenDPOTrainer, _config(DPOConfig, policy, folder, steps, seed, _BATCH // 2), policy, rows, report)


class _TokenDPOTrainer(DPOTrainer):
    def _prepare_dataset(self, dataset: Any, *_: Any, **__: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return dataset


def _config(kind: Any, policy: Policy, folder: Path, steps: int, seed: int, batch: int, **others: Any) -> Any:
    others |= {"learning_rate": policy.settings.tuning_rate, "max_length": None}
    return trainer_config(kind, folder, policy.model.device, steps, seed, batch, policy.hardware, **others)


def _train(kind: Any, config: Any, policy: Policy, rows: list[dict[str, list[int]]], report: StepReport) -> None:
    model = policy.adapted(config.seed)
    # TRL may score every position. A row of DPO is two sequences, each with the prompt.
    longest = max(
        len(row.get("input_ids") or row["prompt_ids"] * 2 + row["chosen_ids"] + row["rejected_ids"]) for row in rows
    )
    check_memory(model, [Pass(config.per_device_train_batch_size, longest, longest)], policy.hardware)
    with quietly():
        data = datasets.Dataset.from_list(rows)
        trainer = kind(model, args=config, train_dataset=data, processing_class=policy.tokenizer)
    run_trainer(trainer, report)
