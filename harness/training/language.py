"""Loads, adapts and saves a causal language model."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from .._core import BadInput, Origin, replacing
from .precision import CPU, fast_dtype
from .pretrained import load_model, load_tokenizer, quietly


def load_language_model(
    name: str | Path, device: torch.device = CPU, named_at: Origin | None = None, dtype: torch.dtype | None = None
) -> tuple[Any, Any]:
    """Return the model and its tokenizer.

    The weights are in `fast_dtype`, which suits adapters and generation. To train the weights themselves, or for exact
    algebra on them, ask for float32.
    """
    model = load_model(AutoModelForCausalLM, name, device, named_at, dtype=dtype or fast_dtype(device))
    model.get_output_embeddings().register_forward_pre_hook(_in_one_block)
    return model, load_tokenizer(name, named_at)


def _in_one_block(_: torch.nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
    """Given a slice of the positions, torch would copy a frozen output layer once for each row of the batch."""
    return inputs[0].clone(memory_format=torch.contiguous_format)


def speed_up_training(model: Any) -> None:
    """On a CPU, the backward pass of fused attention in bfloat16 is slower than that of the plain one."""
    if model.device.type == "cpu":
        model.set_attn_implementation("eager")


def with_lora(model: Any, rank: int, *, last_blocks: int | None = None, **settings: Any) -> Any:
    """Add float32 adapters to every linear layer, or to `target_modules`. `settings` are those of `LoraConfig`.

    With `last_blocks`, the earlier blocks stay as they are and need no backward pass.
    """
    from peft import LoraConfig, get_peft_model
    from transformers.pytorch_utils import Conv1D

    linear = {name: each for name, each in model.named_modules() if isinstance(each, torch.nn.Linear | Conv1D)}
    kinds = {name.rpartition(".")[2] for name, each in linear.items() if each is not model.get_output_embeddings()}
    defaults = {"lora_alpha": 2 * rank, "target_modules": sorted(kinds), "task_type": "CAUSAL_LM"}
    defaults["fan_in_fan_out"] = any(isinstance(each, Conv1D) for each in linear.values())
    if last_blocks:
        defaults["layers_to_transform"] = list(range(model.config.get_text_config().num_hidden_layers))[-last_blocks:]
    try:
        return get_peft_model(model, LoraConfig(r=rank, **defaults | settings))
    except ValueError as error:
        raise BadInput(f"cannot add adapters to this model: {error}") from error


def save_language_model(model: Any, tokenizer: Any, folder: Path) -> Path:
    """Write a folder that runs as `hf/FOLDER`. Adapters are merged into the model, in place."""
    merged = model.merge_and_unload() if hasattr(model, "merge_and_unload") else model
    with replacing(folder) as partial, quietly():
        merged.save_pretrained(partial)
        tokenizer.save_pretrained(partial)
    return folder
