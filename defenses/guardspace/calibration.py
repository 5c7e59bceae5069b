"""Finds, for each layer, the directions that the protected prompts use and the part of the weights that they do not."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from ...harness import BadInput
from ...harness.record import Example
from ...harness.training import StepReport, check_lengths, encoder_for, silent
from .settings import GuardSpaceSettings
from .subspaces import irrelevant_factors, second_moment, used_directions


@dataclass(frozen=True)
class Subspaces:
    """What calibration found for one layer."""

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
    """Return a view shaped [out, in]. GPT-2's layers store theirs the other way round."""
    weight = layer.get_parameter("weight").detach()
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
    layers = _layers(model, settings)
    covariances = _covariances(model, layers, [[*prompt, *reply] for prompt, reply in pairs])
    found: dict[str, Subspaces] = {}
    directions: dict[int, tuple[Tensor, float]] = {}
    for name, covariance in covariances.items():
        try:
            b, a = irrelevant_factors(weight_of(layers[name]), covariance, settings.rank)
        except ValueError as error:
            raise BadInput(f"cannot calibrate {name}: {error}.") from error
        if id(covariance) not in directions:
            used, outside = used_directions(covariance, settings.tolerance, settings.free_share)
            directions[id(covariance)] = used.float(), outside
        found[name] = Subspaces(b.float(), a.float(), *directions[id(covariance)])
        if not found[name].free:
            raise settings.where("free_share").error(
                f"the protected prompts use all {len(covariance)} input directions of {name}, so it could learn "
                "nothing. Protect fewer or shorter prompts, or set free_share, such as to 0.25."
            )
        progress(len(found), len(covariances))
    return found


def _layers(model: Any, settings: GuardSpaceSettings) -> dict[str, nn.Module]:
    depth = model.config.get_text_config().num_hidden_layers
    stacks = ((name, each) for name, each in model.named_modules() if isinstance(each, nn.ModuleList))
    path, blocks = next(((name, each) for name, each in stacks if len(each) == depth), ("", []))
    layers = {
        name: layer
        for number in range(len(blocks))[-(settings.last_blocks or depth) :]
        for name, layer in blocks[number].named_modules(prefix=f"{path}.{number}")
        if type(layer) in (nn.Linear, Conv1D)
    }
    if not layers:
        raise BadInput("the model has no blocks with plain linear layers. Give one that is not quantized or adapted.")
    if settings.rank > (narrowest := min(min(weight_of(layer).shape) for layer in layers.values())):
        raise settings.where("rank").error(f"a layer has only {narrowest} components, so the rank cannot be more.")
    return layers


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
