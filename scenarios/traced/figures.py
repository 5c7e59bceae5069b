"""The figures of the `traced` scenario."""

import numpy as np
from matplotlib.axes import Axes

from ...harness import Metric
from ...harness.methods import COLOURS, Gallery, draw_intervals, plain_label, read_image
from .noise import Pair
from .trajectories import Trajectory


def draw(
    gallery: Gallery, metrics: list[Metric], sets: dict[str, list[Pair]], traced: dict[str, list[Trajectory]]
) -> None:
    cases = [(name, *case) for name, pairs in sets.items() for case in zip(pairs, traced[name], strict=True)]
    with gallery.draw("trajectories", "The mean score after each edit, and each arm's AUROC.", columns=2) as panels:
        kinds = {"right": [found for _, pair, found in cases if not pair.wrong]}
        kinds |= {f"wrong: {name}": [t for noise, pair, t in cases if pair.wrong and noise == name] for name in sets}
        for label, found in kinds.items():
            panels[0].plot(np.mean([each.scores for each in found], axis=0), "o-", label=label)
        panels[0].set(xlabel="edits", ylabel="score", xticks=range(len(cases[0][2].scores)))
        panels[0].legend()
        draw_intervals(panels[1], metrics, "auroc")
    _, pair, found = max((case for case in cases if case[1].wrong), key=lambda case: bool(case[1].planted))
    caption = "The first wrong caption, and what editing each word gains. A word that was planted is orange."
    with gallery.draw("suspects", caption, columns=2) as (picture, bars):
        picture.imshow(read_image(pair.image))
        picture.set_axis_off()
        _gains(bars, pair, found)


def _gains(axes: Axes, pair: Pair, found: Trajectory) -> None:
    places = range(len(found.gains))
    axes.barh(places, [gain or 0 for gain in found.gains], color=[COLOURS[n in pair.planted] for n in places])
    axes.set_yticks(places, [plain_label(word, 20) for word in pair.caption.split()])
    axes.invert_yaxis()
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel("gain in score")
