"""Figures in one style, drawn without a screen."""

import warnings
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib import figure, rcsetup
from matplotlib.axes import Axes

from ..contracts import Figure, Metric

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#b5a800")
_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": rcsetup.cycler("color", COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
}


class Gallery:
    """Collects the figures of one run. Give `figures` to the `MethodResult`."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self.figures: list[Figure] = []

    @contextmanager
    def draw(
        self, name: str, caption: str, rows: int = 1, columns: int = 1, panel: tuple[float, float] = (4.4, 3.2)
    ) -> Generator[list[Axes]]:
        """Yield the panels row by row, and then save `figures/NAME.png`. `panel` is one panel's size in inches."""
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            canvas = figure.Figure((panel[0] * columns, panel[1] * rows), dpi=120, layout="constrained")
            yield list(canvas.subplots(rows, columns, squeeze=False).flat)
            (self._out / "figures").mkdir(parents=True, exist_ok=True)
            canvas.savefig(self._out / "figures" / f"{name}.png")
        self.figures.append(Figure(path=f"figures/{name}.png", caption=caption))

    def compare(self, name: str, caption: str, rows: Sequence[Metric], metrics: Sequence[str]) -> None:
        """Draw one panel of `intervals` for each metric that has rows."""
        shown = [metric for metric in metrics if any(row.metric == metric for row in rows)]
        arms = len({row.arm for row in rows if row.metric in shown})
        with self.draw(name, caption, columns=max(len(shown), 1), panel=(4.0, 1.1 + 0.3 * arms)) as panels:
            for axes, metric in zip(panels, shown, strict=False):
                draw_intervals(axes, rows, metric)


def draw_intervals(axes: Axes, rows: Iterable[Metric], metric: str) -> None:
    """Draw each arm's value of one metric as a point with its interval."""
    chosen = [row for row in rows if row.metric == metric]
    errors = [[row.value - row.low for row in chosen], [row.high - row.value for row in chosen]]
    axes.errorbar([row.value for row in chosen], range(len(chosen)), xerr=errors, fmt="o", capsize=3)
    axes.set_yticks(range(len(chosen)), [plain_label(row.arm) for row in chosen])
    axes.set_ylim(len(chosen) - 0.5, -0.5)
    axes.set_xlabel(plain_label(metric.replace("_", " ")))
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="x", alpha=0.3)


def plain_label(text: str, width: int = 60) -> str:
    """Return a user's or a model's text as one short line that matplotlib will not read as a formula."""
    line = "".join(each if each.isprintable() else "\ufffd" for each in " ".join(text.split()))
    return (line if len(line) <= width else line[: width - 1] + "…").replace("$", r"\$")
