"""Chooses each class's channels on training images, and removes or keeps them on test images."""

import json
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor, nn

from ...harness import Metric
from ...harness.methods import Gallery, Images, all_outputs, exact, mean_of, plain_label, share_of
from ...harness.training import mixed_precision
from .contributions import Contributions
from .interventions import input_map, keeping, top_channels
from .method import CodecExperiment
from .modes import Modes, explained
from .trends import class_correlations, class_means, correlation

_MAPS = 8


class Ablation(BaseModel):
    """One arm's results. The accuracies are by share, and then by test image."""

    rows: list[Metric]
    weights: list[list[float]]
    ablated: dict[float, list[bool]]
    preserved: dict[float, list[bool]]


class ModeStudy:
    def __init__(
        self,
        settings: CodecExperiment,
        model: nn.Module,
        layer: str,
        images: tuple[Images, Images],
        measure: Callable[[str, Images], Contributions],
        progress: Callable[[str, int, int], None],
        seed: int,
    ) -> None:
        self._settings, self._model, self._layer, self._seed = settings, model, layer, seed
        self._measure, self._progress, (self._train, self._test) = measure, progress, images
        self._classes = self._train.labels.unique()
        self._own = torch.searchsorted(self._classes, self._test.labels)
        self._device = next(model.parameters()).device

    @cached_property
    def _found(self) -> tuple[Contributions, Contributions]:
        return self._measure("training", self._train), self._measure("test", self._test)

    def ablation(self, arm: str, folder: Path) -> Ablation:
        settings, (weights, metrics) = self._settings, self._weights(arm, folder)
        shares, ablated, preserved = sorted({settings.share, *settings.curve}), {}, {}
        for share in shares:
            masks = top_channels(weights, share)[self._own]
            ablated[share], preserved[share] = self.correct(~masks), self.correct(masks)
            self._progress(f"removing channels, {arm}, seed {self._seed}", len(ablated), len(shares))
        masks, count = top_channels(weights, settings.share), len(self._classes)
        others = (self._own + torch.randint(1, count, self._own.shape, generator=self._generator())) % count
        names = [self._train.classes[label] for label in self._classes]
        channels = {name: mask.nonzero()[:, 0].tolist() for name, mask in zip(names, masks, strict=True)}
        (folder / "channels.json").write_text(json.dumps({"version": 1, "layer": self._layer, "channels": channels}))
        mistaken = self._predicted(masks[others]) == self._classes[others]
        metrics = [
            share_of(arm, "other_class_accuracy", self.correct(~masks[others])),
            share_of(arm, "mistaken_for_preserved", mistaken.tolist()),
            *metrics,
        ]
        return Ablation(rows=metrics, weights=weights.tolist(), ablated=ablated, preserved=preserved)

    def correct(self, masks: Tensor | None = None) -> list[bool]:
        return (self._predicted(masks) == self._test.labels).tolist()

    def _predicted(self, masks: Tensor | None) -> Tensor:
        """The class given to each test image when it keeps only the channels of its own mask."""
        size, logits = self._settings.batch_size, list[Tensor]()
        with mixed_precision(self._device):
            if masks is None:
                return all_outputs(self._model, self._test.pixels, size).argmax(1)
            for pixels, mask in zip(self._test.pixels.split(size), masks.split(size), strict=True):
                with keeping(self._model, self._layer, mask, self._settings.channel_axis):
                    logits.append(all_outputs(self._model, pixels, size))
        return torch.cat(logits).argmax(1)

    def _generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(self._seed)

    def _weights(self, arm: str, folder: Path) -> tuple[Tensor, list[Metric]]:
        """How much each channel belongs to each class, (classes, channels)."""
        train, test = (each.activations if arm == "activations" else each.positive for each in self._found)
        if arm == "random-channels":
            return torch.rand(len(self._classes), train.shape[1], generator=self._generator()), []
        if arm == "class-mean":
            return class_means(train, self._train.labels, self._classes), []
        dictionary, load = self._factorised(train) if arm == "nmf" else self._autoencoded(arm, train, folder)
        known, new = load(train), load(test)
        best = class_correlations(known, self._train.labels, self._classes).argmax(1)
        indicators = (self._test.labels == self._classes[:, None]).float()
        return dictionary[best], [
            mean_of(arm, "class_correlation", correlation(new.T[best], indicators).tolist()),
            exact(arm, "reconstruction_r2", explained(test, new @ dictionary)),
            exact(arm, "live_modes", int(known.any(0).sum())),
        ]

    def _autoencoded(self, arm: str, rows: Tensor, folder: Path) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        settings = self._settings
        modes = Modes.fit(
            rows.to(self._device),
            settings.modes,
            threshold=settings.THRESHOLD,
            steps=settings.mode_steps,
            learning_rate=settings.learning_rate,
            seed=self._seed,
            report=partial(self._progress, f"modes, {arm}, seed {self._seed}"),
        ).cpu()
        modes.save(folder / "modes.safetensors")
        return modes.dictionary, modes.loadings

    def _factorised(self, rows: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        nmf = NMF(min(2 * len(self._classes), *rows.shape), random_state=self._seed)  # pyright: ignore[reportArgumentType]

        def quietly(step: Callable[[np.ndarray], np.ndarray], rows: Tensor) -> Tensor:
            # It stops after 200 rounds, and `reconstruction_r2` says how far it got.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                return torch.from_numpy(step(rows.numpy()))

        quietly(nmf.fit_transform, rows)
        return torch.from_numpy(nmf.components_), partial(quietly, nmf.transform)

    def draw_maps(self, gallery: Gallery, ablation: Ablation) -> None:
        settings, rows = self._settings, [int((self._own == each).nonzero()[0]) for each in self._own.unique()[:_MAPS]]
        images, masks = (
            self._test.take(torch.tensor(rows)),
            top_channels(torch.tensor(ablation.weights), settings.share),
        )
        pixels, masks = images.pixels.to(self._device), masks[self._own[rows]]
        maps = (
            input_map(
                self._model,
                pixels,
                self._layer,
                masks,
                settings.target,
                baseline=settings.baseline,
                axis=settings.channel_axis,
            )
            .sum(1)
            .cpu()
        )
        caption = "Test images, and the pixels that raise (red) or lower the target through their class's mode."
        with gallery.draw("maps", caption, 2, len(rows), panel=(1.2, 1.3)) as panels:
            for column, (image, label, found) in enumerate(zip(images.pixels, images.labels, maps, strict=True)):
                reach = float(found.abs().flatten().quantile(0.99)) or 1
                panels[column].imshow(image.expand(3, -1, -1).movedim(0, 2).numpy())
                panels[column].set_title(plain_label(images.classes[label], 14))
                panels[column + len(rows)].imshow(found.numpy(), cmap="RdBu_r", vmin=-reach, vmax=reach)
            for axes in panels:
                axes.set_axis_off()


def ablation_metrics(arm: str, found: dict[str, Ablation], share: float) -> list[Metric]:
    own = found[arm]
    rows = [
        share_of(arm, "ablated_accuracy", own.ablated[share]),
        share_of(arm, "preserved_accuracy", own.preserved[share]),
    ]
    if arm == "codec" and "activations" in found:
        gap = np.subtract(own.ablated[share], found["activations"].ablated[share], dtype=float)
        rows.append(mean_of(arm, "ablated_gap_to_activations", gap))
    return rows + own.rows


def draw_ablation(gallery: Gallery, by_seed: list[dict[str, Ablation]], intact: float) -> None:
    caption = "Accuracy on a class when its channels are removed, or kept alone. The dashed line is the intact model."
    with gallery.draw("ablation", caption, columns=2) as panels:
        for axes, kind, verb in zip(panels, ("ablated", "preserved"), ("removed", "kept"), strict=True):
            for arm, first in by_seed[0].items():
                curve = np.mean([list(getattr(seed[arm], kind).values()) for seed in by_seed], (0, 2))
                axes.plot([100 * share for share in first.ablated], curve, "o-", label=arm)
            axes.axhline(intact, color="grey", linestyle="--")
            axes.set(xlabel=f"% of channels {verb}", ylabel="accuracy", ylim=(-0.03, 1.03))
        panels[1].legend(loc="center left", bbox_to_anchor=(1, 0.5))
