"""Saved tensors and training states, without pickle: safetensors files that say what they hold, in which version."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from .._core import BadInput, replacing

_KIND = "training checkpoint"


def save_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer, losses: list[float]) -> None:
    """Save what trains, the buffers, the optimizer and torch's generator."""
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


def save_tensors(
    path: Path | str, kind: str, tensors: Mapping[str, Tensor], settings: Any = None, version: int = 1
) -> None:
    """`settings` is anything that JSON can hold."""
    header = {"format": "pt", "kind": kind, "version": str(version), "settings": json.dumps(settings)}
    with replacing(Path(path)) as partial:
        save_file({name: each.detach().cpu().contiguous().clone() for name, each in tensors.items()}, partial, header)


def load_tensors(path: Path | str, kind: str, version: int = 1) -> tuple[dict[str, Tensor], Any]:
    """Return the tensors, on the CPU, and the settings."""
    try:
        with safe_open(path, "pt") as file:
            header, names = file.metadata() or {}, file.keys()
            if header.get("kind") != kind:
                raise BadInput(f'{path} holds "{header.get("kind", "plain tensors")}", not "{kind}".')
            if header.get("version") != str(version):
                raise BadInput(f"{path} has version {header.get('version')}, and this release reads {version}.")
            return {name: file.get_tensor(name).clone() for name in names}, json.loads(header["settings"])
    except (OSError, SafetensorError, ValueError, KeyError) as error:
        raise BadInput(f'cannot read {path} as "{kind}": {error}') from None
