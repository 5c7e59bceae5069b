"""The state of a training loop, without pickle: what trains, the buffers, the optimizer and torch's generator."""

from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from .._core import BadInput
from .tensors import load_tensors, save_tensors

_KIND = "training checkpoint"


def save_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer, losses: list[float]) -> None:
    tensors = {"random": torch.get_rng_state(), **_changing(model)}
    for number, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{number}/{key}": each for key, each in state.items() if isinstance(each, Tensor)}
    save_tensors(path, _KIND, tensors, losses)


def restore_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer) -> list[float]:
    """Return the losses of the steps that were taken."""
    tensors, losses = load_tensors(path, _KIND)
    for name, tensor in _changing(model).items():
        if name not in tensors or tensors[name].shape != tensor.shape:
            raise BadInput(f"{path} is a checkpoint of another model. Remove it, or train into another folder.")
        tensor.detach().copy_(tensors[name])
    states: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in tensors.items():
        if name.startswith("optimizer/"):
            _, number, key = name.split("/")
            states[int(number)][key] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(states)})
    torch.set_rng_state(tensors["random"])
    return losses


def _changing(model: nn.Module) -> dict[str, Tensor]:
    kept = model.state_dict().keys()
    weights = ((name, each) for name, each in model.named_parameters() if each.requires_grad)
    buffers = ((name, each) for name, each in model.named_buffers() if name in kept)
    return {f"model/{name}": each for name, each in (*weights, *buffers)}
