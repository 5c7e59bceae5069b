"""What methods that tune a chat model on examples check before they start."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from .._core import BadInput, digest
from ..inference import ExampleEncoder
from ..record import Example
from .replies import TokenPair


def encoder_for(model: Any, tokenizer: Any) -> ExampleEncoder:
    declared = model.generation_config.eos_token_id
    return ExampleEncoder(tokenizer, declared if isinstance(declared, list) else [declared])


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
