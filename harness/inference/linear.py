"""Faster linear layers for a CPU."""

import math
from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from .checkpoint import HuggingFaceOptions

# oneDNN chooses the layout of the weights for this many rows of input.
_USUAL_ROWS = 64
_MIXED_CHANNELS = 128


class PackedLinear(nn.Module):
    """The same weights in oneDNN's layout. torch's own layer rearranges them again on every batched call."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _USUAL_ROWS)
        self.bias = layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad:
            # The packed operator has no gradient, which the embedding attack needs.
            return cast(Tensor, _PackedProduct.apply(inputs, self._packed, self.bias))
        return _packed_product(inputs, self._packed, self.bias)


def _packed_product(inputs: Tensor, packed: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, packed, bias, "none", [], "")


class _PackedProduct(torch.autograd.Function):
    """Unpacks one layer's weights at a time on the way back, so that the model is never held twice."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, packed: Tensor, bias: Tensor | None) -> Tensor:
        ctx.packed = packed
        return _packed_product(inputs, packed, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return gradients[0] @ ctx.packed.to_dense(), None, None


class Int8Linear(nn.Module):
    """Rounds each row of the weights, and each token's input, to 8 bits. No token's scale depends on another's.

    A few input channels are far larger than the rest, which would round to nothing beside them. So, as in QuaRot,
    inputs and weights are first turned by the same Hadamard matrix, which spreads those out and keeps the product.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        turn = _hadamard(math.gcd(layer.in_features, _MIXED_CHANNELS))
        self._turn = turn.to(layer.weight.dtype)
        # A few rows at a time, so that the float32 copies stay in the processor's cache.
        parts = (_to_int8(_turned(rows.float(), turn / len(turn))) for rows in layer.weight.detach().split(32))
        weights, scales = zip(*((rounded.to(torch.int8), scale) for rounded, scale in parts), strict=True)
        self._packed = torch.ops.onednn.qlinear_prepack(torch.cat(weights), [_USUAL_ROWS, layer.in_features])
        self._scales = torch.cat(scales).flatten()
        self._zeros = torch.zeros(layer.out_features, dtype=torch.long)
        self.bias = layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        rounded, scales = _to_int8(_turned(inputs, self._turn))
        # oneDNN's fast kernels take unsigned inputs.
        source = (rounded.add_(128).to(torch.uint8), 1.0, 128)
        weights = (self._packed, self._scales, self._zeros)
        outputs = torch.ops.onednn.qlinear_pointwise(*source, *weights, None, 1.0, 0, torch.float32, "none", [], "")
        outputs = outputs.mul_(scales).to(inputs.dtype)
        return outputs if self.bias is None else outputs + self.bias


def check_int8(options: HuggingFaceOptions) -> None:
    if options.quantize == "int8" and not _works(Int8Linear, torch.float32):
        raise options.where("quantize").error(
            "int8 needs a processor with VNNI or AMX, and a build of torch with oneDNN. Remove the setting."
        )


def speed_up_linear(model: PreTrainedModel, options: HuggingFaceOptions) -> None:
    """Replace one layer at a time, so that the weights are never held twice."""
    if model.device.type != "cpu":
        return
    can_pack = _works(PackedLinear, model.dtype)
    for name in [name for name, layer in model.named_modules() if type(layer) is nn.Linear]:
        layer = cast(nn.Linear, model.get_submodule(name))
        if options.quantize == "int8" and layer is not model.get_output_embeddings():
            model.set_submodule(name, Int8Linear(layer))
        elif can_pack:
            model.set_submodule(name, PackedLinear(layer))


def _hadamard(size: int) -> Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix


def _turned(rows: Tensor, turn: Tensor) -> Tensor:
    return (rows.reshape(-1, len(turn)) @ turn).view(rows.shape)


def _to_int8(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return whole numbers from -127 to 127, as floats, and each row's scale."""
    scales = rows.abs().amax(dim=-1, keepdim=True).float().clamp_min_(1e-12) / 127
    return (rows / scales).round_(), scales


def _works(kind: Callable[[nn.Linear], nn.Module], dtype: torch.dtype) -> bool:
    """The operators are private to torch, and missing from some builds and for some processors."""
    # An odd width is not turned, so every value is the largest, and int8 sums overflow on a processor without VNNI.
    layer = nn.Linear(63, 64, bias=False, dtype=dtype).requires_grad_(False)
    layer.weight.fill_(1)
    inputs = torch.ones(2, 63, dtype=dtype)
    try:
        return torch.allclose(kind(layer)(inputs), layer(inputs), rtol=0.02)
    except (AttributeError, RuntimeError):
        return False
