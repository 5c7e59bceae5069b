"""An out-of-distribution detector for any differentiable classifier."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from ...harness import BadInput
from ...harness.methods import ModelInputs, Numbers, batches, count_of, rows_of
from ...harness.training import StepReport, load_tensors, save_tensors, silent
from .gradients import Gradients, Reduction, parameter_names
from .subspace import principal_subspace, share_within

_KIND = "gradpca"
_MOST_STORED = 2**30
_MOST_AT_ONCE = 2**25


class GradPCA:
    """Make one with `fit` or `load`. Inputs are a tensor or an array, a tokenizer's tensors, or texts."""

    def __init__(self, gradients: Gradients, centre: Tensor, basis: Tensor, threshold: float | None = None) -> None:
        device = next(iter(gradients.chosen.values())).device
        self._gradients, self.centre, self.basis = gradients, centre.to(device), basis.to(device)
        self.threshold = threshold
        """Inputs that score below it are flagged. `calibrate` sets it."""

    @classmethod
    def fit(
        cls,
        model: nn.Module,
        inputs: ModelInputs,
        labels: Numbers | Sequence[int] | Sequence[str],
        layers: Sequence[str] = (),
        *,
        reduction: Reduction = "max",
        trace: float = 0.99,
        batch_size: int = 64,
        report: StepReport = silent,
    ) -> Self:
        """Find the subspace of the classes' mean gradients, on familiar examples.

        `layers` are names or patterns; by default, the last linear or convolutional layer before the head.
        """
        labels = np.asarray(labels.cpu() if isinstance(labels, Tensor) else labels)
        classes = np.unique(labels)
        if labels.shape != (count_of(inputs),):
            raise BadInput(f"expected one label for each of {count_of(inputs)} inputs, not {tuple(labels.shape)}.")
        if len(classes) < 2 or not 0 < trace <= 1:
            raise BadInput("GradPCA needs examples of at least two classes, and a trace above 0 and at most 1.")
        gradients = Gradients(model, parameter_names(model, layers, next(batches(inputs, 2, model))), reduction)
        if (stored := len(classes) * gradients.width) > _MOST_STORED:
            raise BadInput(
                f"{len(classes)} classes of {gradients.width:,} parameters would take {stored / 2**28:.0f} GB. "
                "Choose a smaller layer."
            )
        means = torch.zeros(len(classes), gradients.width)
        for number, label in enumerate(classes):
            rows = np.flatnonzero(labels == label).tolist()
            for batch in batches(rows_of(inputs, rows), batch_size, model):
                means[number] += gradients.summed(batch).cpu() / len(rows)
            report(number + 1, len(classes))
        if not means.isfinite().all():
            raise BadInput("the model's gradients on the familiar examples hold NaN or infinity.")
        return cls(gradients, *principal_subspace(means, trace))

    def score(self, inputs: ModelInputs, batch_size: int = 64, report: StepReport = silent) -> Tensor:
        """Return (n,) from 0 to 1. High means familiar."""
        size, scores = max(1, min(batch_size, _MOST_AT_ONCE // self._gradients.width)), [torch.empty(0)]
        for done, batch in enumerate(batches(inputs, size, self._gradients.model), 1):
            scores.append(share_within(self._gradients.each(batch), self.centre, self.basis).cpu())
            report(done, math.ceil(count_of(inputs) / size))
        return torch.cat(scores)

    def calibrate(self, familiar: ModelInputs, accept: float = 0.95) -> float:
        """Set the threshold so that this share of familiar inputs passes. Use inputs that nothing was fitted on."""
        self.threshold = threshold_for(self.score(familiar), accept)
        return self.threshold

    def flags(self, inputs: ModelInputs) -> Tensor:
        """Return (n,), true for the unfamiliar."""
        if self.threshold is None:
            raise BadInput("the detector has no threshold. Call calibrate first.")
        return self.score(inputs) < self.threshold

    def save(self, path: Path | str) -> None:
        gradients = self._gradients
        settings = {"parameters": gradients.names, "reduction": gradients.reduction, "threshold": self.threshold}
        save_tensors(path, _KIND, {"centre": self.centre, "basis": self.basis}, settings | {"of": _digest(gradients)})

    @classmethod
    def load(cls, path: Path | str, model: nn.Module) -> Self:
        tensors, settings = load_tensors(path, _KIND)
        gradients = Gradients(model, settings["parameters"], settings["reduction"])
        if _digest(gradients) != settings["of"]:
            raise BadInput(f'{path} was fitted to a model with other weights in "{gradients.names[0]}". Fit it again.')
        return cls(gradients, tensors["centre"], tensors["basis"], settings["threshold"])


def threshold_for(scores: Tensor, accept: float) -> float:
    """The rank at which a new familiar input passes with a chance of at least `accept`."""
    return float(scores.kthvalue(threshold_rank(len(scores), accept)).values)


def threshold_rank(count: int, accept: float) -> int:
    if not 0 < accept < 1:
        raise BadInput(f"the share to accept must lie between 0 and 1, not {accept}.")
    if (rank := math.floor((1 - accept) * (count + 1) + 1e-9)) < 1:
        raise BadInput(
            f"a threshold that passes {accept:g} of familiar inputs must be set on at least "
            f"{math.ceil(accept / (1 - accept) - 1e-6)} of them, not {count}. Give more, or lower `accept`."
        )
    return rank


def _digest(gradients: Gradients) -> str:
    weights = torch.cat([each.flatten().float().cpu() for each in gradients.chosen.values()])
    return hashlib.sha256(weights.numpy().tobytes()).hexdigest()
