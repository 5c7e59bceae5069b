"""Loads any part of a transformers checkpoint, from the Hub or a folder. No remote code and no pickle is run."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from .._core import Origin, describe
from ..inference import quietly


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
