"""Loads transformers models, whole or with an adapter. No remote code and no pickle is run."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from .._core import BadInput, Origin, describe, digest, replacing
from ..inference import (
    GB,
    LOADING,
    TEMPLATE_ARGUMENTS,
    Adapter,
    ExampleEncoder,
    Factors,
    base_of,
    end_tokens_of,
    four_bits,
    free_on,
    keep_differentiable,
    quietly,
    tokenizer_source,
    weight_bytes,
)
from ..record import Example
from .adapters import MODEL_FILES
from .hardware import Hardware
from .loop import CPU, fast_dtype
from .replies import TokenPair


@dataclass(frozen=True)
class Source:
    """What `load_model` made a model from. The model keeps it as `loaded_from`."""

    base: str
    """A whole model's folder, or its name on the Hub."""
    revision: str | None
    factors: Factors
    """Of the adapter that was added to it."""


def located(name: str | Path, named_at: Origin | None = None) -> str:
    """Return the folder that a name means, or else the name on the Hub. `hf/` before a name is allowed."""
    plain = str(name).removeprefix("hf/")
    folders = ((named_at or Origin()).folder / Path(each).expanduser() for each in (str(name), plain))
    return next((str(folder.resolve()) for folder in folders if folder.is_dir()), plain)


def load_part(loader: Any, name: str | Path, named_at: Origin | None = None, **settings: Any) -> Any:
    """Return `loader.from_pretrained(name)`, such as a configuration. For an adapter, it is that of its base."""
    source = located(name, named_at)
    if base := base_of(Path(source)):
        source = tokenizer_source(Path(source), base.name) if loader is AutoTokenizer else base.name
        settings["revision"] = base.revision
    try:
        with quietly():
            return loader.from_pretrained(source, trust_remote_code=False, **settings)
    except Exception as error:
        raise (named_at or Origin()).error(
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
    quantize: str | None = None,
    new_head: bool = False,
    **settings: Any,
) -> Any:
    """Return a model in evaluation mode. Weights that the checkpoint lacks are refused, unless `new_head` is set."""
    origin, source = named_at or Origin(), located(name, named_at)
    base, config = base_of(Path(source)), load_part(AutoConfig, name, named_at)
    adapter = base and Adapter.read(Path(source))
    _check_weights(loader, config, name, device, origin, dtype, quantize)
    settings |= {"dtype": dtype, "use_safetensors": True, **LOADING}
    settings |= {"quantization_config": four_bits(dtype), "device_map": device} if quantize else {}
    model, found = load_part(loader, name, named_at, **settings)
    if (missing := sorted(found["missing_keys"])) and not new_head:
        raise origin.error(f'"{name}" lacks {len(missing)} weights of a {type(model).__name__}, such as {missing[0]}.')
    model = model.to(device).eval()
    keep_differentiable(model)
    if adapter:
        adapter.add_to(model)
    whole, revision = base or (source, None)
    model.loaded_from = Source(whole, revision or _commit_of(whole), adapter.factors if adapter else {})
    return model


def _commit_of(name: str) -> str | None:
    """An adapter fits only the weights that it was trained on, and a model on the Hub may get new ones."""
    cached = None if Path(name).is_dir() else try_to_load_from_cache(name, "config.json")
    return Path(cached).parent.name if isinstance(cached, str) else None


def _check_weights(
    loader: Any, config: Any, name: str | Path, device: torch.device, origin: Origin, dtype: torch.dtype, quantize: Any
) -> None:
    """Refuse, before they are downloaded, weights that would not fit."""
    try:
        with torch.device("meta"), quietly():
            outline = loader.from_config(deepcopy(config), dtype=dtype, trust_remote_code=False)
    except ValueError as error:
        raise origin.error(f'cannot load "{name}": {describe(error).splitlines()[0][:300]}') from error
    if (needed := weight_bytes(outline, quantize)) > (free := free_on(device)):
        smaller = "" if quantize else "quantize=nf4 where the scenario has that setting, or "
        raise origin.error(
            f'the weights of "{name}" need {needed / GB:.1f} GB, and {free / GB:.1f} GB is free on the {device.type}. '
            f"Free some, or use {smaller}a smaller model."
        )


def load_tokenizer(name: str | Path, named_at: Origin | None = None, template: Mapping[str, Any] = {}) -> Any:
    """One without a padding token pads with its end token. It keeps `template`, the arguments of its chat template."""
    tokenizer = load_part(AutoTokenizer, name, named_at)
    if template:
        tokenizer.init_kwargs[TEMPLATE_ARGUMENTS] = {**tokenizer.init_kwargs.get(TEMPLATE_ARGUMENTS, {}), **template}
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def load_language_model(
    name: str | Path,
    device: torch.device | Hardware = CPU,
    named_at: Origin | None = None,
    dtype: torch.dtype | None = None,
    *,
    float64: bool = False,
) -> tuple[Any, Any]:
    """Return the model and its tokenizer, on a device or as `Hardware` says. `float64` asks for a device that has it.

    The weights are in `fast_dtype`, which suits adapters and generation. To train the weights themselves, or for exact
    algebra on them, ask for float32.
    """
    hardware, device = (device, device.torch_device(float64)) if isinstance(device, Hardware) else (Hardware(), device)
    dtype = dtype or fast_dtype(device)
    model = load_model(AutoModelForCausalLM, name, device, named_at, dtype=dtype, quantize=hardware.quantize)
    model.get_output_embeddings().register_forward_pre_hook(_in_one_block)
    set_checkpointing(model, hardware)
    return model, load_tokenizer(name, named_at, hardware.template)


def set_checkpointing(model: Any, hardware: Hardware) -> None:
    if not hardware.checkpointing:
        return
    if not model.supports_gradient_checkpointing:
        raise hardware.where("checkpointing").error(f"transformers cannot checkpoint a {type(model).__name__}.")
    model.activation_checkpointing_enable()
    # That also asks for the gradient of the embeddings, which would take the backward pass through the frozen blocks.
    model.disable_input_require_grads()


def _in_one_block(_: torch.nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
    """Given a slice of the positions, torch would copy a frozen output layer once for each row of the batch."""
    return inputs[0].clone(memory_format=torch.contiguous_format)


def speed_up_training(model: Any) -> None:
    """On a CPU, the backward pass of fused attention in bfloat16 is slower than that of the plain one."""
    if model.device.type == "cpu":
        model.set_attn_implementation("eager")


def save_language_model(model: Any, tokenizer: Any, folder: Path) -> Path:
    """Write a whole model, which needs no base. Adapters are merged into it, in place."""
    if getattr(model, "is_loaded_in_4bit", False):
        raise BadInput("an adapter cannot be merged into 4-bit weights. Load the model without quantize.")
    merged = model.merge_and_unload() if hasattr(model, "merge_and_unload") else model
    with replacing(folder, stale=MODEL_FILES) as partial, quietly():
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


def weights_digest(model: Any) -> str:
    """Tell one model from another by a sample of each weight, so that a checkpoint is not resumed on the wrong one."""
    tensors = (each.detach().flatten() for each in (*model.parameters(), *model.buffers()))
    samples = (each[:: max(1, len(each) // 16)] for each in tensors)
    return digest([sample.float().tolist() for sample in samples])
