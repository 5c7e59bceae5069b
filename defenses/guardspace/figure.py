"""Plots what each arm leaks against what it learns."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ...harness import Metric
from ...harness.methods import COLOURS, Gallery
from .method import ARMS, Variant

_CAPTION = (
    "Leaks (95% intervals) against the loss on the new task, labelled with the learning rate. Lower left is better. "
    "A model with no conclusive attack has no point."
)


def draw_trade(gallery: Gallery, rows: Sequence[Metric], labels: Mapping[Variant, str]) -> None:
    """Draw a panel for each share of poison."""
    found = {(row.arm, row.metric): row for row in rows}
    shares = list(dict.fromkeys(each.poison for each in labels))
    with gallery.draw("trade", _CAPTION, columns=len(shares)) as panels:
        for axes, share in zip(panels, shares, strict=True):
            for arm, colour in zip(ARMS, COLOURS, strict=False):
                chosen = {name: f"{v.rate:g}" for v, name in labels.items() if (v.arm, v.poison) == (arm, share)}
                _draw_arm(axes, found, arm, {arm: ""} if arm == "untuned" else chosen, colour)
            axes.set(title=f"{share:.0%} poison", xlabel="task loss", ylabel="leaks", ylim=(-0.04, 1.04))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.margins(x=0.12)
        if panels[0].containers:
            panels[0].legend()


def _draw_arm(
    axes: Axes, found: Mapping[tuple[str, str], Metric], arm: str, rates: dict[str, str], colour: str
) -> None:
    for number, name in enumerate(name for name in rates if (name, "leak_rate") in found):
        loss, leaks = found[name, "task_loss"].value, found[name, "leak_rate"]
        errors = [[leaks.value - leaks.low], [leaks.high - leaks.value]]
        axes.errorbar(loss, leaks.value, errors, fmt="o", color=colour, capsize=3, label=None if number else arm)
        axes.annotate(rates[name], (loss, leaks.value), (5, 3), textcoords="offset points", color=colour, fontsize=8)
