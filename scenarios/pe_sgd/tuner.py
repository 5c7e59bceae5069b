"""Private fine-tuning of a LoRA adapter."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from ...harness import BadInput
from ...harness._core import replacing
from ...harness.training import (
    Noise,
    ReplyBatch,
    StepReport,
    TokenPair,
    batch_at,
    fit,
    held_out_losses,
    reply_losses,
    seed_everything,
    silent,
    trainable,
    with_lora,
)
from .accounting import Budget, calibrate
from .gradients import all_gradients, gradient_batches
from .mechanism import NoiseOn, Subspace, noisy_coefficients, noisy_sum, poisson_sample, survivors
from .settings import Settings, Variant
from .synthetic import Writer

_FORMAT_VERSION = 1
_WEIGHT_DECAY = 0.01
_NOISE_ON: dict[Variant, NoiseOn] = {"noisy-products": "products", "projected-dp-sgd": "gradient"}
_NOT_EVOLVING = ("dp-sgd", "fixed-subspace", "projected-dp-sgd")


@dataclass(frozen=True)
class Release:
    """All that may be shared. It depends on the private texts through their count and the noisy sums alone."""

    model: Any
    weights: Tensor
    synthetic: list[str]
    budget: Budget
    secret_noise: bool
    adapters: int = 1
    """How many are trained on these texts, each at the cost of `budget`."""

    def save(self, folder: Path) -> None:
        """Write a PEFT adapter, with `synthetic.jsonl` and `privacy.json` beside it."""
        vector_to_parameters(self.weights.clone(), trainable(self.model))
        privacy = {
            "version": _FORMAT_VERSION,
            "epsilon": self.budget.times(self.adapters).epsilon if self.secret_noise else None,
            "adapters": self.adapters,
            "neighbours": "one text added or removed",
            "noise": "secret" if self.secret_noise else "seeded, so there is no guarantee",
        }
        with replacing(folder) as partial:
            self.model.save_pretrained(partial, save_embedding_layers=False)
            (partial / "privacy.json").write_text(json.dumps(privacy | asdict(self.budget), indent=2) + "\n")
            lines = (json.dumps({"text": text}) + "\n" for text in self.synthetic)
            (partial / "synthetic.jsonl").write_text("".join(lines))


class PrivateTuner:
    """Adds an adapter to a causal language model, in place. `seed` settles only what is public.

    `adapters` is how many will be trained on the same texts. They share epsilon, and each certificate covers them all.
    """

    def __init__(self, model: Any, tokenizer: Any, settings: Settings, seed: int = 0, adapters: int = 1) -> None:
        self.budget = calibrate(settings.epsilon, settings.delta, settings.sample_rate, settings.steps, adapters)
        self._adapters = adapters
        seed_everything(seed)
        layers: dict[str, Any] = {"target_modules": settings.lora_modules} if settings.lora_modules else {}
        self.model = with_lora(model, settings.lora_rank, lora_alpha=4 * settings.lora_rank, **layers).eval()
        self._tokenizer, self._settings, self._seed = tokenizer, settings, seed
        self._writer = Writer(self.model, tokenizer, settings)
        self._warm: tuple[Tensor, list[str]] | None = None
        room = getattr(model.config, "max_position_embeddings", math.inf)
        if self._writer.longest() > room:
            raise settings.where("max_tokens").error(
                f"writing a variation takes {self._writer.longest()} positions, and the model has {room}. Lower this."
            )

    def warm_up(self, report: StepReport = silent) -> list[str]:
        """Put the adapter where training on the first synthetic texts leaves it, and return them."""
        if self._warm is None:
            self._warm = self._warmed_up(report)
        vector_to_parameters(self._warm[0].clone(), trainable(self.model))
        return list(self._warm[1])

    def train(
        self, texts: Sequence[str], variant: Variant = "pe-sgd", noise: Noise | None = None, report: StepReport = silent
    ) -> Release:
        """Train from the warm-up, on one text for each person. Each call spends `budget` again."""
        settings, noise = self._settings, noise or Noise()
        check_delta(settings, len(texts))
        synthetic, private = self.warm_up(), self._encode(texts)
        optimizer = torch.optim.AdamW(trainable(self.model), settings.learning_rate, weight_decay=_WEIGHT_DECAY)
        for step in range(settings.steps):
            batch = [private[number] for number in poisson_sample(len(private), settings.sample_rate, noise)]
            # The size of the batch that was drawn is private, so the expected size stands in for it.
            update, coefficients = self._noisy_update(
                batch, settings.sample_rate * len(texts), synthetic, variant, noise
            )
            self._step(optimizer, update)
            if variant not in _NOT_EVOLVING:
                synthetic = self._evolve(synthetic, coefficients, variant, step)
            report(step + 1, settings.steps)
        return Release(self.model, self._weights(), synthetic, self.budget, noise.is_secret, self._adapters)

    def losses(self, texts: Sequence[str]) -> list[float]:
        """Return each text's loss per token. No noise is added, so a private text's loss must stay private."""
        return held_out_losses(self.model, self._pairs(texts), self._settings.batch_size)

    def _warmed_up(self, report: StepReport) -> tuple[Tensor, list[str]]:
        settings = self._settings
        seed_everything(self._seed)
        first = self._writer.first(settings.survivors)
        texts = [*first, *self._writer.variations(first)]
        pairs = self._pairs(texts)

        def loss_at(step: int) -> Tensor:
            rows = batch_at(step, len(pairs), settings.batch_size, self._seed)
            return reply_losses(self.model, ReplyBatch.of([pairs[row] for row in rows], self.model.device)).mean()

        steps = settings.WARM_UP_EPOCHS * max(len(pairs) // settings.batch_size, 1)
        fit(self.model, loss_at, steps, settings.learning_rate, report=report)
        return self._weights(), texts

    def _noisy_update(
        self, batch: list[list[int]], expected: float, synthetic: list[str], variant: Variant, noise: Noise
    ) -> tuple[Tensor, Tensor]:
        """Return the update (p,) and its coefficients: in the subspace, or for DP-SGD the update itself."""
        size, sigma = self._settings.batch_size, self.budget.noise_multiplier
        gradients: Iterator[Tensor] = (rows for _, rows in gradient_batches(self.model, batch, size))
        if variant == "dp-sgd":
            update = noisy_sum(gradients, torch.zeros_like(self._weights()).double(), sigma, noise) / expected
            return update, update
        subspace = Subspace(all_gradients(self.model, self._encode(synthetic), size))
        on = _NOISE_ON.get(variant, "coefficients")
        coefficients = noisy_coefficients(subspace, gradients, sigma, noise, on) / expected
        return subspace.combine(coefficients), coefficients

    def _step(self, optimizer: torch.optim.Optimizer, update: Tensor) -> None:
        weights = trainable(self.model)
        for weight, part in zip(weights, update.split([each.numel() for each in weights]), strict=True):
            weight.grad = part.view_as(weight).to(weight.dtype)
        optimizer.step()
        optimizer.zero_grad()

    def _evolve(self, synthetic: list[str], coefficients: Tensor, variant: Variant, step: int) -> list[str]:
        # Seeded afresh, so that no count of draws made on the private batch can show in the texts.
        seed_everything((self._seed * 10_007 + step + 1) % 2**32)
        count = self._settings.survivors
        if variant == "regenerated":
            kept = self._writer.first(count)
        else:
            kept = [synthetic[number] for number in survivors(coefficients, count, self._settings.selection)]
        return [*kept, *self._writer.variations(kept)]

    def _weights(self) -> Tensor:
        return parameters_to_vector(trainable(self.model)).detach()

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        tokenizer, length = self._tokenizer, self._settings.max_tokens
        start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        encoded = (tokenizer.encode(text, add_special_tokens=False, verbose=False) for text in texts)
        return [[start, *tokens, tokenizer.eos_token_id][: length + 1] for tokens in encoded]

    def _pairs(self, texts: Sequence[str]) -> list[TokenPair]:
        return [(tokens[:1], tokens[1:]) for tokens in self._encode(texts)]


def check_delta(settings: Settings, count: int) -> None:
    if not count:
        raise BadInput("there are no private texts to train on.")
    if settings.delta * count >= 1:
        raise settings.where("delta").error(
            f"a delta of {settings.delta:g} would allow publishing one of the {count} texts whole. "
            f"Set it well below {1 / count:.1g}."
        )
