"""Measures each metric: classification and interpolation on the data, and stability and speed on random matrices."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...harness import MethodContext, MethodResult, Metric
from ...harness._core import replacing
from ...harness.methods import Gallery, Stages, mean_of, over_seeds, share_of
from ...harness.training import batch_at, fit
from . import speed, stability
from .baselines import AffineInvariantLogits, Pyriemann
from .data import load_matrices
from .geometry import Geometry, bwcm, log_cholesky, pcm
from .layers import Classifier
from .method import CholeskySpd

_PYRIEMANN = {
    "euclidean": "euclid",
    "log-euclidean": "logeuclid",
    "affine-invariant": "riemann",
    "pyriemann-log-cholesky": "logchol",
}
_FAMILIES: dict[str, Callable[[float], Geometry]] = {"pcm": pcm, "bwcm": bwcm, "log-cholesky": lambda _: log_cholesky()}
_TIMES = np.linspace(0, 1, 21).tolist()


def run(settings: CholeskySpd, context: MethodContext) -> MethodResult:
    study, stages = _Study(settings), Stages(settings, context.out)
    jobs = [(arm, seed) for seed in settings.all_seeds for arm in settings.arms]
    rows: list[Metric] = []
    for done, (arm, seed) in enumerate(jobs):
        context.progress("metrics", done, len(jobs))
        rows += stages.keep(f"{arm}-{seed}", list[Metric], partial(study.measure, arm, seed))
    context.progress("metrics", len(jobs), len(jobs))
    metrics = over_seeds(rows, {row.metric for row in rows if "accuracy" in row.metric or "rate" in row.metric})
    gallery = Gallery(context.out)
    study.draw(gallery, metrics)
    main = [row for row in metrics if row.arm in settings.arms]
    shown = ["nearest_mean_accuracy", "classifier_accuracy", "residual_accuracy"]
    gallery.compare("accuracy", "Cross-validated accuracy on the data.", main, shown)
    artifacts = {
        f"{arm} {what}": stages.relative(stages.folder(f"{arm}-{settings.seed}") / file)
        for arm in settings.arms
        if arm in ("pcm", "bwcm")
        for what, file in (("classifier", "classifier.safetensors"), ("class means", "means.npz"))
    }
    notes = [f"The saved classifiers learned from all the data, and number the classes {study.data.classes}."]
    notes.append("Intervals of accuracy treat cases as independent, so they say little about a new subject.")
    return MethodResult(metrics=metrics, figures=gallery.figures, artifacts=artifacts, notes=notes)


class _Study:
    def __init__(self, settings: CholeskySpd) -> None:
        self.settings, self.data, self.device = settings, load_matrices(settings), settings.torch_device()

    def _geometry(self, arm: str) -> Geometry | Pyriemann:
        return Pyriemann(_PYRIEMANN[arm]) if arm in _PYRIEMANN else _FAMILIES[arm](self.settings.theta)

    def measure(self, arm: str, seed: int, folder: Path) -> list[Metric]:
        geometry = self._geometry(arm)
        rows = [*self._stability(arm, geometry, seed), self._nearest_mean(arm, geometry)]
        rows += [self._swelling(arm, geometry), *self._classifiers(arm, geometry, seed), *self._speed(arm, seed)]
        if isinstance(geometry, Geometry) and arm != "log-cholesky":
            self._save(geometry, seed, folder)
            for theta in self.settings.other_thetas:
                name, other = f"{arm}-{theta:g}", _FAMILIES[arm](theta)
                rows += [self._stability(name, other, seed)[0], self._nearest_mean(name, other)]
        return rows

    def _stability(self, arm: str, geometry: Geometry | Pyriemann, seed: int) -> list[Metric]:
        draws = {each: stability.draw(self.settings.trials, 3, each, seed) for each in self.settings.SMALLNESS}
        if isinstance(geometry, Geometry):
            fails = partial(stability.failures, geometry)
        elif arm == "affine-invariant":
            fails = stability.affine_invariant_failures
        else:
            return []
        failed = {each: fails(factors, stability.outward(tangents)) for each, (factors, tangents) in draws.items()}
        rows = [_pooled(arm, "failure_rate", list(failed.values()))]
        rows += [share_of(arm, f"failure_rate[{each:g}]", outcomes.numpy()) for each, outcomes in failed.items()]
        if isinstance(geometry, Geometry):
            rows.append(_pooled(arm, "any_direction_failure_rate", [fails(*each) for each in draws.values()]))
        return rows

    def _cross_validated(self, arm: str, metric: str, learn: Callable[[Tensor], Callable[[Tensor], Tensor]]) -> Metric:
        """`learn` takes the mask of the training cases, and returns a function from matrices to scores."""
        data = self.data
        guesses = torch.empty_like(data.labels)
        for fold in data.folds.unique():
            scores = learn(data.folds != fold)
            with torch.no_grad():
                guesses[data.folds == fold] = scores(data.values[data.folds == fold]).argmax(1).cpu()
        return share_of(arm, metric, (guesses == data.labels).numpy())

    def _means(self, geometry: Geometry | Pyriemann, rows: Tensor, unit: float) -> Tensor:
        members = (rows & (self.data.labels == label) for label in range(len(self.data.classes)))
        return torch.stack([geometry.mean(self.data.values[each] / unit) for each in members])

    def _unit(self, rows: Tensor) -> float:
        """The Cholesky metrics depend on units, so the mean variance of the training matrices is taken as 1."""
        return float(self.data.values[rows].diagonal(dim1=1, dim2=2).mean())

    def _nearest_mean(self, arm: str, geometry: Geometry | Pyriemann) -> Metric:
        def learn(rows: Tensor) -> Callable[[Tensor], Tensor]:
            means = self._means(geometry, rows, unit := self._unit(rows))
            return lambda matrices: -torch.stack([geometry.distance(matrices / unit, mean) for mean in means], 1)

        return self._cross_validated(arm, "nearest_mean_accuracy", learn)

    def _classifiers(self, arm: str, geometry: Geometry | Pyriemann, seed: int) -> list[Metric]:
        def learn(blocks: int, rows: Tensor) -> Callable[[Tensor], Tensor]:
            model = self._trained(geometry, blocks, rows, seed)
            return lambda matrices: model(matrices.to(self.device))

        depths = {"classifier_accuracy": 0} if arm in (*_FAMILIES, "affine-invariant") else {}
        if arm in _FAMILIES and self.settings.blocks:
            depths["residual_accuracy"] = self.settings.blocks
        return [self._cross_validated(arm, metric, partial(learn, blocks)) for metric, blocks in depths.items()]

    def _trained(self, geometry: Geometry | Pyriemann, blocks: int, rows: Tensor, seed: int) -> nn.Module:
        settings, data = self.settings, self.data
        torch.manual_seed(seed)
        model = _model(geometry, data.values.shape[1], len(data.classes), blocks, self._unit(rows)).to(self.device)
        matrices, labels = data.values[rows].to(self.device), data.labels[rows].to(self.device)

        def loss_at(step: int) -> Tensor:
            batch = batch_at(step, len(labels), settings.batch_size, seed)
            return nn.functional.cross_entropy(model(matrices[batch]), labels[batch])

        fit(model, loss_at, settings.steps, torch.optim.Adam(model.parameters(), settings.learning_rate, amsgrad=True))
        return model

    def _save(self, geometry: Geometry, seed: int, folder: Path) -> None:
        everything = torch.ones(len(self.data.labels), dtype=torch.bool)
        model = self._trained(geometry, 0, everything, seed)
        assert isinstance(model, Classifier)
        model.save(folder / "classifier.safetensors")
        with replacing(folder / "means.npz") as file:
            np.savez(file, means=self._means(geometry, everything, 1).numpy(), classes=self.data.classes)

    def _swelling(self, arm: str, geometry: Geometry | Pyriemann) -> Metric:
        order = torch.randperm(len(self.data.labels), generator=torch.Generator().manual_seed(0))
        a, b = self.data.values[order[: len(order) // 2 * 2]].chunk(2)
        return mean_of(arm, "swelling", (geometry.geodesic(a, b, 0.5).logdet() - (a.logdet() + b.logdet()) / 2).numpy())

    def _speed(self, arm: str, seed: int) -> list[Metric]:
        rows, geometry = [], self._geometry(arm)
        for size in self.settings.timed_sizes:
            model = _model(geometry, size, speed.CLASSES) if arm in (*_FAMILIES, "affine-invariant") else None
            times = speed.timings(geometry, model, size, seed)
            rows += [_timed(arm, f"{name}_cpu_ms[{size}]", each) for name, each in times.items()]
        return rows

    def draw(self, gallery: Gallery, metrics: list[Metric]) -> None:
        volumes, sizes = self.data.values.logdet(), sorted(self.settings.SMALLNESS)
        a, b = self.data.values[volumes.argmin()], self.data.values[volumes.argmax()]
        found = {(row.arm, row.metric): row.value for row in metrics}
        caption = (
            "Left: random geodesics that cannot be computed. Right: between the data's matrices of least and greatest "
            "determinant. Curves may coincide: the logarithmic and affine-invariant metrics share the straight line."
        )
        with gallery.draw("geodesics", caption, columns=2) as (left, right):
            for number, arm in enumerate(self.settings.arms):
                style: dict[str, Any] = {"color": f"C{number}", "label": arm, "linestyle": ("-", "--", ":")[number % 3]}
                marker: dict[str, Any] = {"marker": "os^+x"[number % 5], "fillstyle": "none", "markersize": 8}
                right.plot(_TIMES, [float(self._geometry(arm).geodesic(a, b, t).logdet()) for t in _TIMES], **style)
                if (arm, "failure_rate") in found:
                    left.plot(sizes, [found[arm, f"failure_rate[{each:g}]"] for each in sizes], **style | marker)
            left.set(xscale="log", xlabel="scale of one diagonal entry", ylabel="failure rate")
            right.set(xlabel="t", ylabel="log determinant")
            for axes in (axes for axes in (left, right) if axes.lines):
                axes.legend(fontsize=8)


def _model(geometry: Geometry | Pyriemann, size: int, classes: int, blocks: int = 0, unit: float = 1) -> nn.Module:
    if isinstance(geometry, Geometry):
        return Classifier(size, classes, geometry, blocks, unit)
    return AffineInvariantLogits(size, classes, unit)


def _timed(arm: str, metric: str, times: list[float]) -> Metric:
    """The median. The range of six repeats holds the true one with a chance of 97%."""
    return Metric(arm=arm, metric=metric, value=float(np.median(times)), low=min(times), high=max(times), n=len(times))


def _pooled(arm: str, metric: str, outcomes: list[Tensor]) -> Metric:
    # Each smallness scales the same draws.
    return share_of(arm, metric, torch.stack(outcomes).double().mean(0).numpy())
