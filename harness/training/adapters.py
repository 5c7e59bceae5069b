"""Adds LoRA adapters to a model, and saves them as a folder that PEFT and `hf/` read."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import nn
from transformers.pytorch_utils import Conv1D

from .._core import BadInput, replacing
from ..inference import ADAPTER_SETTINGS, ADAPTER_WEIGHTS, Factors, base_of, quietly

MODEL_FILES = ("config.json", "generation_config.json", "model*.safetensors*", ADAPTER_SETTINGS, ADAPTER_WEIGHTS)
"""Globs for what goes when an adapter replaces a whole model, or the other way round."""


def with_lora(model: Any, rank: int, *, last_blocks: int | None = None, **settings: Any) -> Any:
    """Add float32 adapters to every linear layer, or to `target_modules`. `settings` are those of `LoraConfig`.

    With `last_blocks`, the earlier blocks stay as they are and need no backward pass.
    """
    from peft import LoraConfig, get_peft_model

    linear = {name: each for name, each in model.named_modules() if isinstance(each, nn.Linear | Conv1D)}
    kinds = {name.rpartition(".")[2] for name, each in linear.items() if each is not model.get_output_embeddings()}
    defaults = {"lora_alpha": 2 * rank, "target_modules": sorted(kinds), "task_type": "CAUSAL_LM"}
    defaults["fan_in_fan_out"] = any(isinstance(each, Conv1D) for each in linear.values())
    if last_blocks:
        defaults["layers_to_transform"] = list(range(model.config.get_text_config().num_hidden_layers))[-last_blocks:]
    try:
        return get_peft_model(model, LoraConfig(r=rank, **defaults | settings))
    except ValueError as error:
        raise BadInput(f"cannot add adapters to this model: {error}") from error


def lora_factors(model: Any) -> Factors:
    """Return those of the adapters that `with_lora` added."""
    factors: Factors = {}
    for name, layer in model.named_modules():
        if getattr(layer, "lora_A", None):
            b, a = layer.lora_B["default"].weight, layer.lora_A["default"].weight
        elif getattr(layer, "lora_embedding_A", None):
            b, a = layer.lora_embedding_B["default"], layer.lora_embedding_A["default"]
        else:
            continue
        factors[name.removeprefix("base_model.model.")] = b.detach() * layer.scaling["default"], a.detach()
    return factors


def save_adapter(model: Any, tokenizer: Any, folder: Path, factors: Factors | None = None) -> Path:
    """Write `factors`, or else the model's LoRA adapters, as a folder that runs as `hf/FOLDER`.

    The model must come from `load_model`. If that was given an adapter, the result includes it, and has the same base.
    """
    check_destination(folder, model.loaded_from.base)
    with replacing(folder, stale=MODEL_FILES) as partial:
        write_adapter(model, tokenizer, partial, factors)
    return folder


def write_adapter(model: Any, tokenizer: Any, folder: Path, factors: Factors | None = None) -> None:
    """`save_adapter` into a draft, for a caller that adds files of its own."""
    source = model.loaded_from
    joined = _joined(source.factors, lora_factors(model) if factors is None else factors)
    rank = max((len(a) for _, a in joined.values()), default=1)
    plain = model.get_base_model() if hasattr(model, "get_base_model") else model
    tensors = {}
    for name, (b, a) in joined.items():
        key = "lora_embedding_{}" if plain.get_submodule(name) is plain.get_input_embeddings() else "lora_{}.weight"
        tensors |= {f"base_model.model.{name}.{key.format(side)}": each for side, each in (("A", a), ("B", b))}
    # With alpha equal to the rank, every layer's scale is 1.
    lower = {name: len(a) for name, (_, a) in joined.items() if len(a) < rank}
    settings = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM" if plain.can_generate() else None,
        "base_model_name_or_path": source.base,
        "revision": source.revision,
        "r": rank,
        "lora_alpha": rank,
        "rank_pattern": lower,
        "alpha_pattern": lower,
        "target_modules": sorted(joined),
        "fan_in_fan_out": any(isinstance(each, Conv1D) for each in plain.modules()),
    }
    with quietly():
        tokenizer.save_pretrained(folder)
    (folder / ADAPTER_SETTINGS).write_text(json.dumps(settings, indent=2))
    save_file(tensors, folder / ADAPTER_WEIGHTS, {"format": "pt", "dtype": str(model.dtype).removeprefix("torch.")})


def _joined(*adapters: Factors) -> Factors:
    """Factors that stand side by side add their products."""
    joined: Factors = {}
    for name in dict.fromkeys(name for factors in adapters for name in factors):
        left, right = zip(*(map(torch.Tensor.cpu, each[name]) for each in adapters if name in each), strict=True)
        joined[name] = torch.cat(left, dim=1).float(), torch.cat(right).float()
    return joined


def check_destination(out: Path, source: str | Path) -> None:
    """Saving replaces the folder, so it may hold nothing but an earlier result."""
    start = Path(str(source).removeprefix("hf/")).expanduser()
    needed = [start, Path(base.name)] if (base := base_of(start)) else [start]
    if any(each.resolve().is_relative_to(out.resolve()) for each in needed):
        raise BadInput(f"{out} holds the model to be trained. Write the result to another folder.")
    files = list(out.iterdir()) if out.is_dir() else []
    has_settings = (out / "config.json").is_file() or (out / ADAPTER_SETTINGS).is_file()
    is_model = has_settings and any(each.suffix == ".safetensors" for each in files)
    if out.is_file() or (files and not is_model) or any(each.is_dir() for each in files):
        raise BadInput(f"{out} holds something other than a model, which saving would replace. Name a new folder.")
