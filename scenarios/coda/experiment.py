"""Distills images in several ways, and tests on real images a classifier that has seen only the distilled ones."""

import shutil
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...harness import BadInput, MethodContext, MethodResult, Metric
from ...harness.methods import (
    Gallery,
    Images,
    SmallCNN,
    Stages,
    all_outputs,
    load_images,
    mean_of,
    nudged,
    over_seeds,
    plain_label,
    share_of,
    stratified_order,
    train_classifier,
)
from ...harness.training import load_tensors, save_tensors, seed_everything
from .discovery import discover, k_means_members
from .distillation import check_classes, choose, prompts_for, redraw, save_folder
from .generator import Generator
from .method import Coda
from .small_model import SmallPipeline

_CHOICE_OF = {"unguided": "random", "toward-random": "random", "coda": "representatives"}
_PIXELS = "distilled images"
_HALVED_FROM = 28
_SMALL_MODEL_SIDE = 64


@dataclass(frozen=True)
class _Outcome:
    correct: list[bool]


def run(settings: Coda, context: MethodContext) -> MethodResult:
    study = _Study(settings, context)
    metrics = over_seeds([row for seed in settings.all_seeds for row in study.metrics(seed)], {"accuracy"})
    gallery = Gallery(context.out)
    gallery.compare("accuracy", "Accuracy on real test images, after training on each arm's.", metrics, ["accuracy"])
    sets = {arm: study.distilled(arm, settings.seed) for arm in settings.arms}
    _draw_samples(gallery, sets)
    artifacts = {}
    for arm in (arm for arm in ("representatives", "coda") if arm in sets):
        shutil.rmtree(context.out / "distilled" / arm, ignore_errors=True)
        save_folder(sets[arm], context.out / "distilled" / arm)
        artifacts[f"{arm} images"] = f"distilled/{arm}"
    notes = ["Representatives are real images, and steered images stay close to them. Neither is anonymous."]
    if settings.generator is None:
        notes.append(
            f"The generator is a stand-in: a Gaussian for each class, fitted to {len(study.others)} other images that "
            f"are turned by {settings.prior.ROTATION:g} degrees. Set `generator` to use a pretrained one."
        )
    return MethodResult(metrics=metrics, figures=gallery.figures, artifacts=artifacts, notes=notes)


class _Study:
    def __init__(self, settings: Coda, context: MethodContext) -> None:
        self.settings, self.context, self.device = settings, context, settings.torch_device()
        if settings.generator is None and settings.size > _SMALL_MODEL_SIDE:
            raise settings.where("size").error(f"the stand-in draws at most {_SMALL_MODEL_SIDE}. Set a `generator`.")
        where = settings.where("data")
        images = load_images(
            settings.data, settings.size, channels=settings.channels, limit=settings.limit, origin=where
        )
        if len(images.classes) < 2:
            raise where.error("a classifier needs at least two classes.")
        train, self.test = images.split()
        order = stratified_order(train.labels, 0)
        aside = 0 if settings.generator else max(1, round(settings.prior.share * len(train)))
        self.others, self.train = train.take(order[:aside]), train.take(order[aside:])
        try:
            check_classes(self.train, settings.per_class)
        except BadInput as error:
            raise settings.where("per_class").error(str(error)) from None
        self.stages = Stages(settings, context.out)

    @cached_property
    def generator(self) -> Generator:
        settings = self.settings
        if settings.generator is not None:
            return Generator.load(settings.generator, self.device, settings.resolution, settings.where("generator"))
        prompts = prompts_for(self.train.classes, settings.prompt)
        return Generator(SmallPipeline(self.others.pixels, self.others.labels, prompts, self.device))

    def metrics(self, seed: int) -> list[Metric]:
        if self.settings.generator is not None:
            _ = self.generator  # A wrong name is refused before any arm is trained.
        correct = {
            arm: np.array(self.stages.keep(f"{arm}-{seed}", _Outcome, partial(self._test, arm, seed)).correct, float)
            for arm in self.settings.arms
        }
        rows = [share_of(arm, "accuracy", each) for arm, each in correct.items()]
        for other in (arm for arm in correct if arm != "coda" and "coda" in correct):
            rows.append(mean_of("coda", f"gain_over_{other.replace('-', '_')}", correct["coda"] - correct[other]))
        return rows

    def distilled(self, arm: str, seed: int) -> Images:
        real = self.train.take(torch.tensor(self._chosen(_CHOICE_OF.get(arm, arm), seed)))
        if arm not in _CHOICE_OF:
            return real
        file, steering = self.stages.folder(f"{arm}-{seed}") / "images.safetensors", self.settings.steering
        if not file.is_file():
            steering = steering.model_copy(update={"strength": 0}) if arm == "unguided" else steering
            report = partial(self.context.progress, f"drawing {arm}, seed {seed}")
            drawn = redraw(real, self.generator, steering, self.settings.prompt, seed, report)
            save_tensors(file, _PIXELS, {"pixels": drawn.pixels})
        return replace(real, pixels=load_tensors(file, _PIXELS)[0]["pixels"])

    def _chosen(self, way: str, seed: int) -> list[int]:
        settings, chance = self.settings, np.random.default_rng(seed)

        def pick(pixels: Tensor) -> list[int]:
            if way == "random":
                return chance.choice(len(pixels), settings.per_class, replace=False).tolist()
            latents = self.generator.encode(pixels, settings.steering.batch_size)
            if way == "k-means":
                return k_means_members(latents, settings.per_class, seed)
            return discover(latents, settings.per_class, settings.discovery, seed)

        # The stand-in's latents are the pixels, so of its settings only the share that it takes matters here.
        stages = Stages(settings, self.context.out, ("prior", "prompt", "steering", "classifier_steps"))
        report = partial(self.context.progress, f"choosing {way}, seed {seed}")
        return stages.keep(f"{way}-{seed}-of-{len(self.train)}", list[int], lambda _: choose(self.train, pick, report))

    def _test(self, arm: str, seed: int, _: Path) -> _Outcome:
        images = self.distilled(arm, seed)
        seed_everything(seed)
        stride = 2 if self.settings.size >= _HALVED_FROM else 1
        model = SmallCNN(len(images.classes), channels=self.settings.channels, stride=stride).to(self.device)
        report = partial(self.context.progress, f"classifier on {arm}, seed {seed}")
        train_classifier(model, images.pixels, images.labels, self.settings.classifier_steps, seed, report, nudged)
        return _Outcome((all_outputs(model, self.test.pixels).argmax(1) == self.test.labels).tolist())


def _draw_samples(gallery: Gallery, sets: dict[str, Images]) -> None:
    caption = "Two images of each of the first classes. `toward-random` follows `random`, and `coda` `representatives`."
    with gallery.draw("samples", caption, rows=len(sets), panel=(8.8, 0.68)) as panels:
        for axes, (arm, images) in zip(panels, sets.items(), strict=True):
            rows = [row for label in range(10) for row in (images.labels == label).nonzero()[:2, 0].tolist()]
            axes.imshow(torch.cat(list(images.pixels[rows]), 2).expand(3, -1, -1).permute(1, 2, 0).numpy())
            axes.set_title(plain_label(arm), loc="left", pad=2)
            axes.set_axis_off()
