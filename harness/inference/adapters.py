"""LoRA adapters in PEFT's format: reading a folder, and adding what it holds to its base model."""

import json
import math
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from .._core import BadInput
from .checkpoint import ADAPTER_SETTINGS, ADAPTER_WEIGHTS

Factors = dict[str, tuple[Tensor, Tensor]]
"""By a layer's name: B [out, rank] and A [rank, in], whose product is the change of its weights."""

_FACTOR = re.compile(r"base_model\.model\.(.+)\.lora_(?:embedding_)?([AB])(?:\.weight)?")
# PEFT's other options make a variant of LoRA, which computes something else from the same tensors.
_PLAIN_OPTIONS = {
    *("peft_type", "peft_version", "task_type", "auto_mapping", "inference_mode", "base_model_name_or_path"),
    *("revision", "r", "rank_pattern", "lora_alpha", "alpha_pattern", "use_rslora", "lora_dropout", "bias"),
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "fan_in_fan_out"),
    *("init_lora_weights", "megatron_core", "qalora_group_size"),
}
_MERGE = "Merge the adapter into its base model with PEFT, and save that."


@dataclass(frozen=True)
class Adapter:
    folder: Path
    factors: Factors
    dtype: torch.dtype | None
    """Of the model that Tiltyard trained it on."""

    @classmethod
    def read(cls, folder: Path) -> "Adapter":
        settings = json.loads((folder / ADAPTER_SETTINGS).read_bytes())
        if variant := _variant(settings):
            raise BadInput(f"{folder} is not plain LoRA, because of its {variant}. {_MERGE}")
        if not (folder / ADAPTER_WEIGHTS).is_file():
            raise BadInput(f"{folder} has no {ADAPTER_WEIGHTS}. Pickled weights are not read, since they can run code.")
        sides: dict[str, dict[str, Tensor]] = {"A": {}, "B": {}}
        with safe_open(folder / ADAPTER_WEIGHTS, "pt") as file:
            keys, dtype = file.keys(), (file.metadata() or {}).get("dtype")
            for key in keys:
                if not (found := _FACTOR.fullmatch(key)):
                    raise BadInput(f"{folder} is not plain LoRA, because it holds {key}. {_MERGE}")
                sides[found[2]][found[1]] = file.get_tensor(key).to(torch.float32, copy=True)
        if sides["A"].keys() != sides["B"].keys() or (settings.get("target_modules") and not keys):
            raise BadInput(f"{folder / ADAPTER_WEIGHTS} lacks some of the adapter's weights.")
        factors = {name: (sides["B"][name] * _scale(settings, name, len(a)), a) for name, a in sides["A"].items()}
        return cls(folder, factors, getattr(torch, dtype) if dtype else None)

    @torch.no_grad()
    def add_to(self, model: Any) -> None:
        """Change the weights in place. Quantized ones would round the change away, so it is added to their output."""
        layers = dict(model.named_modules())
        for name, (b, a) in self.factors.items():
            layer: Any = layers.get(name)
            if sizes_of(layer) != (len(b), a.shape[1]):
                raise BadInput(f"{self.folder} was trained on another model: its base has no layer {name} that fits.")
            if layer in (model.get_input_embeddings(), model.get_output_embeddings()):
                untie(model)
            b, a = b.to(model.device), a.to(model.device)
            if layer.weight.dtype == model.dtype:
                (layer.weight if isinstance(layer, nn.Linear) else layer.weight.T).add_(b @ a)
            else:
                layer.register_forward_hook(partial(_with_change, b, a))


def sizes_of(layer: nn.Module | None) -> tuple[int, int] | None:
    """Return the outputs and inputs of a layer that can have an adapter."""
    match layer:
        case nn.Linear():
            return layer.out_features, layer.in_features
        case Conv1D() | nn.Embedding():
            return layer.weight.shape[1], layer.weight.shape[0]
        case _:
            return None


def _with_change(b: Tensor, a: Tensor, _layer: nn.Module, inputs: tuple[Tensor, ...], outputs: Tensor) -> Tensor:
    return outputs + inputs[0].to(outputs.dtype) @ a.T.to(outputs.dtype) @ b.T.to(outputs.dtype)


def _variant(settings: dict[str, Any]) -> str | None:
    if settings.get("peft_type") != "LORA":
        return "peft_type"
    # The other ways to start, such as PiSSA, change the base model too.
    if settings.get("init_lora_weights", True) not in (True, False, "gaussian"):
        return "init_lora_weights"
    return next((key for key, value in settings.items() if value and key not in _PLAIN_OPTIONS), None)


def _scale(settings: dict[str, Any], name: str, rank: int) -> float:
    patterns = (settings.get("alpha_pattern") or {}).items()
    alpha = next((each for key, each in patterns if re.fullmatch(rf"(.*\.)?({key})", name)), settings["lora_alpha"])
    return alpha / (math.sqrt(rank) if settings.get("use_rslora") else rank)


def untie(model: Any) -> None:
    """Otherwise a change of the embeddings would also change the output layer, which trained without it."""
    head = model.get_output_embeddings()
    if head is not None and head.weight is model.get_input_embeddings().weight:
        head.weight = nn.Parameter(head.weight.detach().clone(), head.weight.requires_grad)
        for config in (model.config, model.config.get_text_config()):
            config.tie_word_embeddings = False
