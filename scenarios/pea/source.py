"""What a model's blocks give on clean inputs: measured once, and saved."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from ...harness import BadInput
from ...harness.methods import (
    ModelInputs,
    channel_axis,
    check_ran,
    count_of,
    evaluating,
    find_blocks,
    for_model,
    hooked,
    model_output,
)
from ...harness.training import load_tensors, save_tensors
from .moments import Moments

_KIND = "pea-source"


@dataclass(frozen=True)
class Source:
    moments: dict[str, Moments]
    """By the name of the block."""
    spread: dict[str, float]
    """A clean batch of n inputs lies about spread / sqrt(n) from the truth. Empty after a single batch."""
    count: int
    axis: int | None = None

    @classmethod
    def measure(
        cls,
        model: nn.Module,
        clean: Iterable[ModelInputs],
        blocks: Sequence[str] = (),
        *,
        group: int = 32,
        axis: int | None = None,
    ) -> Self:
        """Run the model on batches of clean inputs. `blocks` are patterns such as `stages.*.layers.*`.

        Covariances are kept within groups of `group` channels. Wider groups need far more inputs.
        `axis` is that of the channels, where they are neither first in a feature map nor last in tokens.
        """
        layers, tally, count = find_blocks(model, blocks), _Tally(group, axis), 0
        if len(layers) < 2:
            raise BadInput("PEA weighs blocks against each other, so it needs at least two.")
        with torch.no_grad(), evaluating(model), hooked(layers, tally.add):
            for batch in clean:
                tally.batch, count = for_model(batch, model), count + count_of(batch)
                model_output(model, tally.batch)
        if not count:
            raise BadInput("there are no clean inputs to measure.")
        check_ran(layers, tally.moments)
        return cls(tally.moments, tally.spread(), count, axis)

    def surprise(self, distances: Mapping[str, float], count: int) -> float:
        """The largest ratio of a block's distance to that expected of `count` clean inputs."""
        scale = math.sqrt(1 / count + 1 / self.count)
        return max(distance / max(self.spread[name] * scale, 1e-12) for name, distance in distances.items())

    def save(self, path: Path | str) -> None:
        tensors = {f"{name}/{part}": value for name, each in self.moments.items() for part, value in vars(each).items()}
        settings = {"blocks": list(self.moments), "spread": self.spread, "count": self.count, "axis": self.axis}
        save_tensors(path, _KIND, tensors, settings)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        tensors, settings = load_tensors(path, _KIND)
        moments = {name: Moments(tensors[f"{name}/mean"], tensors[f"{name}/covariance"]) for name in settings["blocks"]}
        return cls(moments, settings["spread"], settings["count"], settings["axis"])


def rows_in(output: Tensor, axis: int | None) -> Tensor:
    """Return each position or token as a row, (n, channels), in at least float32."""
    rows = output.movedim(channel_axis(output, axis), -1).flatten(0, -2)
    return rows.to(torch.promote_types(rows.dtype, torch.float32))


def unpadded(rows: Tensor, batch: ModelInputs) -> Tensor:
    mask = batch.get("attention_mask") if isinstance(batch, Mapping) else None
    return rows[mask.flatten().bool()] if mask is not None and mask.numel() == len(rows) else rows


class _Tally:
    batch: ModelInputs

    def __init__(self, group: int, axis: int | None) -> None:
        self._group, self._axis = group, axis
        self.moments: dict[str, Moments] = {}
        self._rows: dict[str, int] = defaultdict(int)
        self._batches: dict[str, list[tuple[int, Tensor, Tensor]]] = defaultdict(list)

    def add(self, name: str, output: Tensor) -> None:
        rows = unpadded(rows_in(output, self._axis), self.batch)
        with torch.autocast(rows.device.type, enabled=False):
            new = Moments.of(rows, min(self._group, rows.shape[1]))
            self._rows[name] += len(rows)
            self.moments[name] = self.moments.get(name, new).pooled(new, len(rows) / self._rows[name])
        if not new.covariance.isfinite().all():
            raise BadInput(f'the block "{name}" gives NaN or infinity on the clean inputs.')
        self._batches[name].append((count_of(self.batch), new.mean, new.variance.clone()))

    def spread(self) -> dict[str, float]:
        squares = {
            name: [count * self.moments[name].distance(mean, variance) ** 2 for count, mean, variance in each]
            for name, each in self._batches.items()
        }
        return {name: math.sqrt(sum(each) / (len(each) - 1)) for name, each in squares.items() if len(each) > 1}
