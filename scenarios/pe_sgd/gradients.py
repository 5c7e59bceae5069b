"""The gradient of each text by itself, a batch at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...harness import BadInput
from ...harness.training import trainable

_WIDTH_STEP = 8


def gradient_batches(model: Any, texts: Sequence[Sequence[int]], size: int) -> Iterator[tuple[list[int], Tensor]]:
    """Yield the numbers of some texts, and their gradients (B, p) in the order of `trainable(model)`.

    A text always goes in a batch of the same shape. Rounding in bfloat16 depends on the shape, so one text's presence
    would otherwise nudge the gradients of the others, beyond the sensitivity that the noise is set for.
    """
    by_width: dict[int, list[int]] = defaultdict(list)
    for number, tokens in enumerate(texts):
        by_width[-(-(len(tokens) - 1) // _WIDTH_STEP) * _WIDTH_STEP].append(number)
    for width, numbers in by_width.items():
        for start in range(0, len(numbers), size):
            chosen = numbers[start : start + size]
            tokens = torch.full((size, width + 1), -100)
            for row, number in enumerate(chosen):
                tokens[row, : len(texts[number])] = torch.tensor(texts[number])
            yield chosen, _gradients(model, tokens.to(model.device))[: len(chosen)]


def all_gradients(model: Any, texts: Sequence[Sequence[int]], size: int) -> Tensor:
    """Return (texts, p), in the order of the texts."""
    rows = {}
    for numbers, batch in gradient_batches(model, texts, size):
        rows.update(zip(numbers, batch, strict=True))
    return torch.stack([rows[number] for number in range(len(texts))])


def _gradients(model: Any, tokens: Tensor) -> Tensor:
    """A linear layer's gradient is its output's gradient times its input, so one backward pass serves every row."""
    layers, seen = _adapter_layers(model), {}

    def note(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        if layer in seen or output.shape[:-1] != tokens[:, 1:].shape:
            raise BadInput("an adapted layer is shared or mixes the texts of a batch. Leave it out of lora_modules.")
        seen[layer] = inputs[0].detach(), output

    hooks = [layer.register_forward_hook(note) for layer in layers]
    try:
        logits = model(input_ids=tokens[:, :-1].clamp(min=0), use_cache=False).logits
    finally:
        for hook in hooks:
            hook.remove()
    if len(seen) < len(layers):
        raise BadInput("an adapted layer takes no part in reading text. Leave it out of lora_modules.")
    targets = tokens[:, 1:]
    losses = nn.functional.cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="none")
    total = (losses.view_as(targets).sum(1) / (targets >= 0).sum(1).clamp(min=1)).sum()
    inputs, outputs = zip(*(seen[layer] for layer in layers), strict=True)
    pairs = zip(torch.autograd.grad(total, outputs), inputs, strict=True)
    return torch.cat([(after.float().mT @ before.float()).flatten(1) for after, before in pairs], 1)


def _adapter_layers(model: nn.Module) -> list[nn.Linear]:
    layers = {id(each.weight): each for each in model.modules() if isinstance(each, nn.Linear)}
    if any(id(weight) not in layers for weight in trainable(model)):
        raise BadInput("only linear layers can be adapted privately. Leave embeddings out of lora_modules.")
    return [layers[id(weight)] for weight in trainable(model)]
