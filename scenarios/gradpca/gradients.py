"""Gradients of a classifier's output with respect to the parameters of some layers."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from ...harness import BadInput
from ...harness.methods import ModelInputs, count_of, evaluating, find_blocks, hooked, model_output, rows_of

Reduction = Literal["max", "sum"]
_NOT_LINEAR = (nn.Embedding, nn.EmbeddingBag, nn.LayerNorm, nn.RMSNorm)


def layers_in_order(model: nn.Module, batch: ModelInputs) -> list[str]:
    """Name the linear and convolutional layers as they run. The last is the head."""
    layers, order = {name: each for name, each in model.named_modules() if _is_linear(each)}, list[str]()
    with torch.no_grad(), evaluating(model), hooked(layers, lambda name, _: order.append(name)):
        model_output(model, rows_of(batch, slice(2)))
    if not order:
        raise BadInput("the model runs no linear or convolutional layer.")
    return order


def _is_linear(module: nn.Module) -> bool:
    """Judged by the weight and not by the class, since models such as GPT-2 bring linear layers of their own."""
    weight = getattr(module, "weight", None)
    return isinstance(weight, Tensor) and weight.ndim > 1 and not isinstance(module, _NOT_LINEAR)


def parameter_names(model: nn.Module, layers: Sequence[str], batch: ModelInputs) -> list[str]:
    """Name the parameters of the layers that match, or by default of the last one before the head."""
    chosen = find_blocks(model, layers or layers_in_order(model, batch)[-2:][:1]).values()
    wanted = {id(each) for module in chosen for each in module.parameters()}
    if not (names := [name for name, each in model.named_parameters() if id(each) in wanted]):
        raise BadInput(f"{', '.join(layers)} has no parameters.")
    return names


class Gradients:
    """Of the largest logit or the sum of the logits, in evaluation mode. The model itself is not touched."""

    def __init__(self, model: nn.Module, names: Sequence[str], reduction: Reduction = "max") -> None:
        self.model, self.names, self.reduction = model, list(names), reduction
        # Detached, so that the backward pass stops at the chosen layers.
        self._fixed = {name: each.detach() for name, each in model.named_parameters()}
        if missing := [name for name in names if name not in self._fixed]:
            raise BadInput(f'the model has no parameter "{missing[0]}".')
        self.chosen = {name: self._fixed[name] for name in names}
        self.width = sum(each.numel() for each in self.chosen.values())
        self._vectorised = True

    def summed(self, batch: ModelInputs) -> Tensor:
        """(width,), from one backward pass."""
        chosen = {name: each.detach().requires_grad_() for name, each in self.chosen.items()}
        with torch.enable_grad(), evaluating(self.model):
            if not (scalar := self._scalar(chosen, batch)).requires_grad:
                raise BadInput(f'the output of the model does not depend on "{self.names[0]}".')
            found = torch.autograd.grad(scalar, list(chosen.values()), materialize_grads=True)
        return torch.cat([each.flatten() for each in found]).float()

    def each(self, batch: ModelInputs) -> Tensor:
        """(n, width)"""
        if self._vectorised and isinstance(batch, Tensor | Mapping):
            with suppress(RuntimeError):
                return self._all_at_once(batch)
            # vmap cannot follow a model that branches on its data, as many text models do.
            self._vectorised = False
        return torch.stack([self.summed(rows_of(batch, slice(row, row + 1))) for row in range(count_of(batch))])

    def _all_at_once(self, batch: Tensor | Mapping[str, Tensor]) -> Tensor:
        singles = batch[:, None] if isinstance(batch, Tensor) else {key: each[:, None] for key, each in batch.items()}
        with evaluating(self.model), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")
            found = vmap(grad(self._scalar), in_dims=(None, 0))(self.chosen, singles)
        return torch.cat([each.flatten(1) for each in found.values()], 1).float()

    def _scalar(self, chosen: dict[str, Tensor], batch: ModelInputs) -> Tensor:
        def model(*args: Any, **kwargs: Any) -> Any:
            return functional_call(self.model, self._fixed | chosen, args, kwargs)

        logits = model_output(model, batch)
        return (logits.amax(-1) if self.reduction == "max" else logits).sum()
