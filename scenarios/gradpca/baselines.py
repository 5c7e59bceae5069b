"""Scores from logits and from the features that enter the head. High means familiar."""

from dataclasses import dataclass
from typing import Self

import torch
from sklearn.covariance import ledoit_wolf
from torch import Tensor, nn
from torch.nn.functional import normalize

from ...harness.methods import ModelInputs, all_outputs


@dataclass(frozen=True)
class Readout:
    logits: Tensor
    features: Tensor

    @classmethod
    def of(cls, model: nn.Module, head: str, inputs: ModelInputs, batch_size: int) -> Self:
        features: list[Tensor] = []
        with model.get_submodule(head).register_forward_pre_hook(lambda _, given: features.append(_flat(given[0]))):
            logits = all_outputs(model, inputs, batch_size)
        return cls(logits, torch.cat(features))


def _flat(features: Tensor) -> Tensor:
    """A decoder's head sees every token, and a convolutional head every position."""
    pooled = features.mean(1) if features.ndim == 3 else features.mean((2, 3)) if features.ndim == 4 else features
    return pooled.float().cpu()


def from_logits(arm: str, logits: Tensor) -> Tensor:
    if arm == "msp":
        # In float32, confident inputs would all tie at 1.
        return logits.double().log_softmax(1).amax(1)
    return logits.logsumexp(1) if arm == "energy" else logits.amax(1)


def mahalanobis(features: Tensor, known: Tensor, labels: Tensor) -> Tensor:
    """Minus the distance to the nearest class mean, under one shared covariance with Ledoit and Wolf's shrinkage."""
    classes, numbers = labels.unique(return_inverse=True)
    means = torch.stack([known[labels == label].mean(0) for label in classes]).double()
    covariance, _ = ledoit_wolf((known - means[numbers]).numpy(), assume_centered=True)
    values, vectors = torch.linalg.eigh(torch.from_numpy(covariance))
    whitening = vectors * values.clamp(min=1e-12).rsqrt()
    return -torch.cdist(features.double() @ whitening, means @ whitening).amin(1)


def knn(features: Tensor, known: Tensor, neighbours: int) -> Tensor:
    """Minus the distance to the k-th nearest known feature, all scaled to length 1."""
    known, rank = normalize(known), min(neighbours, len(known))
    return -torch.cat([torch.cdist(part, known).kthvalue(rank).values for part in normalize(features).split(1024)])
