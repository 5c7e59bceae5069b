"""Progressive embedding alignment: two forward passes for each batch, with no gradient and no change to the model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ...harness import BadInput
from ...harness.methods import ModelInputs, channel_axis, count_of, evaluating, for_model, hooked, model_output
from .baselines import entropy
from .moments import Alignment, Moments, align, block_weights
from .source import Source, rows_in, unpadded

__all__ = ["PEA", "Source"]

_LEAST_WEIGHT = 1e-3
_SMOOTHING = 0.2
_CROP = 0.9


@dataclass
class _Target:
    moments: Moments
    drift: float | None = None


class PEA:
    """Call it with each batch of a stream, for corrected logits. They depend on the batch's other inputs and on
    earlier batches, until `reset`.

    `momentum` is the rate of the running statistics. All of them are forgotten when the mean entropy exceeds its
    running average by `entropy_jump`, and one block's when its mean moves `drift_jump` times as far as usual: by
    default 2.5 for feature maps and 4 for tokens. `views` adds a crop and a mirror image of each image.
    `weighted=False` corrects every block in full. `gate`, which is not in the paper, leaves a batch uncorrected unless
    a block lies that many times further from the source than clean batches do.
    """

    def __init__(
        self,
        model: nn.Module,
        source: Source,
        *,
        momentum: float = 0.02,
        entropy_jump: float = 1.0,
        drift_jump: float | None = None,
        alignment: Alignment = "covariance",
        weighted: bool = True,
        views: bool = False,
        gate: float | None = None,
    ) -> None:
        modules, device = dict(model.named_modules()), next(model.parameters(), torch.empty(0)).device
        if missing := [name for name in source.moments if name not in modules]:
            raise BadInput(f'the source statistics are of another model: this one has no block "{missing[0]}".')
        if gate is not None and not source.spread:
            raise BadInput("a gate needs source statistics from at least two batches.")
        self._model, self._source, self._blocks = model, source, {name: modules[name] for name in source.moments}
        self._momentum, self._entropy_jump, self._drift_jump = momentum, entropy_jump, drift_jump
        self._alignment: Alignment = alignment
        self._weighted, self._views, self._gate = weighted, views, gate
        self._clean = {
            name: Moments(each.mean.to(device), each.covariance.to(device)) for name, each in source.moments.items()
        }
        self._roots = {name: each.power(0.5, alignment) for name, each in self._clean.items()}
        self.weights: dict[str, float] = {}
        """How strongly each block was corrected in the last batch."""
        self.reset()

    def reset(self) -> None:
        """Forget the stream so far."""
        self._targets: dict[str, _Target] = {}
        self._entropy: float | None = None

    def __call__(self, batch: ModelInputs) -> Tensor:
        batch, count, distances = for_model(batch, self._model), count_of(batch), dict[str, float]()
        batch = _with_views(batch) if self._views else batch
        with torch.no_grad(), evaluating(self._model):
            with hooked(self._blocks, partial(self._measure, batch, distances)):
                logits = model_output(self._model, batch)
            self.weights = block_weights(distances) if self._weighted else dict.fromkeys(distances, 1.0)
            if self._gate is not None and self._source.surprise(distances, count) < self._gate:
                self.weights = dict.fromkeys(distances, 0.0)
                self.reset()
            else:
                active = {name: self._blocks[name] for name, each in self.weights.items() if each >= _LEAST_WEIGHT}
                with hooked(active, partial(self._correct, batch)):
                    logits = model_output(self._model, batch)
        logits = logits.unflatten(0, (-1, count)).mean(0)
        self._watch(float(entropy(logits).mean()))
        return logits

    def _measure(self, batch: ModelInputs, distances: dict[str, float], name: str, output: Tensor) -> None:
        rows, clean = unpadded(rows_in(output, self._source.axis), batch), self._clean[name]
        if rows.shape[1] != len(clean.mean):
            raise BadInput(f'the block "{name}" has {rows.shape[1]} channels, and its source has {len(clean.mean)}.')
        mean = rows.mean(0)
        distances[name] = clean.distance(mean, (rows - mean).square_().mean(0))
        # Refused in the first pass, before it can spoil the running statistics.
        if not math.isfinite(distances[name]):
            raise BadInput(f'the block "{name}" gives NaN or infinity on this batch.')

    def _correct(self, batch: ModelInputs, name: str, output: Tensor) -> Tensor:
        axis, rows, clean = (
            channel_axis(output, self._source.axis),
            rows_in(output, self._source.axis),
            self._clean[name],
        )
        jump = self._drift_jump or (2.5 if output.ndim > 3 else 4.0)
        with torch.autocast(rows.device.type, enabled=False):
            target = self._follow(name, Moments.of(unpadded(rows, batch), clean.group), jump)
            transform = target.power(-0.5, self._alignment) @ self._roots[name]
            moved = align(rows, target.mean, transform, clean.mean, self.weights[name])
        return moved.to(output.dtype).reshape(output.movedim(axis, -1).shape).movedim(-1, axis)

    def _follow(self, name: str, new: Moments, jump: float) -> Moments:
        if (target := self._targets.get(name)) is None:
            self._targets[name] = _Target(new)
            return new
        drift = float((new.mean - target.moments.mean).abs().mean())
        target.drift = _smoothed(target.drift, drift)
        target.moments = new if drift > jump * target.drift else target.moments.towards(new, self._momentum)
        return target.moments

    def _watch(self, uncertainty: float) -> None:
        if self._entropy is not None and uncertainty > self._entropy + self._entropy_jump:
            self.reset()
        self._entropy = _smoothed(self._entropy, uncertainty)


def _smoothed(average: float | None, value: float) -> float:
    return value if average is None else average + _SMOOTHING * (value - average)


def _with_views(batch: ModelInputs) -> Tensor:
    if isinstance(batch, Mapping) or not isinstance(batch, Tensor) or batch.ndim != 4:
        raise BadInput("views need a tensor of images, (n, channels, height, width).")
    height, width = batch.shape[2:]
    top, left = round(height * (1 - _CROP) / 2), round(width * (1 - _CROP) / 2)
    crop = interpolate(batch[..., top : height - top, left : width - left], (height, width), mode="bilinear")
    return torch.cat([batch, crop, batch.flip(3)])
