"""One classifier over all classes so far, learned task by task without old examples."""

from collections.abc import Callable
from pathlib import Path
from typing import Self, get_args

import torch
from torch import Tensor, nn

from ...harness import BadInput
from ...harness._core import suggest
from ...harness.methods import Numbers, as_tensor
from ...harness.training import (
    StepReport,
    batch_at,
    cosine_schedule,
    fit,
    load_tensors,
    save_tensors,
    silent,
    trainable,
)
from .gaussians import Gaussians
from .losses import Projectors, collapse_loss
from .settings import Learning, Variant

_KIND = "bicyc learner"


class Learner:
    """Trains `encoder` in place. It maps a batch of any inputs to (n, `width`)."""

    def __init__(
        self, encoder: nn.Module, width: int, settings: Learning | None = None, variant: Variant = "bicyc"
    ) -> None:
        self.settings = settings or Learning()
        self.variant: Variant = variant
        if variant not in get_args(Variant):
            raise BadInput(f'there is no variant "{variant}".{suggest(variant, get_args(Variant))}')
        if self.settings.batch_size <= self.settings.features:
            raise self.settings.where("batch_size").error(f"must be more than `features`, {self.settings.features}.")
        if not trainable(encoder):
            raise BadInput("the encoder has no weights to train. Frozen features do not drift, and need no BiCyc.")
        self._width, self._device = width, next(encoder.parameters()).device
        self.network = nn.Sequential(encoder, nn.Linear(width, self.settings.features).to(self._device)).eval()
        self.gaussians: Gaussians | None = None

    def learn(self, inputs: Numbers, labels: Numbers, *, seed: int = 0, report: StepReport = silent) -> None:
        """Learn one task. `labels` (n,) are whole numbers that no earlier task had."""
        inputs, labels = as_tensor(inputs), as_tensor(labels)
        self._check(inputs, labels)
        torch.manual_seed(seed)
        labels, known = labels.to(self._device), self.gaussians
        # With no augmentation, the old encoder's features can be taken once, and no copy of it is needed.
        old = self.features(inputs) if known and self.variant != "fine-tuning" else None
        projectors = Projectors(self._projector(), self._projector()).to(self._device)
        self._train(inputs, labels.unique(return_inverse=True)[1], old, projectors, seed, report)
        new = self.features(inputs)
        if known and old is not None and self.variant != "stale":
            self._train_adapter(projectors.adapter, old, new, seed)
            with torch.no_grad():
                known = known.moved(projectors.adapter, self.settings.samples)
        fitted = Gaussians.fit(new, labels)
        self.gaussians = known.joined(fitted) if known else fitted

    def _check(self, inputs: Tensor, labels: Tensor) -> None:
        if labels.shape != (len(inputs),) or labels.is_floating_point():
            raise BadInput(f"expected a whole number as the label of each of {len(inputs)} inputs.")
        if len(inputs) <= self.settings.features:
            raise BadInput(f"a task needs more examples than `features`, {self.settings.features}, not {len(inputs)}.")
        seen = set(self.gaussians.labels.tolist()) if self.gaussians else set()
        for label, count in zip(*(each.tolist() for each in labels.unique(return_counts=True)), strict=True):
            if label in seen:
                raise BadInput(f"class {label} was in an earlier task. Each task must bring new classes only.")
            if count < 2:
                raise BadInput(f"class {label} has one example, and a Gaussian needs two.")
        if self.settings.rotations and (inputs.ndim != 4 or inputs.shape[2] != inputs.shape[3]):
            raise BadInput("`rotations` needs square images of shape (n, channels, side, side).")

    def _projector(self) -> nn.Module:
        features, width = self.settings.features, self.settings.projector_width
        return nn.Sequential(nn.Linear(features, width), nn.GELU(), nn.Linear(width, features))

    def _train(
        self, inputs: Tensor, targets: Tensor, old: Tensor | None, projectors: Projectors, seed: int, report: StepReport
    ) -> None:
        settings, weights = self.settings, _weights(self.settings, self.variant)
        turns = 4 if settings.rotations and self.gaussians is None else 1
        head = nn.Linear(settings.features, turns * (int(targets.max()) + 1)).to(self._device)

        def loss_at(step: int) -> Tensor:
            rows = torch.tensor(batch_at(step, len(inputs), settings.batch_size, seed))
            batch, wanted = inputs[rows].to(self._device), targets[rows]
            if turns > 1:
                batch = torch.cat([batch.rot90(turn, (2, 3)) for turn in range(turns)])
                wanted = torch.cat([wanted * turns + turn for turn in range(turns)])
            new = self.network(batch)
            loss = nn.functional.cross_entropy(head(new), wanted) + settings.COLLAPSE_WEIGHT * collapse_loss(new)
            terms = {} if old is None else projectors.losses(new, old[rows])
            return sum((weights[name] * term for name, term in terms.items() if name in weights), loss)

        added = nn.ModuleList([self.network[1], head, projectors])
        encoder = {"params": trainable(self.network[0]), "lr": settings.encoder_rate or settings.learning_rate}
        optimizer = torch.optim.Adam([encoder, {"params": added.parameters()}], settings.learning_rate, fused=True)
        trained = nn.ModuleList([self.network, added])
        fit(trained, loss_at, settings.steps, optimizer, schedule=cosine_schedule, clip=1, report=report)

    def _train_adapter(self, adapter: nn.Module, old: Tensor, new: Tensor, seed: int) -> None:
        settings = self.settings
        # An adapter that has not trained beside the encoder makes those steps up, so that all variants have as many.
        steps = settings.adapter_steps + (settings.steps if self.variant == "one-way" else 0)

        def loss_at(step: int) -> Tensor:
            rows = torch.tensor(batch_at(step, len(old), settings.batch_size, seed))
            moved = adapter(old[rows])
            return nn.functional.mse_loss(moved, new[rows]) + settings.COLLAPSE_WEIGHT * collapse_loss(moved)

        optimizer = torch.optim.Adam(adapter.parameters(), settings.learning_rate, fused=True)
        fit(adapter, loss_at, steps, optimizer, schedule=cosine_schedule, clip=1)

    def features(self, inputs: Numbers) -> Tensor:
        """(n, features)"""
        return self._in_batches(self.network, inputs)

    def predict(self, inputs: Numbers) -> Tensor:
        """(n,): the nearest class of all that were learned. The task is not needed."""
        if (known := self.gaussians) is None:
            raise BadInput("no task has been learned yet.")

        def nearest(batch: Tensor) -> Tensor:
            return known.distances(self.network(batch), self.settings.shrinkage, self.settings.normalize).argmin(1)

        return known.labels[self._in_batches(nearest, inputs)].cpu()

    @torch.no_grad()
    def _in_batches(self, function: Callable[[Tensor], Tensor], inputs: Numbers) -> Tensor:
        self.network.eval()
        parts = as_tensor(inputs).split(self.settings.batch_size)
        return torch.cat([function(batch.to(self._device)) for batch in parts])

    def save(self, path: Path | str) -> None:
        """Write the network and the Gaussians, whose size does not depend on the number of examples."""
        tensors = {f"network/{name}": each for name, each in self.network.state_dict().items()}
        stored = {"width": self._width, "variant": self.variant, "learning": self.settings.model_dump()}
        save_tensors(path, _KIND, tensors | (vars(self.gaussians) if self.gaussians else {}), stored)

    @classmethod
    def load(cls, path: Path | str, encoder: nn.Module) -> Self:
        """Put the saved weights into `encoder`, which is built as before. The learner can go on with new tasks."""
        tensors, stored = load_tensors(path, _KIND)
        # Some files also hold the weights of the losses, which no prediction depends on.
        learning = {key: value for key, value in stored["learning"].items() if key in Learning.model_fields}
        learner = cls(encoder, stored["width"], Learning.parse(learning), stored["variant"])
        weights = {name.removeprefix("network/"): each for name, each in tensors.items() if "/" in name}
        expected = learner.network.state_dict()
        if {name: each.shape for name, each in weights.items()} != {name: x.shape for name, x in expected.items()}:
            raise BadInput(f"{path} was saved from an encoder with other layers than this one's.")
        learner.network.load_state_dict(weights)
        if "means" in tensors:
            parts = (tensors[name].to(learner._device) for name in ("labels", "means", "covariances"))
            learner.gaussians = Gaussians(*parts)
        return learner


def _weights(settings: Learning, variant: Variant) -> dict[str, float]:
    weights = {"backward": settings.ALIGNMENT_WEIGHT}
    if variant in ("no-cycle", "bicyc"):
        weights |= {"forward": settings.ALIGNMENT_WEIGHT, "pair": settings.PAIR_WEIGHT}
    if variant == "bicyc":
        weights |= {"new cycle": settings.cycle_weight, "old cycle": settings.cycle_weight}
    return weights
