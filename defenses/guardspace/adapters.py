"""The adapters, and their merge."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ...harness import BadInput
from ...harness.inference import Factors
from .calibration import Subspaces, weight_of


class GuardedLinear(nn.Module):
    """y = W x + (B A - B0 A0) P x, with P = I - QQ'. Only A and B train.

    This is the paper's W' x + B A P x with W' = W - B0 A0 P. W stays whole, since W' would be rounded in bfloat16.
    """

    first_a: Tensor
    first_b: Tensor
    used: Tensor

    def __init__(self, base: nn.Module, found: Subspaces, *, initialise: bool, project: bool) -> None:
        super().__init__()
        self.base = base
        device = base.get_parameter("weight").device
        a = found.a if initialise else nn.init.kaiming_uniform_(torch.empty(found.a.shape), math.sqrt(5))
        b = found.b if initialise else torch.zeros_like(found.b)
        for name, tensor in (("first_a", a), ("first_b", b), ("used", found.used if project else found.used[:, :0])):
            self.register_buffer(name, tensor.to(device), persistent=False)
        self.a, self.b = (nn.Parameter(each.contiguous().clone()) for each in (self.first_a, self.first_b))

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.base(inputs)
        # In bfloat16, rounding would let the largest protected directions through.
        with torch.autocast(inputs.device.type, enabled=False):
            b, a = self.factors(torch.float32)
            return outputs + (inputs.float() @ a.T @ b.T).to(outputs.dtype)

    def factors(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Return [out, 2 rank] and [2 rank, in], whose product is the change of the weights."""
        a, used = torch.cat([self.a, self.first_a]).to(dtype), self.used.to(dtype)
        return torch.cat([self.b, -self.first_b], dim=1).to(dtype), a - a @ used @ used.T


def add_adapters(model: Any, subspaces: dict[str, Subspaces], *, initialise: bool = True, project: bool = True) -> Any:
    """Freeze the model and add adapters, in place. It then suits any trainer. With neither flag, this is LoRA."""
    model.requires_grad_(False)
    for name, found in subspaces.items():
        model.set_submodule(
            name, GuardedLinear(model.get_submodule(name), found, initialise=initialise, project=project)
        )
    return model


@torch.no_grad()
def guarded_factors(model: Any) -> Factors:
    """Return the adapters as plain LoRA of twice the rank, with the projectors folded in."""
    layers = ((name, layer) for name, layer in model.named_modules() if isinstance(layer, GuardedLinear))
    return {name: layer.factors(torch.float64) for name, layer in layers}


@torch.no_grad()
def merge(model: Any) -> Any:
    """Fold the adapters, projectors included, into the weights, in place. What is left is a plain model."""
    if getattr(model, "is_quantized", False):
        raise BadInput(
            "adapters cannot be merged into quantized weights. Train with fine_tune, which saves them apart."
        )
    for name, layer in list(model.named_modules()):
        if isinstance(layer, GuardedLinear):
            weight, (b, a) = weight_of(layer.base), layer.factors(torch.float64)
            weight.copy_(weight.double() + b @ a)
            model.set_submodule(name, layer.base)
    return model
