"""Fits each detector on familiar examples, and measures how well it tells new familiar inputs from unfamiliar ones."""

import math
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...harness import MethodContext, MethodResult, Metric
from ...harness.methods import Gallery, Stages, auroc, batches, bootstrapped, over_seeds, share_of
from .baselines import Readout, from_logits, knn, mahalanobis
from .bench import HELD_OUT, OTHER, Bench
from .detector import GradPCA, threshold_for
from .gradients import layers_in_order
from .method import GradPcaExperiment

Scores = dict[str, list[float]]
"""By the name of the set of inputs."""
_LABELS = {"test": "familiar", HELD_OUT: "held-out classes", OTHER: "other data"}


def run(settings: GradPcaExperiment, context: MethodContext) -> MethodResult:
    bench, stages, rows, first = Bench(settings, context), Stages(settings, context.out), list[Metric](), {}
    # A user's own model is the same for every seed, and nothing else is random.
    for seed in settings.all_seeds[:1] if settings.model else settings.all_seeds:
        trial = _Trial(settings, context, bench, seed)
        scores = {arm: stages.keep(f"{arm}, seed {seed}", Scores, partial(trial.scores, arm)) for arm in settings.arms}
        rows += [row for arm in scores for row in _metrics(arm, scores, settings.accept)]
        rows += [] if settings.model else [share_of("classifier", "accuracy", trial.correct())]
        if "gradpca" in scores:
            file = stages.folder(f"gradpca, seed {seed}") / "detector.safetensors"
            bench.artifacts[f"detector, seed {seed}"] = stages.relative(file)
        first = first or scores
    rows = over_seeds(rows, shares={row.metric for row in rows if "gain" not in row.metric})
    gallery, aurocs = Gallery(context.out), [f"auroc_{HELD_OUT}", f"auroc_{OTHER}"]
    shown = aurocs if any(row.metric in aurocs for row in rows) else ["auroc", "fpr_at_95"]
    gallery.compare("auroc", "Telling familiar from unfamiliar inputs. An AUROC of 0.5 is chance.", rows, shown)
    if "gradpca" in first:
        _draw_scores(gallery, first["gradpca"], settings.accept)
    return MethodResult(metrics=rows, figures=gallery.figures, artifacts=bench.artifacts, notes=_notes(settings, bench))


class _Trial:
    """The detectors of one classifier."""

    def __init__(self, settings: GradPcaExperiment, context: MethodContext, bench: Bench, seed: int) -> None:
        self._settings, self._progress, self._bench, self._model = (
            settings,
            context.progress,
            bench,
            bench.classifier(seed),
        )
        self._head = layers_in_order(self._model, next(batches(bench.inputs["fit"], 2, self._model)))[-1]

    @cached_property
    def _readouts(self) -> dict[str, Readout]:
        self._progress("logits and features", 0, 0)
        size = self._settings.batch_size
        return {name: Readout.of(self._model, self._head, each, size) for name, each in self._bench.inputs.items()}

    def correct(self) -> Tensor:
        return self._readouts["test"].logits.argmax(1) == self._bench.labels["test"]

    def scores(self, arm: str, folder: Path) -> Scores:
        names = [name for name in self._bench.inputs if name != "fit"]
        if not arm.startswith("gradpca"):
            return {name: self._baseline(arm, self._readouts[name]).tolist() for name in names}
        detector, size = self._fit(arm), self._settings.batch_size
        found = {
            name: detector.score(self._bench.inputs[name], size, partial(self._progress, f"{arm}, {name}"))
            for name in names
        }
        detector.threshold = threshold_for(found["calibration"], self._settings.accept)
        detector.save(folder / "detector.safetensors")
        return {name: each.tolist() for name, each in found.items()}

    def _baseline(self, arm: str, readout: Readout) -> Tensor:
        known = self._readouts["fit"].features
        if arm == "mahalanobis":
            return mahalanobis(readout.features, known, self._bench.labels["fit"])
        return (
            knn(readout.features, known, self._settings.NEIGHBOURS)
            if arm == "knn"
            else from_logits(arm, readout.logits)
        )

    def _fit(self, arm: str) -> GradPCA:
        return GradPCA.fit(
            self._model,
            self._bench.inputs["fit"],
            self._bench.labels["fit"],
            [self._head] if arm == "gradpca-head" else self._settings.layers,
            reduction="sum" if arm == "gradpca-sum" else "max",
            trace=self._settings.trace,
            batch_size=self._settings.batch_size,
            report=partial(self._progress, f"{arm}, class means"),
        )


def _metrics(arm: str, scores: dict[str, Scores], accept: float) -> list[Metric]:
    own, sets = scores[arm], [name for name in (HELD_OUT, OTHER) if name in scores[arm]]
    familiar, pooled = _pooled(own, sets)
    passed = pooled >= threshold_for(torch.tensor(own["calibration"], dtype=torch.float64), accept)
    rows = [bootstrapped(arm, "auroc", auroc, familiar, pooled)]
    rows += [bootstrapped(arm, f"auroc_{name}", auroc, *_pooled(own, [name])) for name in sets if len(sets) > 1]
    rows += [
        bootstrapped(arm, "fpr_at_95", _false_positive_rate, familiar, pooled),
        share_of(arm, "unfamiliar_flagged", ~passed[~familiar]),
        share_of(arm, "familiar_flagged", ~passed[familiar]),
    ]
    if arm == "gradpca" and "msp" in scores:
        rows.append(bootstrapped(arm, "auroc_gain_over_msp", _gain, familiar, pooled, _pooled(scores["msp"], sets)[1]))
    return rows


def _pooled(scores: Scores, sets: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return which inputs are familiar, and their scores."""
    pooled = np.concatenate([scores[name] for name in ("test", *sets)])
    return np.arange(len(pooled)) < len(scores["test"]), pooled


def _gain(familiar: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> float:
    return auroc(familiar, ours) - auroc(familiar, theirs)


def _false_positive_rate(familiar: np.ndarray, scores: np.ndarray) -> float:
    """The share of unfamiliar inputs that pass when 95% of the familiar ones do."""
    if familiar.all() or not familiar.any():
        return math.nan
    return float((scores[~familiar] >= np.quantile(scores[familiar], 0.05, method="lower")).mean())


def _notes(settings: GradPcaExperiment, bench: Bench) -> list[str]:
    notes = [f"Thresholds are set to pass {settings.accept:.0%} of familiar inputs that nothing was fitted on."]
    if len(bench.classes) == 2:
        notes.append("Two classes leave GradPCA a single direction, which makes a weak detector.")
    if settings.model and HELD_OUT in bench.inputs:
        notes.append("Held-out classes are unfamiliar only if the model was not trained on them.")
    return notes


def _draw_scores(gallery: Gallery, scores: Scores, accept: float) -> None:
    caption = "GradPCA's scores for the first seed. Inputs to the left of the line are flagged."
    with gallery.draw("scores", caption, panel=(6, 2.8)) as (axes,):
        bins = np.linspace(0, 1, 51).tolist()
        for name in (name for name in _LABELS if name in scores):
            axes.hist(scores[name], bins, density=True, histtype="step", linewidth=1.5, label=_LABELS[name])
        axes.axvline(threshold_for(torch.tensor(scores["calibration"]), accept), color="black", linestyle="--")
        axes.set(xlabel="share of the gradient in the subspace", ylabel="density")
        axes.legend()
