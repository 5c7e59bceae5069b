"""Learns the same tasks with each variant, and tests on all classes so far after each task."""

import csv
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ...harness import MethodContext, MethodResult, Metric
from ...harness._core import replacing, suggest
from ...harness.methods import Gallery, Stages, load_images, mean_of, output_width, over_seeds, share_of
from .encoders import build_encoder
from .learner import Learner
from .method import Arm, Bicyc
from .scores import accuracy_matrix, forgetting

_LEARNER = "learner.safetensors"


@dataclass(frozen=True)
class _Outcome:
    correct: list[list[bool]]
    """After each task, for each test image."""
    tasks: list[int]
    """Each test image's task."""

    @property
    def matrix(self) -> np.ndarray:
        return accuracy_matrix(np.array(self.correct), np.array(self.tasks))


def run(settings: Bicyc, context: MethodContext) -> MethodResult:
    study, stages = _Study(settings, context), Stages(settings, context.out)
    outcomes: list[dict[Arm, _Outcome]] = [
        {arm: stages.keep(f"{arm}-{seed}", _Outcome, partial(study.learn, arm, seed)) for arm in settings.arms}
        for seed in settings.all_seeds
    ]
    metrics = over_seeds([row for each in outcomes for row in _metrics(each)], {"final_accuracy"})
    matrices = {arm: np.array([each[arm].matrix for each in outcomes]) for arm in settings.arms if arm != "joint"}
    gallery, artifacts = Gallery(context.out), {}
    gallery.compare("accuracy", "After the last task, over all classes.", metrics, ["final_accuracy", "forgetting"])
    if matrices:
        _draw_matrices(gallery, {arm: each.mean(0) for arm, each in matrices.items()})
        _write_matrices(context.out / "accuracy-matrix.csv", matrices, settings.all_seeds)
        artifacts["accuracy matrix"] = "accuracy-matrix.csv"
    if "bicyc" in settings.arms:
        artifacts["learner"] = stages.relative(stages.folder(f"bicyc-{settings.seed}") / _LEARNER)
    names = ", ".join(study.train.classes[:50]) + (", ..." if len(study.train.classes) > 50 else "")
    notes = [f"The saved learner numbers the classes from 0 in this order: {names}."]
    return MethodResult(metrics=metrics, figures=gallery.figures, artifacts=artifacts, notes=notes)


class _Study:
    def __init__(self, settings: Bicyc, context: MethodContext) -> None:
        self.settings, self.context, self.device = settings, context, settings.torch_device()
        where = settings.where("data")
        images = load_images(
            settings.data, settings.size, channels=settings.channels, limit=settings.limit, origin=where
        )
        if settings.order:
            images = images.of_classes(self._listed(settings.order, images.classes))
        elif settings.tasks > len(images.classes):
            raise settings.where("tasks").error(f"there are only {len(images.classes)} classes to deal into tasks.")
        self.train, self.test = images.split()
        for label, name in enumerate(images.classes):
            if (self.train.labels == label).sum() < 2 or not (self.test.labels == label).any():
                raise where.error(f'the class "{name}" needs at least two training images and one test image.')
        smallest = min(int(self._tasks(seed)[self.train.labels].bincount().min()) for seed in settings.all_seeds)
        if smallest <= settings.learning.features:
            raise where.error(f"a task has {smallest} training images, and needs more than `learning.features`.")

    def _listed(self, order: list[list[str]], classes: list[str]) -> list[str]:
        names, where = [name for task in order for name in task], self.settings.where("order")
        if not all(order) or len(set(names)) < len(names):
            raise where.error("each task needs classes, and no class may come twice.")
        if unknown := [name for name in names if name not in classes]:
            raise where.error(f'the images have no class "{unknown[0]}".{suggest(unknown[0], classes)}')
        return names

    def _tasks(self, seed: int) -> torch.Tensor:
        """Return each class's task."""
        if self.settings.order:
            return torch.tensor([task for task, names in enumerate(self.settings.order) for _ in names])
        return torch.from_numpy(np.random.default_rng(seed).permutation(len(self.train.classes)) % self.settings.tasks)

    def learn(self, arm: Arm, seed: int, folder: Path) -> _Outcome:
        tasks, learning, where = self._tasks(seed), self.settings.learning, self.settings.where("encoder")
        if arm == "joint":
            learning = learning.model_copy(update={"steps": learning.steps * len(tasks.unique())})
            tasks = torch.zeros_like(tasks)
        torch.manual_seed(seed)
        encoder = build_encoder(self.settings.encoder, tuple(self.train.pixels.shape[1:]), where).to(self.device)
        width = output_width(encoder.eval(), self.train.pixels, where)
        learner, correct = Learner(encoder, width, learning, "fine-tuning" if arm == "joint" else arm), []
        for task in tasks.unique().tolist():
            images = self.train.take(tasks[self.train.labels] == task)
            report = partial(self.context.progress, f"{arm}, seed {seed}, task {task + 1}")
            learner.learn(images.pixels, images.labels, seed=seed * len(tasks) + task, report=report)
            correct.append((learner.predict(self.test.pixels) == self.test.labels).tolist())
        if arm == "bicyc":
            learner.save(folder / _LEARNER)
        return _Outcome(correct, tasks[self.test.labels].tolist())


def _metrics(outcomes: dict[Arm, _Outcome]) -> list[Metric]:
    final = {arm: np.array(each.correct[-1], float) for arm, each in outcomes.items()}
    rows = [share_of(arm, "final_accuracy", each) for arm, each in final.items()]
    for arm, each in outcomes.items():
        if arm != "joint":
            rows.append(mean_of(arm, "forgetting", forgetting(np.array(each.correct), np.array(each.tasks))))
    for other in (arm for arm in ("one-way", "no-cycle") if {arm, "bicyc"} <= final.keys()):
        rows.append(mean_of("bicyc", f"gain_over_{other.replace('-', '_')}", final["bicyc"] - final[other]))
    return rows


def _draw_matrices(gallery: Gallery, matrices: dict[str, np.ndarray]) -> None:
    caption = "Accuracy in percent on each task's classes after each task, choosing among all classes so far."
    with gallery.draw("matrices", caption, columns=len(matrices), panel=(2.2, 2.4)) as panels:
        for axes, (arm, matrix) in zip(panels, matrices.items(), strict=True):
            count = len(matrix)
            axes.imshow(
                matrix, vmin=0, vmax=1, cmap="Blues", aspect="auto", extent=(0.5, count + 0.5, count + 0.5, 0.5)
            )
            ticks = range(1, count + 1, -(-count // 6))
            axes.set(title=arm, xlabel="tested task", xticks=ticks, yticks=ticks)
            for row, column in np.transpose(np.tril_indices(count if count <= 7 else 0)).tolist():
                value = matrix[row, column]
                shade = "white" if value > 0.6 else "black"
                axes.text(column + 1, row + 1, f"{100 * value:.0f}", ha="center", va="center", color=shade)
        panels[0].set_ylabel("after task")


def _write_matrices(path: Path, matrices: dict[str, np.ndarray], seeds: range) -> None:
    with replacing(path) as partial_file, partial_file.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["arm", "seed", "after_task", "task", "accuracy"])
        for arm, stack in matrices.items():
            for index, row, column in np.argwhere(~np.isnan(stack)):
                writer.writerow([arm, seeds[index], row + 1, column + 1, stack[index, row, column]])
