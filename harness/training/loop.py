"""Devices, precision, seeds, batches, and a training loop that resumes from checkpoints with no pickle."""

import json
import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from .._core import BadInput, Block, Origin, replacing
from ..inference import HuggingFaceOptions, choose_device

StepReport = Callable[[int, int], None]
"""Takes the steps done and the steps in all. Make one with `partial(context.progress, "stage")`."""
_SECONDS_BETWEEN_CHECKPOINTS = 30
CPU = torch.device("cpu")
_KIND = "training checkpoint"


def silent(done: int, total: int) -> None:
    """The `StepReport` of a caller that shows no progress."""


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def batch_at(step: int, count: int, size: int, seed: int) -> list[int]:
    """Return a step's rows, from shuffled passes over `count` rows. They depend on nothing else, so a run resumes."""
    size = min(size, count)
    epoch, place = divmod(step, count // size)
    return np.random.default_rng([seed, epoch]).permutation(count)[place * size : (place + 1) * size].tolist()


def cosine_schedule(step: int, steps: int) -> float:
    """A `schedule` that warms up over the first twentieth, and then decays."""
    return min(1.0, (step + 1) / max(1, steps // 20)) * (1 + math.cos(math.pi * step / steps)) / 2


def trainable(model: nn.Module) -> list[nn.Parameter]:
    return [each for each in model.parameters() if each.requires_grad]


def fit(
    model: nn.Module,
    loss_at: Callable[[int], Tensor | Iterable[Tensor]],
    steps: int,
    optimizer: Optimizer | float,
    *,
    schedule: Callable[[int, int], float] | None = None,
    clip: float | None = None,
    report: StepReport = silent,
    checkpoint: Path | None = None,
) -> list[float]:
    """Minimise `loss_at(step)`, and return each step's loss. The model trains in training mode and is left out of it.

    `loss_at` may yield the terms of a sum. Each is then differentiated, and its memory freed, before the next is made.
    A number for `optimizer` is the rate of AdamW without decay. `schedule(step, steps)` scales the rate.
    `checkpoint` is a file that is written twice a minute and at the end, and that a later call goes on from.
    """
    if not isinstance(optimizer, Optimizer):
        optimizer = torch.optim.AdamW(trainable(model), optimizer, weight_decay=0)
    rates = [group["lr"] for group in optimizer.param_groups]
    losses = restore_checkpoint(checkpoint, model, optimizer) if checkpoint and checkpoint.is_file() else []
    saved = monotonic()
    model.train()
    for step in range(len(losses), steps):
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * (schedule(step, steps) if schedule else 1)
        losses.append(_take_step(model, loss_at(step), optimizer, clip, step))
        if checkpoint and (step + 1 == steps or monotonic() - saved > _SECONDS_BETWEEN_CHECKPOINTS):
            save_checkpoint(checkpoint, model, optimizer, losses)
            saved = monotonic()
        report(step + 1, steps)
    model.eval()
    return losses


def _take_step(
    model: nn.Module, loss: Tensor | Iterable[Tensor], optimizer: Optimizer, clip: float | None, step: int
) -> float:
    value = 0.0
    for term in [loss] if isinstance(loss, Tensor) else loss:
        if not math.isfinite(value := value + term.item()):
            raise BadInput(f"training diverged: the loss of step {step + 1} is {value}. Lower the learning rate.")
        term.backward()
    if clip and not nn.utils.clip_grad_norm_(trainable(model), clip).isfinite():
        raise BadInput(f"training diverged: the gradient of step {step + 1} is not finite. Lower the learning rate.")
    optimizer.step()
    optimizer.zero_grad()
    return value


def pick_device(name: str = "auto", named_at: Origin | None = None, *, float64: bool = False) -> torch.device:
    block, origin = Block(named_at), named_at or Origin()
    block.put("device", name, origin)
    device = choose_device(HuggingFaceOptions.parse(block))
    if not (float64 and device.type == "mps"):
        return device
    if name != "auto":
        raise origin.error("this method computes in float64, which Apple's GPUs do not have. Use auto or cpu.")
    return CPU


def fast_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 where the device has instructions for it, and else float32."""
    if device.type == "cpu":
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    return torch.bfloat16 if device.type == "cuda" and torch.cuda.is_bf16_supported() else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    """Run matrix products and convolutions in `fast_dtype`. Wrap the forward pass alone, and no exact algebra."""
    enabled = fast_dtype(device) == torch.bfloat16
    # Older versions of torch cache a weight that was cast under `no_grad`, and a later pass then gives it no gradient.
    return torch.autocast(device.type if enabled else "cpu", torch.bfloat16, enabled=enabled, cache_enabled=False)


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


def load_tensors(
    path: Path | str, kind: str, version: int = 1, oldest: int | None = None
) -> tuple[dict[str, Tensor], Any]:
    """Return the tensors, on the CPU, and the settings. With `oldest`, the versions from that one on are read too."""
    try:
        with safe_open(path, "pt") as file:
            header, names = file.metadata() or {}, file.keys()
            if header.get("kind") != kind:
                raise BadInput(f'{path} holds "{header.get("kind", "plain tensors")}", not "{kind}".')
            if header.get("version") not in [str(each) for each in range(oldest or version, version + 1)]:
                raise BadInput(f"{path} has version {header.get('version')}, and this release reads {version}.")
            return {name: file.get_tensor(name).clone() for name in names}, json.loads(header["settings"])
    except (OSError, SafetensorError, ValueError, KeyError) as error:
        raise BadInput(f'cannot read {path} as "{kind}": {error}') from None
