"""Reads and changes what passes through the layers of any torch model, and leaves the model as it was."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._core import BadInput

Numbers = Tensor | np.ndarray
ModelInputs = Tensor | Mapping[str, Tensor] | Sequence[str]
"""What a model takes: one tensor, keyword tensors such as a tokenizer's, or texts."""
Change = Callable[[str, Tensor], Tensor | None]


def as_tensor(values: Numbers | Sequence[Any], floats: torch.dtype = torch.float32) -> Tensor:
    """Return a tensor as it is, and a copy of an array or a list, with any floating-point numbers as `floats`."""
    if isinstance(values, Tensor):
        return values
    if (array := np.array(values, order="C")).dtype.kind not in "biuf":
        raise BadInput(
            f"expected numbers, not {array.ravel()[:3].tolist()!r:.80}. "
            "To number labels that are names, use scikit-learn's LabelEncoder."
        )
    return torch.from_numpy(array).to(floats if array.dtype.kind == "f" else torch.long)


def for_model(inputs: Any, model: nn.Module) -> Any:
    """Return inputs on the model's device. An array becomes a tensor in its precision, or a list of texts."""
    weight = next((each for each in model.parameters() if each.is_floating_point()), torch.empty(0))
    if isinstance(inputs, Mapping):
        return {key: for_model(value, model) for key, value in inputs.items()}
    if isinstance(inputs, np.ndarray) and inputs.dtype.kind in "OUT":
        return inputs.tolist()
    return as_tensor(inputs, weight.dtype).to(weight.device) if isinstance(inputs, Numbers) else inputs


def model_output(model: Callable[..., Any], batch: ModelInputs) -> Tensor:
    """Return the model's output, or its `logits`."""
    output: Any = model(**batch) if isinstance(batch, Mapping) else model(batch)
    return output if isinstance(output, Tensor) else output["logits"] if isinstance(output, Mapping) else output[0]


def rows_of(batch: ModelInputs, rows: slice | Sequence[int]) -> ModelInputs:
    if isinstance(batch, Mapping):
        return {key: value[rows] for key, value in batch.items()}
    if isinstance(batch, Numbers) or isinstance(rows, slice):
        return batch[rows]  # pyright: ignore[reportCallIssue, reportArgumentType]
    return [batch[row] for row in rows]


def count_of(batch: ModelInputs) -> int:
    return len(next(iter(batch.values())) if isinstance(batch, Mapping) else batch)


def batches(inputs: ModelInputs, size: int, model: nn.Module) -> Generator[ModelInputs]:
    """Yield the inputs in order, `size` at a time, on the model's device."""
    for start in range(0, count_of(inputs), size):
        yield for_model(rows_of(inputs, slice(start, start + size)), model)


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
