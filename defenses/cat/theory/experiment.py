"""Robust risk against the training radius, and against the spread of the embedding's singular values."""

from itertools import product

import torch

from ....harness import MethodContext, MethodResult, Metric
from ....harness.methods import Gallery, exact, mean_of, over_seeds
from .linear_transformer import Regressions, bound_term, train_adversarially, uneven_embedding
from .method import CatTheory

_CAPTION = "Risk on generated regressions when the last inputs are attacked, with 95% intervals."


def run(settings: CatTheory, context: MethodContext) -> MethodResult:
    radii, conditions, rows = sorted(set(settings.radii)), sorted(set(settings.conditions)), []
    for done, seed in enumerate(settings.all_seeds, 1):
        generator, shape = (
            torch.Generator().manual_seed(seed),
            (settings.prompts, settings.examples, settings.dimensions),
        )
        train, test = (Regressions.sample(*shape, generator) for _ in range(2))
        rows += [row for point in product(radii, conditions) for row in _measured(settings, *point, train, test)]
        context.progress("Seeds", done, settings.seeds)
    metrics, gallery = over_seeds(rows), Gallery(context.out)
    risks = {row.arm: row for row in metrics if row.metric == "robust_risk"}
    with gallery.draw("risk", _CAPTION, columns=2) as (left, right):
        lines = [(left, radii, f"condition {each:g}", [_arm(r, each) for r in radii]) for each in conditions]
        lines += [(right, conditions, f"radius {each:g}", [_arm(each, c) for c in conditions]) for each in radii]
        for axes, places, label, arms in lines:
            axes.plot(places, [risks[arm].value for arm in arms], marker="o", label=label)
            axes.fill_between(places, [risks[arm].low for arm in arms], [risks[arm].high for arm in arms], alpha=0.15)
        left.set(xlabel="radius in training", ylabel="robust risk")
        right.set(xlabel="condition: largest singular value over smallest", xscale="log")
        right.set_xticks(conditions, [f"{each:g}" for each in conditions])
        right.minorticks_off()
        left.legend()
        right.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return MethodResult(metrics=metrics, figures=gallery.figures, notes=["The regressions are generated."])


def _arm(radius: float, condition: float) -> str:
    return f"radius {radius:g}, condition {condition:g}"


def _measured(
    settings: CatTheory, radius: float, condition: float, train: Regressions, test: Regressions
) -> list[Metric]:
    arm, embedding = _arm(radius, condition), uneven_embedding(settings.dimensions, condition)
    model = train_adversarially(embedding, train, radius)
    return [
        mean_of(arm, "robust_risk", model.robust_risks(test, settings.attack_radius, settings.suffix)),
        mean_of(arm, "clean_risk", model.embedding_risks(test, 0)),
        exact(arm, "bound_term", bound_term(embedding, radius)),
    ]
