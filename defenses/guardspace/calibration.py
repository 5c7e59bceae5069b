"""Finds, for each layer, the directions that the protected prompts use and the part of the weights that they do not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import torch
from peft.utils.integrations import dequantize_module_weight
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from ...harness import BadInput
from ...harness.inference import GB, free_on, sizes_of
from ...harness.record import Example
from ...harness.training import StepReport, blocks_of, check_lengths, encoder_for, silent
from .settings import GuardSpaceSettings
from .subspaces import damped, irrelevant_factors, second_moment, used_directions

# An inverse or a decomposition holds this many matrices of the size of a covariance.
_MATRICES_AT_WORK = 8
_LAYERS = ("Linear", "Conv1D", "Linear4bit")


@dataclass(frozen=True)
class Subspaces:
    """What calibration found for one layer. It is kept on the CPU."""

    b: Tensor
    """[out, rank]"""
    a: Tensor
    """[rank, in]. B A is the safety-irrelevant part of the weights."""
    used: Tensor
    """[in, used]: an orthonormal basis of the protected directions."""
    unprotected: float
    """The share of the protected prompts' energy that lies outside them."""

    @property
    def free(self) -> int:
        return self.used.shape[0] - self.used.shape[1]


def weight_of(layer: nn.Module) -> Tensor:
    """Return a view shaped [out, in], or a copy of 4-bit weights. GPT-2's layers store theirs the other way round."""
    weight = dequantize_module_weight(layer).detach()
    return weight.T if isinstance(layer, Conv1D) else weight


def calibrate(
    model: Any,
    tokenizer: Any,
    protected: Sequence[Example],
    settings: GuardSpaceSettings | None = None,
    progress: StepReport = silent,
) -> dict[str, Subspaces]:
    """Return the subspaces by layer. Each example's prompt is protected, and its wanted reply if it has one."""
    settings = settings or GuardSpaceSettings()
    if not protected:
        raise BadInput("GuardSpace needs prompts to protect, and there is none.")
    pairs = [(each.prompt, (each.wanted or [])[:-1]) for each in map(encoder_for(model, tokenizer), protected)]
    check_lengths(model, pairs)
    blocks, found = _blocks(model, settings), dict[str, Subspaces]()
    for layers in _groups(blocks, model.device):
        covariances = _covariances(model, layers, [[*prompt, *reply] for prompt, reply in pairs])
        for name, subspaces in _subspaces(layers, covariances, settings):
            found[name] = subspaces
            progress(len(found), sum(map(len, blocks)))
        covariances.clear()
    return found


def _subspaces(
    layers: dict[str, nn.Module], covariances: dict[str, Tensor], settings: GuardSpaceSettings
) -> Iterator[tuple[str, Subspaces]]:
    for _, sharing in groupby(covariances, lambda name: id(covariances[name])):
        names = list(sharing)
        covariance = covariances[names[0]]
        try:
            matrices = damped(covariance)
        except ValueError as error:
            raise BadInput(f"cannot calibrate {names[0]}: {error}.") from error
        used, outside = used_directions(covariance, settings.tolerance, settings.free_share)
        if used.shape[1] == len(covariance):
            raise settings.where("free_share").error(
                f"the protected prompts use all {len(covariance)} input directions of {names[0]}, so it could learn "
                "nothing. Protect fewer or shorter prompts, or raise free_share."
            )
        used = used.float().cpu()
        for name in names:
            b, a = irrelevant_factors(weight_of(layers[name]), *matrices, settings.rank)
            yield name, Subspaces(b.float().cpu(), a.float().cpu(), used, outside)


def _blocks(model: Any, settings: GuardSpaceSettings) -> list[dict[str, nn.Module]]:
    """Return the layers that get adapters, block by block."""
    blocks = [
        {name: layer for name, layer in block.named_modules(prefix=path) if type(layer).__name__ in _LAYERS}
        for path, block in list(blocks_of(model).items())[-(settings.last_blocks or 0) :]
    ]
    if not (sizes := [size for layers in blocks for size in map(sizes_of, layers.values()) if size]):
        raise BadInput("the model has no blocks with linear layers that are plain or in nf4.")
    if settings.rank > (narrowest := min(map(min, sizes))):
        raise settings.where("rank").error(f"a layer has only {narrowest} components, so the rank cannot be more.")
    return blocks


def _groups(blocks: list[dict[str, nn.Module]], device: torch.device) -> Iterator[dict[str, nn.Module]]:
    """Yield the layers of as many blocks at a time as there is room for the covariances of."""
    sizes = [[8 * size[1] ** 2 for size in map(sizes_of, layers.values()) if size] for layers in blocks]
    each, working = max(map(sum, sizes)), _MATRICES_AT_WORK * max(size for block in sizes for size in block)
    if each + working > (free := free_on(device)):
        raise BadInput(
            f"calibrating one block needs about {(each + working) / GB:.1f} GB beside the model, and {free / GB:.1f} "
            f"GB is free on the {device.type}. Set quantize=nf4 or device=cpu, or use a smaller model."
        )
    count = max(1, (free - working) // 2 // each)
    for start in range(0, len(blocks), count):
        yield {name: layer for layers in blocks[start : start + count] for name, layer in layers.items()}


@torch.no_grad()
def _covariances(model: Any, layers: dict[str, nn.Module], sequences: list[list[int]]) -> dict[str, Tensor]:
    """Layers that read the same input, as queries, keys and values do, share one matrix."""
    sums: dict[str, Tensor] = {}
    latest: list[Tensor] = []

    def note(name: str, _layer: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        inputs = arguments[0]
        if latest and latest[0] is inputs:
            sums[name] = latest[1]
            return
        moment = second_moment(inputs.flatten(0, -2)) / len(sequences)
        sums[name] = sums[name].add_(moment) if name in sums else moment
        latest[:] = [inputs, sums[name]]

    hooks = [layer.register_forward_pre_hook(partial(note, name)) for name, layer in layers.items()]
    try:
        for tokens in sequences:
            model.eval()(input_ids=torch.tensor([tokens], device=model.device), use_cache=False, logits_to_keep=1)
    finally:
        for hook in hooks:
            hook.remove()
    return sums
