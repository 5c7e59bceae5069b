"""Reads and changes what passes through the layers of any torch model, and leaves the model as it was."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._core import BadInput

ModelInputs = Tensor | Mapping[str, Tensor] | Sequence[str]
"""What a model takes: one tensor, keyword tensors such as a tokenizer's, or texts."""
Change = Callable[[str, Tensor], Tensor | None]


def model_output(model: Callable[..., Any], batch: ModelInputs) -> Tensor:
    """Return the model's output, or its `logits`."""
    output: Any = model(**batch) if isinstance(batch, Mapping) else model(batch)
    return output if isinstance(output, Tensor) else output["logits"] if isinstance(output, Mapping) else output[0]


def rows_of(batch: ModelInputs, rows: slice | Sequence[int]) -> ModelInputs:
    if isinstance(batch, Mapping):
        return {key: value[rows] for key, value in batch.items()}
    if isinstance(batch, Tensor) or isinstance(rows, slice):
        return batch[rows]  # pyright: ignore[reportCallIssue, reportArgumentType]
    return [batch[row] for row in rows]


def count_of(batch: ModelInputs) -> int:
    return len(next(iter(batch.values())) if isinstance(batch, Mapping) else batch)


def batches(inputs: ModelInputs, size: int, model: nn.Module) -> Generator[ModelInputs]:
    """Yield the inputs in order, `size` at a time, on the model's device."""
    device = next(model.parameters(), torch.empty(0)).device
    for start in range(0, count_of(inputs), size):
        batch = rows_of(inputs, slice(start, start + size))
        if isinstance(batch, Mapping):
            yield {key: value.to(device) for key, value in batch.items()}
        else:
            yield batch.to(device) if isinstance(batch, Tensor) else batch


@contextmanager
def evaluating(model: nn.Module) -> Generator[None]:
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training


@contextmanager
def hooked(layers: Mapping[str, nn.Module], change: Change) -> Generator[None]:
    """Call `change(name, output)` after each layer, and go on with what it returns, unless that is None.

    Of a layer that returns a tuple, the first item is taken.
    """
    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_hook(partial(_after, name, change)))
        yield


def _after(name: str, change: Change, layer: nn.Module, inputs: Any, output: Any) -> Any:
    first = output[0] if type(output) in (tuple, list) else output
    if not isinstance(first, Tensor) or first.ndim < 2:
        raise BadInput(f'the layer "{name}" must return a batch of tensors, not {type(first).__name__}.')
    changed = change(name, first)
    return changed if changed is None or first is output else type(output)([changed, *output[1:]])


def check_ran(layers: Mapping[str, nn.Module], seen: Mapping[str, Any]) -> None:
    if idle := [name for name in layers if name not in seen]:
        raise BadInput(f'the model never calls the layer "{idle[0]}". Name one that it runs, not a list of layers.')


def channel_axis(output: Tensor, axis: int | None = None) -> int:
    """Unless told: the last for tokens, (n, tokens, channels), and 1 for feature maps, (n, channels, height, width)."""
    return axis % output.ndim if axis is not None else 2 if output.ndim == 3 else 1
