"""Streams clean and shifted images through each arm, and measures accuracy, time and memory."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from ...harness import MethodContext, MethodResult, Metric
from ...harness._core import suggest
from ...harness.methods import (
    Gallery,
    Images,
    Stages,
    StudiedClassifier,
    all_outputs,
    batches,
    exact,
    find_blocks,
    mean_of,
    over_seeds,
    plain_label,
    read_like,
    share_of,
    with_model_labels,
)
from ...harness.training import mixed_precision
from .adapter import PEA, Source
from .baselines import BatchStatistics, Tent, has_batch_norm, norm_parameters
from .cost import timed, with_peak_memory
from .method import PeaExperiment
from .shifts import shifted

Adapter = Callable[[Tensor], Tensor]
CLEAN = "clean"


class Outcome(BaseModel):
    """One arm on one stream."""

    correct: list[bool]
    seconds: list[float]
    """Per image, for each batch."""
    peak_bytes: int | None
    weights: dict[str, float]


def run(settings: PeaExperiment, context: MethodContext) -> MethodResult:
    study = _Study(settings, context)
    by_seed = [study.outcomes(seed) for seed in settings.all_seeds]
    rows = [row for seed in by_seed for arm in seed for row in _metrics(arm, seed, study.time_metric)]
    rows = over_seeds(rows, shares={row.metric for row in rows if row.metric.endswith("accuracy")})
    gallery = Gallery(context.out)
    gallery.compare("accuracy", "Accuracy on shifted and clean images.", rows, ["shifted_accuracy", "clean_accuracy"])
    gallery.compare("cost", "Time, and memory beyond the weights.", rows, [study.time_metric, "peak_memory_mb"])
    if "pea" in by_seed[0]:
        _draw_weights(gallery, by_seed[0]["pea"])
    artifacts = study.subject.artifacts | study.artifacts
    return MethodResult(metrics=rows, figures=gallery.figures, artifacts=artifacts, notes=study.notes)


class _Study:
    def __init__(self, settings: PeaExperiment, context: MethodContext) -> None:
        if not (settings.shifts or settings.shifted):
            raise settings.where("shifts").error("name a shift, or give `shifted` images.")
        self._settings, self._progress, self._stages = settings, context.progress, Stages(settings, context.out)
        self.subject = subject = StudiedClassifier(settings, context)
        self.artifacts: dict[str, str] = {}
        self.notes = [] if settings.shifted else ["The shifts are synthetic."]
        self.time_metric = "cpu_ms_per_image" if subject.device.type == "cpu" else "ms_per_image"
        self._train, self._test = subject.train, subject.test
        self._clean = self._train
        if settings.source:
            self._clean = read_like(settings, "source", self._train, False, settings.SOURCE_IMAGES)
        model = subject.untrained()
        self._shifted = self._read_shifted(model) if settings.shifted else None
        if len(find_blocks(model, settings.blocks, settings.where("blocks"))) < 2:
            raise settings.where("blocks").error("PEA weighs blocks against each other, so it needs at least two.")
        self._arms = self._fitting_arms(model)

    def _read_shifted(self, model: nn.Module) -> Images:
        origin, classes = self._settings.where("shifted"), self._train.classes
        images = read_like(self._settings, "shifted", self._train, True, self._settings.STREAM_IMAGES)
        if self.subject.given is not None:
            return with_model_labels(images, model, origin)
        if unknown := [name for name in images.classes if name not in classes]:
            raise origin.error(f'`data` has no class "{unknown[0]}".{suggest(unknown[0], classes)}')
        return replace(images, labels=torch.tensor(list(map(classes.index, images.classes)))[images.labels])

    def _fitting_arms(self, model: nn.Module) -> list[str]:
        settings = self._settings
        unfit = {
            "batch-norm": not has_batch_norm(model) and "the model has no BatchNorm layer",
            "tent": not norm_parameters(model) and "the model has no normalisation layer",
            "pea-gated": min(len(self._clean), settings.SOURCE_IMAGES) < 2 * settings.batch_size
            and "it needs two batches of clean images",
        }
        reasons = [f"{arm} was left out: {unfit[arm]}." for arm in settings.arms if unfit.get(arm)]
        if not (arms := [arm for arm in dict.fromkeys(settings.arms) if not unfit.get(arm)]):
            raise settings.where("arms").error(" ".join(reasons))
        self.notes += reasons
        return list(arms)

    def outcomes(self, seed: int) -> dict[str, dict[str, Outcome]]:
        """By arm and stream. Each stream meets a fresh adapter."""
        model, streams = self.subject.classifier(seed), self._streams(seed)
        # Autocast would otherwise keep a second copy of the weights, which would count as an arm's memory.
        source = self._source(model.requires_grad_(False), seed)
        found: dict[str, dict[str, Outcome]] = {arm: {} for arm in self._arms}
        for name, stream in streams.items():
            for arm in self._arms:
                # The gated arm skips work on clean images, so memory is measured on a shifted stream.
                stage, profiled = f"{arm}, {name}, seed {seed}", name == next(iter(streams))
                work = partial(self._follow, partial(self._adapter, arm, model, source), stream, stage, profiled)
                found[arm][name] = self._stages.keep(stage, Outcome, work)
        return found

    def _streams(self, seed: int) -> dict[str, Images]:
        settings, clean = self._settings, self._test.sample(self._settings.STREAM_IMAGES, seed)
        if self._shifted is not None:
            return {"shifted": self._shifted.sample(None, seed), CLEAN: clean}
        corrupted = {name: shifted(clean.pixels, name, strength, seed) for name, strength in settings.shifts.items()}
        return {name: replace(clean, pixels=pixels) for name, pixels in corrupted.items()} | {CLEAN: clean}

    def _source(self, model: nn.Module, seed: int) -> Source:
        settings, file = self._settings, self._stages.folder(f"source, seed {seed}") / "source.safetensors"
        if not file.is_file():
            self._progress(f"source statistics, seed {seed}", 0, 0)
            clean = batches(self._clean.sample(settings.SOURCE_IMAGES, seed).pixels, settings.batch_size, model)
            with mixed_precision(self.subject.device):
                found = Source.measure(model, clean, settings.blocks, group=settings.group, axis=settings.channel_axis)
            found.save(file)
        self.artifacts[f"source statistics, seed {seed}"] = self._stages.relative(file)
        return Source.load(file)

    def _adapter(self, arm: str, model: nn.Module, source: Source) -> Adapter:
        settings = self._settings
        if arm == "unadapted":
            return lambda batch: all_outputs(model, batch, len(batch))
        if arm in ("batch-norm", "tent"):
            return Tent(model, settings.TENT_RATE) if arm == "tent" else BatchStatistics(model)
        variants: dict[str, dict[str, Any]] = {
            "pea-gated": {"gate": settings.gate},
            "pea-views": {"views": True},
            "pea-mean": {"alignment": "mean"},
            "pea-diagonal": {"alignment": "diagonal"},
            "pea-unweighted": {"weighted": False},
        }
        options = settings.model_dump(include={"momentum", "entropy_jump", "drift_jump"})
        return PEA(model, source, **options, **variants.get(arm, {}))

    def _follow(self, make: Callable[[], Adapter], stream: Images, stage: str, profiled: bool, _: Path) -> Outcome:
        adapter, device = make(), self.subject.device
        # Even batches, since the statistics of a last few images would be noise.
        parts = stream.pixels.tensor_split(
            min(math.ceil(len(stream) / self._settings.batch_size), len(stream) // 2 or 1)
        )
        predictions, seconds, peak = [], [], None
        for number, part in enumerate(parts):
            work = partial(_predict, adapter, part.to(device))
            if profiled and not number:
                predicted, peak = with_peak_memory(work, device)
            else:
                predicted, spent = timed(work, device)
                seconds.append(spent / len(part))
            predictions.append(predicted)
            self._progress(stage, number + 1, len(parts))
        correct = (torch.cat(predictions) == stream.labels).tolist()
        return Outcome(correct=correct, seconds=seconds, peak_bytes=peak, weights=getattr(adapter, "weights", {}))


def _predict(adapter: Adapter, batch: Tensor) -> Tensor:
    with mixed_precision(batch.device):
        return adapter(batch).argmax(1)


def _metrics(arm: str, outcomes: dict[str, dict[str, Outcome]], time_metric: str) -> list[Metric]:
    own, base = _accuracies(outcomes[arm]), outcomes.get("unadapted")
    rows = [share_of(arm, f"{name}_accuracy", correct) for name, correct in own.items()]
    if base and arm != "unadapted":
        rows += [mean_of(arm, f"{name}_gain", own[name] - _accuracies(base)[name]) for name in ("shifted", CLEAN)]
    streams = [each for name, each in outcomes[arm].items() if name != CLEAN]
    if seconds := [each for stream in streams for each in stream.seconds]:
        rows.append(exact(arm, time_metric, 1000 * float(np.median(seconds))))
    return rows + [exact(arm, "peak_memory_mb", each.peak_bytes / 2**20) for each in streams if each.peak_bytes]


def _accuracies(streams: dict[str, Outcome]) -> dict[str, np.ndarray]:
    """Every shift is of the same images, so an image's mean over the shifts is one draw."""
    correct = {name: np.array(each.correct, dtype=float) for name, each in streams.items()}
    return {"shifted": np.mean([each for name, each in correct.items() if name != CLEAN], 0)} | correct


def _draw_weights(gallery: Gallery, streams: dict[str, Outcome]) -> None:
    caption = "How strongly PEA corrected each block in the last batch. One gets full weight even on clean images."
    with gallery.draw("weights", caption, panel=(6, 2.8)) as (axes,):
        for name, outcome in streams.items():
            axes.plot(range(1, len(outcome.weights) + 1), list(outcome.weights.values()), "o-", label=plain_label(name))
        axes.set(xlabel="block", ylabel="weight", xticks=range(1, len(streams[CLEAN].weights) + 1))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
