"""Loads, adapts and saves transformers models. No remote code and no pickle is run."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from .._core import BadInput, Origin, describe, digest, replacing
from ..inference import ExampleEncoder, end_tokens_of, quietly
from ..record import Example
from .loop import CPU, fast_dtype
from .replies import TokenPair


def load_part(loader: Any, name: str | Path, named_at: Origin | None = None, **settings: Any) -> Any:
    """Return `loader.from_pretrained(name)`, such as a configuration or a processor. `hf/` before a name is allowed."""
    origin = named_at or Origin()
    plain = str(name).removeprefix("hf/")
    folders = (origin.folder / Path(each).expanduser() for each in (str(name), plain))
    source = next((str(folder) for folder in folders if folder.is_dir()), plain)
    try:
        with quietly():
            return loader.from_pretrained(source, trust_remote_code=False, **settings)
    except Exception as error:
        raise origin.error(
            f'cannot load "{name}", which must be a model on the Hub or a folder that save_pretrained wrote. '
            f"({describe(error).splitlines()[0][:300]})"
        ) from error


def load_model(
    loader: Any,
    name: str | Path,
    device: torch.device,
    named_at: Origin | None = None,
    *,
    dtype: torch.dtype = torch.float32,
    new_head: bool = False,
    **settings: Any,
) -> Any:
    """Return a model in evaluation mode. Weights that the checkpoint lacks are refused, unless `new_head` is set."""
    settings |= {"dtype": dtype, "use_safetensors": True, "output_loading_info": True}
    model, found = load_part(loader, name, named_at, **settings)
    if (missing := sorted(found["missing_keys"])) and not new_head:
        raise (named_at or Origin()).error(
            f'"{name}" lacks {len(missing)} weights of a {type(model).__name__}, such as {missing[0]}.'
        )
    return model.to(device).eval()


def load_tokenizer(name: str | Path, named_at: Origin | None = None) -> Any:
    """One without a padding token pads with its end token."""
    tokenizer = load_part(AutoTokenizer, name, named_at)
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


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


def encoder_for(model: Any, tokenizer: Any) -> ExampleEncoder:
    return ExampleEncoder(tokenizer, end_tokens_of(model.generation_config, tokenizer))


def wanted_pairs(examples: Iterable[Example], encode: ExampleEncoder) -> list[TokenPair]:
    return [(tokens.prompt, tokens.wanted) for tokens in map(encode, examples) if tokens.wanted]


def check_lengths(model: Any, pairs: Sequence[TokenPair]) -> None:
    context = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    longest = max((len(prompt) + len(reply) for prompt, reply in pairs), default=0)
    if context and longest > context:
        raise BadInput(f"an example has {longest} tokens, and the model holds {context}. Shorten or remove it.")


def check_destination(out: Path, source: str | Path) -> None:
    """Saving replaces the folder, so it may hold nothing but an earlier result."""
    if Path(str(source).removeprefix("hf/")).expanduser().resolve().is_relative_to(out.resolve()):
        raise BadInput(f"{out} holds the model to be trained. Write the result to another folder.")
    files = list(out.iterdir()) if out.is_dir() else []
    is_model = (out / "config.json").is_file() and any(each.suffix == ".safetensors" for each in files)
    if out.is_file() or (files and not is_model) or any(each.is_dir() for each in files):
        raise BadInput(f"{out} holds something other than a model, which saving would replace. Name a new folder.")


def weights_digest(model: Any) -> str:
    """Tell one model from another by a sample of each weight, so that a checkpoint is not resumed on the wrong one."""
    tensors = (each.detach().flatten() for each in (*model.parameters(), *model.buffers()))
    samples = (each[:: max(1, len(each) // 16)] for each in tensors)
    return digest([sample.float().tolist() for sample in samples])
