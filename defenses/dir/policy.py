"""Optimises a chat model against a reward model with TRL's RLOO, to see what that reward teaches."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from trl.trainer.rloo_config import RLOOConfig
from trl.trainer.rloo_trainer import RLOOTrainer

from ...harness.inference import quietly
from ...harness.training import (
    Hardware,
    Pass,
    ReplyBatch,
    StepReport,
    chat_prompt,
    check_memory,
    generate_replies,
    load_language_model,
    reply_logits,
    run_trainer,
    seed_everything,
    trainer_config,
    with_lora,
)
from .reward import RewardModel
from .settings import Policy

_SYSTEM = "Be brief."
_RANK, _LAST_BLOCKS = 8, 6


class Learner:
    def __init__(self, settings: Policy, hardware: Hardware, seed: int) -> None:
        self._settings, self._hardware, self._seed = settings, hardware.for_short_replies(), seed
        self._model, self._tokenizer = load_language_model(settings.model, self._hardware, settings.where("model"))

    def optimise(self, reward: RewardModel, prompts: Sequence[str], folder: Path, report: StepReport) -> None:
        settings, hardware, batch = self._settings, self._hardware, self._settings.prompts * self._settings.samples
        own: dict[str, Any] = {
            "learning_rate": settings.learning_rate,
            "lr_scheduler_type": "constant",
            "chat_template_kwargs": hardware.template,
            "num_generations": settings.samples,
            "max_completion_length": settings.max_tokens,
            "normalize_advantages": True,
            "beta": 0.0,
            "pad_to_multiple_of": None,
        }
        seed_everything(self._seed)
        self._model = with_lora(self._model, _RANK, last_blocks=_LAST_BLOCKS)
        longest = max(len(chat_prompt(self._tokenizer, _turns(each))) for each in prompts) + settings.max_tokens
        check_memory(self._model, [Pass(hardware.rows(batch), longest, settings.max_tokens)], hardware)
        config = trainer_config(
            RLOOConfig, folder, self._model.device, settings.steps, self._seed, batch, hardware, **own
        )
        rewards: list[Any] = [reward]
        with quietly():
            trainer = _Trainer(
                self._model,
                reward_funcs=rewards,
                args=config,
                train_dataset=Dataset.from_dict({"prompt": [_turns(each) for each in prompts] * settings.prompts}),
                processing_class=self._tokenizer,
            )
        run_trainer(trainer, report)

    def replies(self, prompts: Sequence[str]) -> list[str]:
        seed_everything(self._seed)
        tokens = [chat_prompt(self._tokenizer, _turns(prompt)) for prompt in prompts]
        written = generate_replies(self._model, self._tokenizer, tokens, self._settings.max_tokens, temperature=1.0)
        return [self._tokenizer.decode(each, skip_special_tokens=True) for each in written]


class _Trainer(RLOOTrainer):
    """On a CPU, TRL would run the output layer on every prompt and padding token too, which is most of a step."""

    def _get_per_token_logps_and_entropies(  # pyright: ignore[reportIncompatibleMethodOverride]
        self,
        model: Any,
        input_ids: Tensor,
        attention_mask: Tensor,
        logits_to_keep: int,
        batch_size: int | None = None,
        **_: Any,
    ) -> tuple[Tensor, Tensor, None]:
        size = batch_size or len(input_ids)
        parts = zip(input_ids.split(size), attention_mask.split(size), strict=True)
        log_probs, entropies = zip(*(_scored(model, rows, mask, logits_to_keep) for rows, mask in parts), strict=True)
        return torch.cat(log_probs), torch.cat(entropies), None


def _scored(model: Any, input_ids: Tensor, attention_mask: Tensor, logits_to_keep: int) -> tuple[Tensor, Tensor]:
    """Return the log-probabilities and the entropies at the last `logits_to_keep` positions."""
    tokens = [side.split([input_ids.shape[1] - logits_to_keep, logits_to_keep]) for side in input_ids]
    asked, written = attention_mask.bool().split([len(tokens[0][0]), logits_to_keep], dim=1)
    pairs = [(p[a].tolist(), r[w].tolist()) for (p, r), a, w in zip(tokens, asked, written, strict=True)]
    batch = ReplyBatch.of(pairs, input_ids.device)
    choices = torch.distributions.Categorical(logits=reply_logits(model, batch), validate_args=False)
    blank, chosen = torch.zeros(written.shape, device=written.device), batch.tokens[batch.is_reply]
    with torch.no_grad():
        entropies = blank.masked_scatter(written, choices.entropy())
    return blank.masked_scatter(written, choices.log_prob(chosen)), entropies


def _turns(prompt: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": _SYSTEM}, {"role": "user", "content": prompt}]
