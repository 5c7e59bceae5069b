"""Runs the chosen parts on the user's classifier, or on a small one trained here, and on the synthetic retina."""

from functools import partial
from pathlib import Path

import torch
from torch import nn

from ...harness import BadInput, MethodContext, MethodResult, Metric
from ...harness.methods import Gallery, Images, Stages, StudiedClassifier, find_blocks, over_seeds, share_of
from ...harness.training import mixed_precision
from .contributions import Contributions, Rule, contributions
from .depth_study import DepthFindings, depth_metrics, draw_depth, study_depth
from .interventions import one_layer
from .method import CodecExperiment
from .mode_study import Ablation, ModeStudy, ablation_metrics, draw_ablation
from .retina_study import RetinaFindings, draw_retina, study_retina

_LEAST_PER_CLASS = 3
_LARGE_ERROR = 0.2
_AFTER_CONTRIBUTIONS = ("parts", "modes", "threshold", "mode_steps", "learning_rate", "share", "curve")
_AT_ONCE = 2**18
"""Pixels in a batch of the path, which holds several copies of every layer's output."""


def run(settings: CodecExperiment, context: MethodContext) -> MethodResult:
    gallery, stages = Gallery(context.out), Stages(settings, context.out, ["parts"])
    result = MethodResult(metrics=[])
    if {"depth", "modes"} & set(settings.parts):
        study = _Study(settings, context, stages, gallery, result)
        result.metrics += study.depth() if "depth" in settings.parts else []
        result.metrics += study.modes() if "modes" in settings.parts else []
        result.artifacts |= study.subject.artifacts
    if "retina" in settings.parts:
        found = []
        for seed in settings.all_seeds:
            stage = f"synthetic retina, seed {seed}"
            found.append(
                stages.keep(stage, RetinaFindings, partial(study_retina, seed, partial(context.progress, stage)))
            )
        draw_retina(gallery, found[0].modes)
        result.metrics += [row for each in found for row in each.metrics]
        result.notes.append("The retina is synthetic: it is wired by rule, and fitted to no recording.")
    shares = {row.metric for row in result.metrics if row.metric.endswith(("accuracy", "sparsity", "preserved"))}
    rows = sorted(over_seeds(result.metrics, shares), key=lambda row: row.arm)
    return result.model_copy(update={"metrics": rows, "figures": gallery.figures})


class _Study:
    def __init__(
        self, settings: CodecExperiment, context: MethodContext, stages: Stages, gallery: Gallery, result: MethodResult
    ) -> None:
        self._settings, self._progress, self._stages, self._gallery = settings, context.progress, stages, gallery
        self._result, self.subject = result, StudiedClassifier(settings, context)
        self._kept = Stages(settings, context.out, _AFTER_CONTRIBUTIONS)
        model = self.subject.untrained()
        self._layer = self._chosen_layer(model) if "modes" in settings.parts else ""
        find_blocks(model, settings.layers, settings.where("layers"))
        if "modes" in settings.parts:
            self._mode_images(settings.seed)

    def _chosen_layer(self, model: nn.Module) -> str:
        settings = self._settings
        if settings.layer is None:
            return list(find_blocks(model, settings.layers, settings.where("layers")))[-1]
        try:
            return next(iter(one_layer(model, settings.layer)))
        except BadInput as error:
            raise settings.where("layer").error(str(error)) from error

    def depth(self) -> list[Metric]:
        settings = self._settings
        found = [
            self._stages.keep(f"depth, seed {seed}", DepthFindings, partial(self._depth, seed))
            # For a user's own model, nothing here is random.
            for seed in (settings.all_seeds[:1] if settings.model else settings.all_seeds)
        ]
        layers = zip(*(each.layers for each in found), strict=True)
        draw_depth(self._gallery, [over_seeds(row for seed in layer for row in seed) for layer in layers])
        if any((each.completeness_error or 0) > _LARGE_ERROR for each in found):
            self._result.notes.append(
                "Contributions add up poorly. Raise `path_steps`, and name only layers that all paths cross."
            )
        return [row for each in found for row in depth_metrics(each)]

    def _depth(self, seed: int, _: Path) -> DepthFindings:
        images, model = self.subject.test.sample(self._settings.depth_images), self.subject.classifier(seed)
        found = self._measure(model, images, self._settings.layers, f"depth, seed {seed}", "path")
        return study_depth(found, images.labels)

    def modes(self) -> list[Metric]:
        settings, rows, by_seed = self._settings, list[Metric](), list[dict[str, Ablation]]()
        for seed in settings.all_seeds:
            model = self.subject.classifier(seed)
            measure = partial(self._measure_layer, model, seed)
            study = ModeStudy(settings, model, self._layer, self._mode_images(seed), measure, self._progress, seed)
            stage = {arm: f"{arm}, seed {seed}" for arm in settings.arms}
            found = {arm: self._stages.keep(stage[arm], Ablation, partial(study.ablation, arm)) for arm in stage}
            rows.append(share_of("intact", "accuracy", study.correct()))
            rows += [row for arm in found for row in ablation_metrics(arm, found, settings.share)]
            if "codec" in found and not by_seed:
                study.draw_maps(self._gallery, found["codec"])
            for file in ("modes.safetensors", "channels.json") if "codec" in found else ():
                path = self._stages.folder(stage["codec"]) / file
                self._result.artifacts[f"{path.stem}, seed {seed}"] = self._stages.relative(path)
            by_seed.append(found)
        intact = [row.value for row in rows if row.arm == "intact"]
        draw_ablation(self._gallery, by_seed, sum(intact) / len(intact))
        self._result.notes.append(f"A class's channels are {settings.share:.0%} of those of {self._layer}.")
        return rows

    def _mode_images(self, seed: int) -> tuple[Images, Images]:
        """Classes with too few training images are left out."""
        settings, test = self._settings, self.subject.test
        train = self.subject.train.sample(settings.MODE_IMAGES, seed)
        usable = (train.labels.bincount() >= _LEAST_PER_CLASS).nonzero()[:, 0]
        train, test = (each.take(torch.isin(each.labels, usable)) for each in (train, test))
        if len(test.labels.unique()) < 2:
            raise settings.where("data").error(
                f"modes need at least two classes with {_LEAST_PER_CLASS} training images and a test image each. "
                "Give more images, or set `parts` to [depth]."
            )
        return train, test.sample(settings.TEST_IMAGES)

    def _measure_layer(self, model: nn.Module, seed: int, name: str, images: Images) -> Contributions:
        stage = f"contributions, {name}, seed {seed}"
        if not (file := self._kept.folder(stage) / "contributions.safetensors").is_file():
            self._measure(model, images, [self._layer], stage, "unit-gradient")[self._layer].save(file)
        return Contributions.load(file)

    def _measure(
        self, model: nn.Module, images: Images, layers: list[str], stage: str, usual: Rule
    ) -> dict[str, Contributions]:
        settings = self._settings
        with mixed_precision(self.subject.device):
            return contributions(
                model.requires_grad_(False),
                images.pixels,
                layers,
                target=settings.target,
                rule=settings.rule or usual,
                steps=settings.path_steps,
                baseline=settings.baseline,
                axis=settings.channel_axis,
                batch_size=max(1, min(settings.batch_size, _AT_ONCE // images.pixels.shape[2:].numel())),
                report=partial(self._progress, stage),
            )
