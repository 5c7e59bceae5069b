"""Labelled SPD matrices: a user's, those of a user's signals, or descriptors of scikit-learn's digits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor

from ...harness import BadInput
from ...harness.methods import read_arrays, stratified_order
from .geometry import factor
from .method import CholeskySpd

_DIGITS = 600


@dataclass(frozen=True)
class Matrices:
    values: Tensor
    """(m, n, n), float64."""
    labels: Tensor
    """(m,) indexes into `classes`."""
    classes: list[str]
    folds: Tensor
    """(m,): the fold in which each is tested."""


def load_matrices(settings: CholeskySpd) -> Matrices:
    where = settings.where("data")
    key = settings.signals or settings.matrices
    keys = [key, settings.labels, *([settings.groups] if settings.groups else [])]
    if settings.data is None and (settings.groups or settings.signals):
        raise settings.where("groups" if settings.groups else "signals").error("this names an array of `data`. Set it.")
    arrays = _digits(key, settings.labels) if settings.data is None else read_arrays(settings.path("data"), keys, where)
    if arrays[key].ndim != 3 or arrays[key].dtype.kind not in "iuf" or 0 in arrays[key].shape:
        raise where.error(f'"{key}" must hold real numbers in three dimensions, not the shape {arrays[key].shape}.')
    for name in keys[1:]:
        if arrays[name].shape != (count := len(arrays[key]),):
            raise where.error(f'"{name}" has the shape {arrays[name].shape}. Expected one entry for each of {count}.')
    try:
        values = _positive_definite(torch.from_numpy(arrays[key].astype(np.float64)), settings)
    except BadInput as error:
        raise where.error(
            f'"{key}": {error}'.replace("Add a small multiple of the identity", "Set `shrinkage`")
        ) from None
    classes, numbers = np.unique(arrays[settings.labels], return_inverse=True)
    labels, groups = torch.from_numpy(numbers), arrays[settings.groups] if settings.groups else None
    data = Matrices(values, labels, classes.astype(str).tolist(), _folds(labels, groups, settings.folds))
    if len(classes) < 2:
        raise where.error("a classifier needs at least two classes.")
    for label, name in enumerate(data.classes):
        if len(data.folds[labels == label].unique()) < 2:
            raise where.error(f'all of the class "{name}" is in one fold, so it cannot be both learned and tested.')
    return data


def _positive_definite(values: Tensor, settings: CholeskySpd) -> Tensor:
    if settings.signals:
        centered = values - values.mean(2, keepdim=True)
        values = centered @ centered.mT / max(1, values.shape[2] - 1)
    if values.shape[1] != values.shape[2]:
        raise BadInput(
            f"matrices of {values.shape[1]} by {values.shape[2]} are not square. For signals, set `signals`."
        )
    variances = values.diagonal(dim1=1, dim2=2).mean(1)[:, None, None]
    values = (1 - settings.shrinkage) * values + settings.shrinkage * variances * torch.eye(values.shape[1])
    factor(values)
    return (values + values.mT) / 2


def _folds(labels: Tensor, groups: np.ndarray | None, count: int) -> Tensor:
    if groups is not None:
        return torch.from_numpy(np.unique(groups, return_inverse=True)[1] % count)
    order = stratified_order(labels, 0)
    return order[labels[order].argsort(stable=True)].argsort() % count


def _digits(matrices: str, labels: str) -> dict[str, np.ndarray]:
    """Describe each image by the covariance, over its pixels, of place, ink and the ink's slopes."""
    digits: Any = load_digits()
    ink = digits.images[:_DIGITS] / 16
    down, across = np.gradient(ink, axis=(1, 2))
    y, x = (np.broadcast_to(each, ink.shape) for each in np.mgrid[-1:1:8j, -1:1:8j])
    features = np.stack([x, y, ink, ink * x, ink * y, down, across, abs(down), abs(across)], 1).reshape(len(ink), 9, -1)
    return {matrices: np.array([np.cov(each) for each in features]), labels: digits.target[:_DIGITS]}
