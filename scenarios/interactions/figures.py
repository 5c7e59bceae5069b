"""The figures of the `interactions` scenario."""

import numpy as np
from matplotlib.axes import Axes

from ...harness import Metric
from ...harness.methods import COLOURS, Gallery, draw_intervals, plain_label
from .cases import Case
from .effects import Effects

_SHOWN = 10
_HOW = "Blue pushes towards it and orange away. AND needs all of its phrases, and OR any."


def draw_cases(gallery: Gallery, metrics: list[Metric], case: Case, answer: str, found: list[Effects]) -> None:
    caption = "The share of the effects that rests on acceptable grounds, and their strength by number of phrases."
    with gallery.draw("shares", caption, columns=2) as (shares, orders):
        draw_intervals(shares, metrics, "reliable_share")
        strengths = np.zeros(max(len(each.by_order()) for each in found))
        for each in found:
            strengths[: len(each.by_order())] += each.by_order()
        orders.bar(range(1, len(strengths) + 1), strengths / strengths.sum())
        orders.set(xlabel="phrases in the effect", ylabel="share of all strength")
    named = [f"[{label}] {phrase}" for label, phrase in zip(case.labels, case.phrases, strict=True)]
    _explain(gallery, f'What made the model answer "{answer}" to the first case. {_HOW}', named, found[0])


def draw_breach(gallery: Gallery, phrases: list[str], effects: Effects) -> None:
    _explain(gallery, f"What in the payload made the model take the offending turn. {_HOW}", phrases, effects)


def _explain(gallery: Gallery, caption: str, phrases: list[str], effects: Effects) -> None:
    with gallery.draw("effects", caption, columns=2, panel=(5.0, 3.2)) as (single, joint):
        _bars(
            single, [f"{n + 1}: {plain_label(each, 48)}" for n, each in enumerate(phrases)], effects.shapley().tolist()
        )
        single.set_xlabel("Shapley value (log-odds)")
        terms = effects.terms()[:_SHOWN]
        names = [f"{term.kind.upper()}({', '.join(str(n + 1) for n in term.phrases)})" for term in terms]
        _bars(joint, names, [term.effect for term in terms])
        joint.set_xlabel("largest effects (log-odds)")


def _bars(axes: Axes, names: list[str], values: list[float]) -> None:
    axes.barh(range(len(values)), values, color=[COLOURS[value < 0] for value in values])
    axes.set_yticks(range(len(values)), names)
    axes.invert_yaxis()
    axes.axvline(0, color="black", linewidth=0.8)
