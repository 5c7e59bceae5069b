"""Works out what a training step will need, and refuses one that cannot fit."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from .._core import BadInput
from ..inference import GB, free_on
from .hardware import Hardware
from .loop import trainable
from .replies import TokenPair, precision_of

_TRIAL_TOKENS = 32
# A trained weight has a gradient, Adam's two moments, and a temporary in the update.
_COPIES_OF_TRAINED = 4
# A logit in the model's type and in float32, its log-probability, and their gradients.
_BYTES_PER_LOGIT = 14
# A block's activations are there once more while its backward pass runs, with their gradients.
_BLOCKS_AT_WORK = 1.5
# Attention that is not fused also has its scores, and their gradients, in float32.
_SCORES_AT_WORK = 4


@dataclass(frozen=True)
class Pass:
    """The size of one forward and backward pass."""

    rows: int
    length: int
    """The tokens of its longest row."""
    scored: int
    """The positions of a row at which the output layer runs."""
    shared: int = 0
    """The tokens at the start that are computed once for all rows."""
    packed: bool = False
    """Whether `packed_logits` computes it, where attention spans the tokens of all rows."""

    @classmethod
    def of(cls, pairs: Sequence[TokenPair], rows: int) -> Self:
        """Return the largest that `rows` of these could make."""
        longest = max(len(prompt) + len(reply) for prompt, reply in pairs)
        return cls(min(rows, len(pairs)), longest, max(len(reply) for _, reply in pairs))

    @property
    def tokens(self) -> int:
        return self.shared + self.rows * (self.length - self.shared)


def check_memory(model: Any, passes: Sequence[Pass], hardware: Hardware) -> None:
    """Refuse to train a model, which has its adapters, unless the largest of these passes fits beside it."""
    largest = max(passes, key=lambda each: each.tokens)
    needed, free = step_bytes(model, passes, hardware.checkpointing), free_on(model.device)
    if needed > free:
        raise BadInput(
            f"a training step needs about {needed / GB:.1f} GB beside the model, for {largest.rows} rows of up to "
            f"{largest.length} tokens, and {free / GB:.1f} GB is free on the {model.device.type}. "
            + ways_to_fit(hardware, largest.rows)
        )


def ways_to_fit(hardware: Hardware, rows: int | None = None) -> str:
    """`rows` is the size of the pass that did not fit, if that is known."""
    unused = {
        "checkpointing=true": not hardware.checkpointing,
        f"micro_batch={max(1, (rows or hardware.micro_batch or 2) // 2)}": (rows or hardware.micro_batch) != 1,
        "quantize=nf4": not hardware.quantize,
    }
    settings = " or ".join(setting for setting, helps in unused.items() if helps)
    return (f"Set {settings}, or use" if settings else "Use") + " shorter examples or a smaller model."


def step_bytes(model: Any, passes: Sequence[Pass], checkpointing: bool) -> int:
    """Estimate a step's peak beside the weights, from what the model keeps for the backward pass of three short rows.

    What is kept grows with a row's length, and with its square where attention is not fused.
    """
    unit = max(1, min(_TRIAL_TOKENS, max(each.length for each in passes) // 3))
    (one, blocks), (two, _), (three, _) = (_kept(model, unit * times) for times in (1, 2, 3))
    square = max(0, three - 2 * two + one) / (2 * unit**2)
    linear = (two - one) / unit - 3 * square * unit
    config, head = model.config.get_text_config(), model.get_output_embeddings()

    def peak(each: Pass) -> float:
        scores = square * (each.tokens if each.packed else each.length)
        activations = each.tokens * (linear + scores)
        kept = each.tokens * blocks * config.hidden_size * model.dtype.itemsize if checkpointing else activations
        logits = 0 if head is None else each.rows * each.scored * config.vocab_size * _BYTES_PER_LOGIT
        working = each.tokens * (_BLOCKS_AT_WORK * linear + _SCORES_AT_WORK * scores) / max(1, blocks)
        return kept + max(logits, working)

    constant = max(0, one - linear * unit - square * unit**2)
    return int(_COPIES_OF_TRAINED * sum(each.nbytes for each in trainable(model)) + constant + max(map(peak, passes)))


def blocks_of(model: Any) -> dict[str, nn.Module]:
    """Return a transformer's blocks by name, in order."""
    depth = model.config.get_text_config().num_hidden_layers
    stacks = ((name, each) for name, each in model.named_modules() if isinstance(each, nn.ModuleList))
    path, blocks = next(((name, each) for name, each in stacks if len(each) == depth), ("", []))
    return {f"{path}.{number}": block for number, block in enumerate(blocks)}


def _kept(model: Any, length: int) -> tuple[int, int]:
    """Return the bytes that one row leaves for the backward pass, and how many blocks that pass would cross."""
    own = {each.untyped_storage().data_ptr() for each in (*model.parameters(), *model.buffers())}
    kept: dict[int, Any] = {}
    crossed: list[bool] = []

    def keep(tensor: Tensor) -> None:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    def note(_block: nn.Module, _inputs: Any, outputs: Any) -> None:
        crossed.append((outputs[0] if isinstance(outputs, tuple) else outputs).requires_grad)

    # Out of training mode, nothing is checkpointed and no random number is drawn.
    body = (model.get_base_model() if hasattr(model, "get_base_model") else model).base_model.eval()
    with ExitStack() as hooks, precision_of(model), torch.autograd.graph.saved_tensors_hooks(keep, lambda each: each):
        for block in blocks_of(model).values():
            hooks.enter_context(block.register_forward_hook(note))
        body(input_ids=torch.zeros(1, length, dtype=torch.long, device=model.device), use_cache=False)
    return sum(storage.nbytes() for address, storage in kept.items() if address not in own), sum(crossed)
