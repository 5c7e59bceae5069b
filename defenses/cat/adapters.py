"""LoRA on a model's layers and on its input embeddings."""

from typing import Any

import torch
from torch import Tensor

from ...harness._core import suggest
from ...harness.inference import untie
from ...harness.training import with_lora
from .losses import singular_values, updated_gram
from .settings import CatSettings

# One step of Adam moves an embedding by about this many learning rates of its length, whatever the rank and width.
_EMBEDDING_PACE = 3


def adapted(model: Any, settings: CatSettings) -> Any:
    kinds = {name.rpartition(".")[2] for name, _ in model.named_modules()}
    for name in settings.target_modules:
        if name not in kinds:
            raise settings.where("target_modules").error(f'the model has no layer "{name}".{suggest(name, kinds)}')
    untie(model)
    embedding = model.get_input_embeddings()
    path = next(name for name, each in model.named_modules() if each is embedding)
    scale = float(embedding.weight.detach().float().norm(dim=1).mean()) * _EMBEDDING_PACE
    alpha = scale * (settings.embedding_rank / embedding.weight.shape[1]) ** 0.5
    patterns = {"rank_pattern": {path: settings.embedding_rank}, "alpha_pattern": {path: alpha}}
    return with_lora(model, settings.rank, target_modules=[*settings.target_modules, path], **patterns)


class Spectrum:
    """The singular values of an adapted model's input embeddings, with gradients to their adapter."""

    def __init__(self, model: Any) -> None:
        self._layer = model.get_input_embeddings()
        self._base = self._layer.weight.detach().float()
        self._gram = (self._base.T @ self._base).double()

    def __call__(self) -> Tensor:
        layer = self._layer
        left, right = layer.lora_embedding_A["default"].T, layer.lora_embedding_B["default"].T
        return singular_values(updated_gram(self._base, self._gram, left, right * layer.scaling["default"]))


@torch.no_grad()
def spectrum_of(model: Any) -> Tensor:
    """Return the singular values of a plain model's input embeddings, the smallest first."""
    weight = model.get_input_embeddings().weight.float()
    return singular_values(weight.T @ weight)
