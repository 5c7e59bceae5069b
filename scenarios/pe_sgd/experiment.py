"""Trains each arm, and reports its loss and what it spent."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from peft import PeftModel

from ...harness import MethodContext, MethodResult, Metric
from ...harness._core import replacing
from ...harness.methods import Gallery, Stages, exact, mean_of, over_seeds
from ...harness.training import Noise, load_language_model, save_language_model, speed_up_training
from ..python_docs import CREDIT
from .accounting import Budget, calibrate
from .data import Texts, read_texts
from .method import Arm, PeSgd
from .tuner import PrivateTuner, check_delta

_FREE = ("base", "warm-up")
_GAINS = {"warm-up": "gain_over_warm_up", "dp-sgd": "gain_over_dp_sgd", "fixed-subspace": "gain_over_fixed_subspace"}


class _Seed:
    """The arms of one seed, which share a model and its warm-up."""

    def __init__(self, settings: PeSgd, texts: Texts, seed: int, context: MethodContext) -> None:
        self._settings, self._texts, self._seed, self._context = settings, texts, seed, context

    @cached_property
    def _tuner(self) -> PrivateTuner:
        settings = self._settings.model_copy(update={"domain": self._texts.domain})
        model, tokenizer = load_language_model(settings.model, settings.torch_device(), settings.where("model"))
        speed_up_training(model)
        return PrivateTuner(model, tokenizer, settings, self._seed, _sharing(settings))

    def test_losses(self, arm: Arm, folder: Path) -> list[float]:
        tuner, progress = self._tuner, self._context.progress
        if arm == "base":
            with tuner.model.disable_adapter():
                return tuner.losses(self._texts.test)
        tuner.warm_up(partial(progress, f"warm-up, seed {self._seed}"))
        if arm != "warm-up":
            # On public data the arms share their draws, which narrows the interval of their difference.
            noise = Noise(self._seed if self._settings.is_public else None)
            report = partial(progress, f"{arm}, seed {self._seed}")
            tuner.train(self._texts.private, arm, noise, report).save(folder / "adapter")
        return tuner.losses(self._texts.test)


def run(settings: PeSgd, context: MethodContext) -> MethodResult:
    texts, stages = read_texts(settings), Stages(settings, context.out, ignore=["merge"])
    check_delta(settings, len(texts.private))
    arms, sharing = settings.all_arms, _sharing(settings)
    budget = calibrate(settings.epsilon, settings.delta, settings.sample_rate, settings.steps, sharing)
    rows: list[Metric] = []
    adapters: dict[str, Path] = {}
    for seed in settings.all_seeds:
        trial, losses = _Seed(settings, texts, seed, context), {}
        for arm in arms:
            name = f"{arm}-seed-{seed}"
            # An adapter that had a larger share of epsilon has too little noise for this release.
            stage = name if arm in _FREE or sharing == 1 else f"{name}-of-{sharing}"
            losses[arm] = stages.keep(stage, list[float], partial(trial.test_losses, arm))
            if arm not in _FREE:
                adapters[name] = stages.folder(stage) / "adapter"
        rows += _loss_rows(losses) if texts.test else []
    metrics = [*over_seeds(rows), *_privacy_rows(arms, budget, len(adapters))]
    gallery = Gallery(context.out)
    if rows:
        caption = "Loss per token on the held-out texts, and how far below the warm-up's it is, text by text."
        gallery.compare("loss", caption, metrics, ["test_loss", _GAINS["warm-up"]])
    _draw_budget(gallery, budget)
    notes = list(_notes(settings, texts, budget, len(adapters)))
    return MethodResult(
        metrics=metrics, figures=gallery.figures, artifacts=_release(settings, adapters, context.out), notes=notes
    )


def _sharing(settings: PeSgd) -> int:
    """Return how many adapters share epsilon. On public data each gets all of it, to be compared with the paper's."""
    return 1 if settings.is_public else max(1, settings.seeds * sum(arm not in _FREE for arm in settings.all_arms))


def _release(settings: PeSgd, adapters: dict[str, Path], out: Path) -> dict[str, str]:
    """A stage's name holds a digest of the private file, so neither a shared path nor the report may name one.

    The folder is replaced whole: an earlier run's adapters are not in this report's epsilon, and may have seeded noise.
    """
    if not adapters:
        return {}
    with replacing(out / "release", stale=["*-seed-*"]) as release:
        for name, folder in adapters.items():
            shutil.copytree(folder, release / name)
            if settings.merge:
                _merge(settings, release / name)
    return {f"adapter {name}": f"release/{name}" for name in adapters}


def _merge(settings: PeSgd, adapter: Path) -> None:
    model, tokenizer = load_language_model(settings.model, named_at=settings.where("model"), dtype=torch.float32)
    save_language_model(PeftModel.from_pretrained(model, adapter), tokenizer, adapter / "merged")


def _loss_rows(losses: dict[str, list[float]]) -> Iterator[Metric]:
    for arm, own in losses.items():
        yield mean_of(arm, "test_loss", own)
        for other, metric in _GAINS.items():
            if other in losses and other != arm and (arm == "pe-sgd" or (other == "warm-up" and arm != "base")):
                yield mean_of(arm, metric, np.subtract(losses[other], own))


def _privacy_rows(arms: list[Arm], budget: Budget, runs: int) -> Iterator[Metric]:
    for arm in arms:
        yield exact(arm, "epsilon", 0 if arm in _FREE else budget.epsilon)
        if arm not in _FREE:
            yield exact(arm, "epsilon_opacus", budget.epsilon_opacus)
            yield exact(arm, "epsilon_dp_accounting", budget.epsilon_dp_accounting)
    if runs > 1:
        yield exact("all-together", "epsilon", budget.times(runs).epsilon)


def _draw_budget(gallery: Gallery, budget: Budget) -> None:
    steps = sorted({int(each) for each in np.linspace(1, budget.steps, 5)})
    spent = [replace(budget, steps=each) for each in steps]
    with gallery.draw("epsilon", "The privacy that one adapter spends, by two independent accountants.") as (axes,):
        axes.plot(steps, [each.epsilon_dp_accounting for each in spent], ".-", label="dp-accounting (PLD)")
        axes.plot(budget.steps, budget.epsilon_opacus, "x", markersize=9, label="Opacus (PRV)")
        axes.locator_params(axis="x", integer=True)
        axes.set(xlabel="steps", ylabel=f"ε at δ = {budget.delta:g}", ylim=(0, None))
        axes.legend()


def _notes(settings: PeSgd, texts: Texts, budget: Budget, runs: int) -> Iterator[str]:
    if settings.data is None:
        yield CREDIT
    if settings.is_public:
        yield "The noise was seeded, so these adapters protect nothing. Epsilon is what secret noise would give."
    else:
        yield (
            "The noise was secret. Share only what is under release/, or this report: the stages/ folder is private. "
            "Another run on these texts spends the budget again."
        )
    unit = "person" if settings.person_column else "text"
    yield (
        f"An arm's epsilon is for one adapter and one {unit} added or removed, at delta {budget.delta:g} and noise "
        f"multiplier {budget.noise_multiplier:.3f}. "
        "The number of texts, the domain line and the test texts count as public."
    )
    if runs > 1 and not settings.is_public:
        yield f"The {runs} adapters share the budget: all-together, and each privacy.json, cover them and this report."
    if not texts.test:
        yield "No loss was measured. For that, give held-out texts that are not private with --set test_data=FILE."
