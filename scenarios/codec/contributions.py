"""Signed contributions of each channel of a model's layers to its output."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import torch
from torch import Tensor, nn

from ...harness import BadInput
from ...harness.methods import (
    Numbers,
    as_tensor,
    batches,
    channel_axis,
    check_ran,
    evaluating,
    find_blocks,
    hooked,
    model_output,
)
from ...harness.training import StepReport, load_tensors, save_tensors, silent
from .targets import TARGETS, Target, TargetName

Rule = Literal["path", "gradient", "unit-gradient"]
_KIND = "codec-contributions"


@dataclass(frozen=True)
class Contributions:
    """Of one layer. Each is (inputs, channels), summed over positions after the signs were parted."""

    positive: Tensor
    negative: Tensor
    """Zero or less."""
    activations: Tensor
    """The positive part of the layer's output, for comparison."""
    change: Tensor
    """(inputs,): the target at the input less that at the baseline. Zero unless the rule is `path`."""

    @property
    def net(self) -> Tensor:
        return self.positive + self.negative

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    def save(self, path: Path | str) -> None:
        save_tensors(path, _KIND, vars(self))

    @classmethod
    def load(cls, path: Path | str) -> Self:
        return cls(**load_tensors(path, _KIND)[0])


@dataclass(frozen=True)
class Point:
    """The layers' outputs and the target's gradients with respect to them, at one batch of inputs."""

    outputs: dict[str, Tensor]
    gradients: dict[str, Tensor]
    final: Tensor
    value: Tensor


def contributions(
    model: nn.Module,
    inputs: Numbers,
    layers: Sequence[str] = (),
    *,
    target: TargetName | Target = "top-logit",
    rule: Rule = "path",
    steps: int = 10,
    baseline: float | Tensor = 0.0,
    axis: int | None = None,
    batch_size: int = 16,
    report: StepReport = silent,
) -> dict[str, Contributions]:
    """Return the contributions by the name of the layer. `layers` are patterns; by default, the model's blocks.

    `path` walks the input from `baseline` in `steps`, and adds up each unit's change times its gradient, so that a
    layer which all paths cross sums to the target's change. `gradient` is activation times gradient, in one pass, and
    `unit-gradient` scales each input's gradient to length 1 first. `axis` is that of the channels.
    To choose channels for `keeping`, use one of those two: they measure from zero, which is what it sets a channel to.
    """
    inputs = as_tensor(inputs)
    if not len(inputs) or not inputs.is_floating_point() or steps < 1:
        raise BadInput("contributions need at least one step, and at least one input of floating-point numbers.")
    chosen, aim, parts = find_blocks(model, layers), TARGETS[target] if isinstance(target, str) else target, []
    for batch in batches(inputs, batch_size, model):
        assert isinstance(batch, Tensor)
        end = point_at(model, batch, chosen, aim)
        if rule == "path":
            units, change = _walk(model, batch, torch.as_tensor(baseline).to(batch), chosen, aim, end, steps)
        else:
            units, change = _at_once(end, rule), torch.zeros(len(batch))
        parts.append({name: _by_channel(units[name], end.outputs[name].detach(), change, axis) for name in chosen})
        report(len(parts), math.ceil(len(inputs) / batch_size))
    return {name: Contributions.joined(part[name] for part in parts) for name in chosen}


def point_at(
    model: nn.Module, inputs: Tensor, layers: Mapping[str, nn.Module], target: Target, final: Tensor | None = None
) -> Point:
    """The outputs keep their graph only if `inputs` already asks for gradients."""
    outputs: dict[str, Tensor] = {}

    def record(name: str, output: Tensor) -> Tensor:
        if name in outputs:
            raise BadInput(f'the model calls the layer "{name}" twice. Name one that it calls once.')
        outputs[name] = output if output.requires_grad else output.detach().requires_grad_()
        # What follows may work in place, as a ReLU often does.
        return outputs[name].clone()

    with torch.enable_grad(), evaluating(model), hooked(layers, record):
        logits = model_output(model, inputs)
        check_ran(layers, outputs)
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        final = logits.detach() if final is None else final
        value, keep = target(logits, final), inputs.requires_grad
        found = torch.autograd.grad(value.sum(), list(outputs.values()), retain_graph=keep, materialize_grads=True)
    kept = {name: (each if keep else each.detach()).to(logits.dtype) for name, each in outputs.items()}
    return Point(
        kept, {name: each.to(logits.dtype) for name, each in zip(outputs, found, strict=True)}, final, value.detach()
    )


def _walk(
    model: nn.Module,
    inputs: Tensor,
    start: Tensor,
    layers: dict[str, nn.Module],
    target: Target,
    end: Point,
    steps: int,
) -> tuple[dict[str, Tensor], Tensor]:
    """The trapezoid rule, from the input back to the baseline, since the input decides what the target is."""
    units, later = {name: torch.zeros_like(each) for name, each in end.gradients.items()}, end
    for step in reversed(range(steps)):
        here = point_at(model, start.lerp(inputs.detach(), step / steps), layers, target, end.final)
        for name, total in units.items():
            moved = later.outputs[name].detach() - here.outputs[name]
            total.addcmul_(later.gradients[name] + here.gradients[name], moved, value=0.5)
        later = here
    return units, end.value - later.value


def _at_once(point: Point, rule: Rule) -> dict[str, Tensor]:
    def scaled(gradient: Tensor) -> Tensor:
        return (
            nn.functional.normalize(gradient.flatten(1)).view(gradient.shape) if rule == "unit-gradient" else gradient
        )

    return {name: each.detach() * scaled(point.gradients[name]) for name, each in point.outputs.items()}


def _by_channel(units: Tensor, output: Tensor, change: Tensor, axis: int | None) -> Contributions:
    def summed(values: Tensor) -> Tensor:
        return values.movedim(channel_axis(output, axis), -1)[:, None].flatten(1, -2).sum(1).cpu()

    found = Contributions(summed(units.relu()), summed(units.clamp(max=0)), summed(output.relu()), change.cpu())
    if not found.net.isfinite().all():
        raise BadInput("the model's gradients hold NaN or infinity.")
    return found
