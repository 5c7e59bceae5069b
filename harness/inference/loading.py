"""Turns a checkpoint into a model that is ready to serve."""

import sys
from collections.abc import Generator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from threading import Event
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig, PreTrainedModel
from transformers.utils import logging

from .._core import BadInput, describe
from .adapters import Adapter
from .attention import pooled_bytes_per_token
from .chat import ChatFormat, end_tokens_of
from .checkpoint import Checkpoint, HuggingFaceOptions
from .decoding import BatchDecoder, PlainDecoder, Sampler
from .devices import GB, choose_device, choose_dtype, four_bits, free_on, keep_differentiable, weight_bytes
from .embedding_attack import Aim, PerturbingDecoder
from .engine import Decoders, Loaded, Stopped
from .linear import check_int8, speed_up_linear

LOADING: dict[str, Any] = {"output_loading_info": True, "use_kernels": False}
"""By default, transformers fetches compiled code from the Hub and runs it in place of a model's layers."""
_CPU_CACHE_BYTES = int(1.6 * GB)
_WORKING_BYTES = int(0.3 * GB)


def load(checkpoint: Checkpoint, options: HuggingFaceOptions, stop: Event) -> Loaded:
    try:
        return _load(checkpoint, options, stop)
    except (BadInput, Stopped):
        raise
    except Exception as error:
        raise BadInput(f"cannot load {checkpoint.label}: {describe(error).splitlines()[0]}") from error


def _load(checkpoint: Checkpoint, options: HuggingFaceOptions, stop: Event) -> Loaded:
    device = choose_device(options)
    check_int8(options)
    whole, adapter_folder = checkpoint.split()
    adapter = adapter_folder and Adapter.read(adapter_folder)
    folder = whole.fetch_settings()
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    dtype = choose_dtype(options, device, (adapter and adapter.dtype) or config.dtype)
    with torch.device("meta"):
        outline = AutoModelForCausalLM.from_config(deepcopy(config), dtype=dtype, trust_remote_code=False)
    cache_bytes = _check_memory(checkpoint.label, outline, device, options)
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_source(adapter_folder, folder), trust_remote_code=False)
    packing = {"quantization_config": four_bits(dtype)} if options.quantize == "nf4" else {}
    model = _read_model(outline, whole.fetch_weights(folder), device, stop, packing)
    keep_differentiable(model)
    if adapter:
        adapter.add_to(model)
    is_saved = (folder / "generation_config.json").is_file()
    declared = GenerationConfig.from_pretrained(folder) if is_saved else GenerationConfig.from_model_config(config)
    end_tokens = set(end_tokens_of(declared, tokenizer))
    # Penalties and sampling settings in the checkpoint would make the two decoders differ.
    model.generation_config = GenerationConfig(eos_token_id=sorted(end_tokens) or None, pad_token_id=0)
    _stop_between_layers(model, stop)
    chat = ChatFormat(tokenizer, end_tokens, keep_as_text=options.special_tokens == "text", arguments=options.template)
    context = getattr(config.get_text_config(), "max_position_embeddings", None) or sys.maxsize
    plain = model, Sampler(options.temperature, options.top_p), end_tokens
    token_bytes = pooled_bytes_per_token(model)
    speed_up_linear(model, options)
    usual = BatchDecoder(*plain, cache_bytes, token_bytes) if token_bytes else PlainDecoder(*plain)
    pushing = PerturbingDecoder(*plain)
    decoders = Decoders(usual, pushing, lambda own: own.decoder(model, tokenizer, end_tokens, cache_bytes))
    return Loaded(chat, context, decoders, Aim(tokenizer, end_tokens), chat.reads_calls())


def tokenizer_source(adapter: Path | None, base: Path | str) -> Path | str:
    """PEFT alone saves no tokenizer with an adapter."""
    return adapter if adapter and (adapter / "tokenizer_config.json").is_file() else base


def _check_memory(label: str, outline: PreTrainedModel, device: torch.device, options: HuggingFaceOptions) -> int:
    """Refuse a model that would not fit, and return the bytes for its cache."""
    # On a CPU, a head that is tied to the embeddings becomes a copy of them.
    weights = weight_bytes(outline, options.quantize, untied=device.type == "cpu")
    free = free_on(device)
    if options.cache_gb:
        cache = int(options.cache_gb * GB)
    else:
        cache = max(0, free - weights) // 4 if device.type == "cuda" else _CPU_CACHE_BYTES
        cache = min(cache, max(4 * weights, GB // 100))
    needed = weights + cache + _WORKING_BYTES
    if needed > free:
        smaller = "params: {dtype: bfloat16} to halve the weights, " if outline.dtype == torch.float32 else ""
        smaller += "params: {quantize: nf4}, " if device.type == "cuda" and not options.quantize else ""
        raise BadInput(
            f"{label} needs {needed / GB:.1f} GB of free memory on the {device.type} ({weights / GB:.1f} for weights, "
            f"{cache / GB:.1f} for its cache), and {free / GB:.1f} GB is free. "
            f"Free some, or use {smaller}a lower cache_gb, or a smaller model."
        )
    return cache


def _read_model(
    outline: PreTrainedModel, files: list[Path], device: torch.device, stop: Event, packing: dict[str, Any]
) -> PreTrainedModel:
    settings: dict[str, Any] = {"config": outline.config, "dtype": outline.dtype, **LOADING}
    with quietly():
        if packing or hasattr(outline.config, "quantization_config"):
            source = {"use_safetensors": True, "device_map": device, **packing}
            model, found = type(outline).from_pretrained(files[0].parent, **source, **settings)  # pyright: ignore
        else:
            weights = _read_weights(files, outline.dtype, device, stop)
            model, found = type(outline).from_pretrained(None, state_dict=weights, **settings)  # pyright: ignore
    if missing := sorted(found["missing_keys"]):
        # transformers would fill them with noise, and a model that writes noise looks safe.
        raise BadInput(f"{files[0].parent} lacks {len(missing)} of its model's weights, such as {missing[0]}.")
    return model.to(device).eval().requires_grad_(False)


def _read_weights(files: list[Path], dtype: torch.dtype, device: torch.device, stop: Event) -> dict[str, Tensor]:
    """Map the file anew for each tensor. Held open, all its pages would count towards this process's memory."""
    weights = {}
    for path in files:
        with safe_open(path, "pt") as file:
            names = file.keys()
        for name in names:
            if stop.is_set():
                raise Stopped
            with safe_open(path, "pt") as file:
                tensor = file.get_tensor(name)
                # Vectors are left to transformers, which keeps some of them in float32.
                convert = tensor.is_floating_point() and tensor.dim() > 1
                weights[name] = tensor.to(dtype=dtype if convert else None, copy=True)
    return weights


def _stop_between_layers(model: nn.Module, stop: Event) -> None:
    def check(*_: object) -> None:
        if stop.is_set():
            raise Stopped

    for layers in model.modules():
        if isinstance(layers, nn.ModuleList):
            for layer in layers:
                layer.register_forward_pre_hook(check)


@contextmanager
def quietly() -> Generator[None]:
    """Hold back the progress bars and notices of transformers, which would break up a run's own progress."""
    bars, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
