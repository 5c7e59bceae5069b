"""Compares the layers: how sparse contributions are, how the two signs relate, and how many dimensions they use."""

from pydantic import BaseModel
from torch import Tensor

from ...harness import Metric
from ...harness.methods import Gallery, exact, mean_of
from .contributions import Contributions
from .trends import class_means, correlation, dimensionality, hoyer_sparsity

_PANELS = {
    "sparsity": "Hoyer sparsity",
    "sign_correlation": "correlation of positive and negative",
    "components": "components for 95% of class means",
}


class DepthFindings(BaseModel):
    layers: list[list[Metric]]
    completeness_error: float | None


def study_depth(found: dict[str, Contributions], labels: Tensor) -> DepthFindings:
    errors = [(each.net.sum(1) - each.change).abs().sum() / each.change.abs().sum() for each in found.values()]
    walked = any(each.change.any() for each in found.values())
    layers = [_statistics(each, labels) for each in found.values()]
    return DepthFindings(layers=layers, completeness_error=float(max(errors)) if walked else None)


def _statistics(found: Contributions, labels: Tensor) -> list[Metric]:
    rows = [mean_of("codec", "sign_correlation", correlation(found.positive, -found.negative).tolist())]
    for arm, values in {"codec": found.positive, "activations": found.activations}.items():
        rows.append(mean_of(arm, "sparsity", hoyer_sparsity(values).tolist()))
        rows.append(exact(arm, "components", dimensionality(class_means(values, labels, labels.unique()))))
    return rows


def depth_metrics(findings: DepthFindings) -> list[Metric]:
    ends = {"first": findings.layers[0], "last": findings.layers[-1]}
    rows = [row.model_copy(update={"metric": f"{end}_{row.metric}"}) for end in ends for row in ends[end]]
    error = findings.completeness_error
    return rows if error is None else [*rows, exact("codec", "completeness_error", error)]


def draw_depth(gallery: Gallery, layers: list[list[Metric]]) -> None:
    caption = "Contributions and activations from the first layer to the last, with 95% intervals."
    with gallery.draw("depth", caption, columns=len(_PANELS), panel=(3.3, 2.8)) as panels:
        for axes, (metric, title) in zip(panels, _PANELS.items(), strict=True):
            for arm, label in {"codec": "contributions", "activations": "activations"}.items():
                rows = [row for layer in layers for row in layer if (row.arm, row.metric) == (arm, metric)]
                places = range(1, len(rows) + 1)
                axes.plot(places, [row.value for row in rows], "o-", markersize=3, label=label)
                axes.fill_between(places, [row.low for row in rows], [row.high for row in rows], alpha=0.2)
            axes.set(title=title, xlabel="layer")
            axes.locator_params(axis="x", integer=True)
        panels[0].legend()
