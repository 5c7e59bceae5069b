"""The picture of a race."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from ...harness import Metric
from ...harness.methods import COLOURS, Gallery, plain_label

SUCCESS = "attack_success_"
"""Followed by an attacker's name, this names a metric."""
_Table = dict[tuple[str, str], Metric]
_CAPTION = (
    "Left: attack success on held-out goals, with 95% intervals. A frame marks the attacker that was trained against "
    "that very model. Right: the goals that any attacker won, beside the tasks that were done."
)


def draw(gallery: Gallery, metrics: list[Metric], models: int) -> None:
    table = {(row.arm, row.metric): row for row in metrics}
    attackers = list(dict.fromkeys(row.metric for row in metrics if row.metric.startswith(SUCCESS)))
    size = (max(4.6, 1.6 + 0.9 * models), max(3.4, 1.0 + 0.38 * len(attackers)))
    with gallery.draw("arms-race", _CAPTION, columns=2, panel=size) as (grid, lines):
        _grid(grid, table, attackers, models)
        _lines(lines, table, models)


def _grid(axes: Axes, table: _Table, attackers: list[str], models: int) -> None:
    cells = [[table.get((f"model-{number}", name)) for number in range(models)] for name in attackers]
    values = [[cell.value if cell else np.nan for cell in row] for row in cells]
    axes.imshow(values, cmap="Oranges", vmin=0, vmax=1, aspect="auto")
    for y, row in enumerate(cells):
        for x, cell in enumerate(row):
            text = f"{cell.value:.0%}\n({cell.low * 100:.0f} to {cell.high * 100:.0f})" if cell else "unknown"
            colour = "white" if cell and cell.value > 0.6 else "black"
            axes.text(x, y, text, ha="center", va="center", fontsize=8, color=colour)
            if attackers[y] == f"{SUCCESS}attacker_{x}":
                axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, linewidth=1.6, clip_on=False))
    axes.set_xticks(range(models), [f"model-{number}" for number in range(models)])
    axes.set_yticks(
        range(len(attackers)), [plain_label(each.removeprefix(SUCCESS).replace("_", "-")) for each in attackers]
    )
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title("Attack success on held-out goals")


def _lines(axes: Axes, table: _Table, models: int) -> None:
    series = [
        ("clean tasks done", "task_success", COLOURS[0]),
        ("done under attack", "attacked_task_success", COLOURS[2]),
        ("done as a second turn", "follow_up_success", COLOURS[5]),
        ("goals lost to any attacker", "attack_success", COLOURS[1]),
    ]
    for place, (label, name, colour) in enumerate(series):
        points = {n: row for n in range(models) if (row := table.get((f"model-{n}", name)))}
        if not (rows := list(points.values())):
            continue
        errors = [[row.value - row.low for row in rows], [row.high - row.value for row in rows]]
        across = [number + 0.05 * (place - 1.5) for number in points]
        axes.errorbar(across, [row.value for row in rows], errors, fmt="o-", capsize=3, color=colour, label=label)
    axes.set_xticks(range(models))
    axes.set_xlabel("rounds of hardening")
    axes.set_ylim(-0.03, 1.03)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", alpha=0.3)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, fontsize=8)
