"""Turns a trajectory's numbers into the probability that its caption is wrong."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from scipy.special import expit, logit
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from ...harness import BadInput
from ...harness.training import load_tensors, save_tensors
from .method import Editing

_KIND = "traced detector"
_GRID = (("linear", 1), ("linear", 30), ("trees", 1), ("trees", 3))
"""Logistic regression by its inverse penalty, and boosted trees by their depth."""
_TREES, _RATE = 40, 0.1
_OUTER, _INNER = 5, 3


@dataclass(frozen=True)
class Detector:
    """Log-odds are a linear term plus a sum of trees. Fitting chooses one of the two, and leaves the other empty."""

    weights: np.ndarray
    """(features + 1,), with the constant last."""
    nodes: np.ndarray
    """(nodes, 5): feature, threshold, left child, right child, value. A leaf's children are -1."""
    roots: np.ndarray
    wrong_share: float
    """Of the captions that it learnt from."""
    scorer: str = ""
    editing: Editing | None = None
    """The scorer's name and the edits that its trajectories came from."""

    @classmethod
    def fit(cls, features: np.ndarray, wrong: np.ndarray, groups: Sequence[Hashable], seed: int = 0) -> Self:
        """Choose among the classifiers by log loss in three folds. `groups` names each row's image."""
        if not np.isin(wrong, [False, True]).all():
            raise BadInput("`wrong` must hold true or false for each caption.")
        features, wrong = np.asarray(features, dtype=float), np.asarray(wrong, dtype=bool)
        parts = folds(groups, wrong, _INNER, seed)

        def loss(choice: tuple[str, int]) -> float:
            fitted = (cls._fit(features[~part], wrong[~part], *choice, seed) for part in parts)
            guesses = [each.probability(features[part]) for each, part in zip(fitted, parts, strict=True)]
            return float(log_loss(np.concatenate([wrong[part] for part in parts]), np.concatenate(guesses)))

        return cls._fit(features, wrong, *min(_GRID, key=loss), seed)

    @classmethod
    def _fit(cls, features: np.ndarray, wrong: np.ndarray, kind: str, size: int, seed: int) -> Self:
        share, weights = float(wrong.mean()), np.zeros(features.shape[1] + 1)
        if kind == "trees":
            boosted = GradientBoostingClassifier(n_estimators=_TREES, learning_rate=_RATE, max_depth=size)
            boosted.set_params(random_state=seed).fit(features, wrong)
            weights[-1] = logit(share)
            return cls(weights, *_flattened([each.tree_ for (each,) in boosted.estimators_]), share)
        mean, scale = features.mean(0), features.std(0) + 1e-9
        linear: Any = LogisticRegression(C=size, max_iter=1000).fit((features - mean) / scale, wrong)
        weights[:-1] = linear.coef_[0] / scale
        weights[-1] = linear.intercept_[0] - weights[:-1] @ mean
        return cls(weights, np.zeros((0, 5)), np.zeros(0, dtype=int), share)

    def probability(self, features: Any, error_rate: float | None = None) -> np.ndarray:
        """Return (rows,) for (rows, features). `error_rate` is the share of wrong captions that you expect."""
        rows = np.atleast_2d(np.asarray(features, dtype=float))
        if rows.shape[1] + 1 != len(self.weights):
            raise BadInput(f"the detector takes trajectories of {len(self.weights) // 2 - 1} steps.")
        odds = rows @ self.weights[:-1] + self.weights[-1] + self._from_trees(rows.astype(np.float32))
        return expit(odds + (0 if error_rate is None else logit(error_rate) - logit(self.wrong_share)))

    def _from_trees(self, rows: np.ndarray) -> np.ndarray:
        feature, threshold, left, right, value = self.nodes.T
        at = np.tile(self.roots, (len(rows), 1))
        while (inner := left[at] >= 0).any():
            goes_left = np.take_along_axis(rows, feature[at].astype(int).clip(0), 1) <= threshold[at]
            at = np.where(inner, np.where(goes_left, left[at], right[at]), at).astype(int)
        return value[at].sum(1)

    def save(self, path: Path | str) -> None:
        arrays = {name: torch.from_numpy(getattr(self, name)) for name in ("weights", "nodes", "roots")}
        editing = self.editing and self.editing.model_dump()
        save_tensors(path, _KIND, arrays, {"wrong_share": self.wrong_share, "scorer": self.scorer, "editing": editing})

    @classmethod
    def load(cls, path: Path | str) -> Self:
        tensors, settings = load_tensors(path, _KIND)
        found = cls(**{name: each.numpy() for name, each in tensors.items()}, **settings)
        return replace(found, editing=settings["editing"] and Editing.parse(settings["editing"]))


def folds(groups: Sequence[Hashable], wrong: np.ndarray, count: int, seed: int) -> list[np.ndarray]:
    """Return the masks of the test rows. No group is in two folds, and those with a wrong caption are spread out."""
    names = list(dict.fromkeys(groups))
    numbers = {name: number for number, name in enumerate(names)}
    of_row = np.array([numbers[name] for name in groups])
    has_wrong = np.isin(np.arange(len(names)), of_row[wrong])
    order = np.lexsort((np.random.default_rng(seed).permutation(len(names)), has_wrong))
    masks = [np.isin(of_row, order[fold::count]) for fold in range(count)]
    if any(not mask.any() or len(set(wrong[~mask])) < 2 for mask in masks):
        raise BadInput("there are too few images with right captions, or with wrong ones, to cross-validate.")
    return masks


def outer_folds(groups: Sequence[Hashable], wrong: np.ndarray, seed: int) -> list[tuple[np.ndarray, list[Hashable]]]:
    """Return each fold's test rows and the groups outside it. Refuses too few images before any caption is traced."""
    found = []
    for part in folds(groups, wrong, _OUTER, seed):
        outside = [group for group, is_test in zip(groups, part, strict=True) if not is_test]
        folds(outside, wrong[~part], _INNER, seed)
        found.append((part, outside))
    return found


def out_of_fold(features: np.ndarray, wrong: np.ndarray, groups: Sequence[Hashable], seed: int) -> np.ndarray:
    """Return each row's probability from a detector that never saw its image."""
    guesses = np.empty(len(wrong))
    for part, outside in outer_folds(groups, wrong, seed):
        guesses[part] = Detector.fit(features[~part], wrong[~part], outside, seed).probability(features[part])
    return guesses


def _flattened(trees: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    roots, tables = np.cumsum([0, *(tree.node_count for tree in trees[:-1])]), []
    for root, tree in zip(roots, trees, strict=True):
        children = [np.where(each < 0, -1, each + root) for each in (tree.children_left, tree.children_right)]
        tables.append(np.column_stack([tree.feature, tree.threshold, *children, _RATE * tree.value[:, 0, 0]]))
    return np.concatenate(tables), roots
