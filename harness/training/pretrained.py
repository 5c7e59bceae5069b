"""Loads any part of a transformers checkpoint, from the Hub or a folder. No remote code and no pickle is run."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer
from transformers.utils import logging

from .._core import Origin, describe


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
