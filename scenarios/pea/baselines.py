"""The test-time methods that PEA is compared with. Each works on a copy, so the user's model stays as it is."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from ...harness import BadInput
from ...harness.methods import ModelInputs, model_output

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
_NORMS = (*_BATCH_NORMS, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)


def entropy(logits: Tensor) -> Tensor:
    log_probabilities = logits.float().log_softmax(-1)
    return -(log_probabilities.exp() * log_probabilities).sum(-1)


def has_batch_norm(model: nn.Module) -> bool:
    return any(isinstance(module, _BATCH_NORMS) for module in model.modules())


def norm_parameters(model: nn.Module) -> list[nn.Parameter]:
    return [each for module in model.modules() if isinstance(module, _NORMS) for each in module.parameters()]


class BatchStatistics:
    """Normalises with each batch's own statistics in place of those from training."""

    def __init__(self, model: nn.Module) -> None:
        if not has_batch_norm(model):
            raise BadInput("the model has no BatchNorm layer.")
        self._model = _on_batch_statistics(model)

    def __call__(self, batch: ModelInputs) -> Tensor:
        with torch.no_grad():
            return model_output(self._model, batch)


class Tent:
    """Also takes one step for each batch on the normalisation layers' scales and shifts, to lower the entropy."""

    def __init__(self, model: nn.Module, learning_rate: float = 2.5e-4) -> None:
        self._model = _on_batch_statistics(model)
        if not (parameters := norm_parameters(self._model)):
            raise BadInput("the model has no normalisation layer for Tent to train.")
        self._optimizer = torch.optim.SGD([each.requires_grad_() for each in parameters], learning_rate, momentum=0.9)

    def __call__(self, batch: ModelInputs) -> Tensor:
        with torch.enable_grad():
            logits = model_output(self._model, batch)
            entropy(logits).mean().backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        return logits.detach()


def _on_batch_statistics(model: nn.Module) -> nn.Module:
    copy = deepcopy(model).eval().requires_grad_(False)
    for module in copy.modules():
        if isinstance(module, _BATCH_NORMS):
            module.running_mean = module.running_var = None
    return copy
