"""What a group of channels does: the model without them or with them alone, and what drives them in the input."""

from collections.abc import Generator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ...harness import BadInput
from ...harness.methods import Numbers, as_tensor, channel_axis, find_blocks, hooked
from .contributions import point_at
from .targets import TARGETS, Target, TargetName


def top_channels(weights: Tensor, share: float) -> Tensor:
    """Mark this share of the channels, and at least one, with the largest weights along the last axis."""
    chosen = weights.topk(max(1, round(share * weights.shape[-1]))).indices
    return torch.zeros_like(weights, dtype=torch.bool).scatter_(-1, chosen, True)


@contextmanager
def keeping(model: nn.Module, layer: str, channels: Tensor, axis: int | None = None) -> Generator[None]:
    """Set a layer's other channels to zero. `channels` is a mask, (channels,) or one row for each input of the batch.

    Pass a mode's mask to preserve it, and the mask's inverse to ablate it.
    """
    with hooked(one_layer(model, layer), lambda _, output: output * _spread(channels, output, axis)):
        yield


def input_map(
    model: nn.Module,
    inputs: Numbers,
    layer: str,
    channels: Tensor,
    target: TargetName | Target = "top-logit",
    *,
    baseline: float | Tensor = 0.0,
    axis: int | None = None,
) -> Tensor:
    """Return the inputs less the baseline, times the target's gradient through these channels alone."""
    inputs, layers = as_tensor(inputs).detach().requires_grad_(), one_layer(model, layer)
    point = point_at(model, inputs, layers, TARGETS[target] if isinstance(target, str) else target)
    ((name, output),) = point.outputs.items()
    (gradient,) = torch.autograd.grad(output, inputs, point.gradients[name] * _spread(channels, output, axis))
    return gradient * (inputs.detach() - baseline)


def one_layer(model: nn.Module, layer: str) -> dict[str, nn.Module]:
    if len(found := find_blocks(model, [layer])) > 1:
        raise BadInput(f'"{layer}" names {len(found)} layers, such as {next(iter(found))}. Name one.')
    return found


def _spread(channels: Tensor, output: Tensor, axis: int | None) -> Tensor:
    shape, place = [len(channels) if channels.ndim == 2 else 1] + [1] * (output.ndim - 1), channel_axis(output, axis)
    if channels.shape[-1] != output.shape[place]:
        raise BadInput(f"the mask has {channels.shape[-1]} channels, and the layer has {output.shape[place]}.")
    shape[place] = -1
    return channels.to(output).reshape(shape)
