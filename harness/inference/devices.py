"""Where a model runs, and how much room is there."""

import gc
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil
import torch

from .._core import BadInput
from .checkpoint import HuggingFaceOptions

GB = 10**9
# Four bits, and a byte of scale for each 64 weights.
_NF4_BYTES = 0.5 + 1 / 64
# By controller: where it is mounted, then the names of the limit, the use, and the reclaimable parts of the use.
_CGROUPS = {
    "": ("", "memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def choose_device(options: HuggingFaceOptions) -> torch.device:
    if options.device == "auto":
        found = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
        return torch.device("cpu") if found is None or options.quantize == "int8" else found
    where = options.where("device")
    try:
        device = torch.device(options.device)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise where.error(f'cannot use the device "{options.device}". Try auto, cpu or cuda:0.') from error
    if options.quantize == "int8" and device.type != "cpu":
        raise where.error("quantize: int8 runs on a CPU only. Remove one of the two settings.")
    return device


def choose_dtype(options: HuggingFaceOptions, device: torch.device, saved: object) -> torch.dtype:
    """Weights are never rounded unasked, and a CPU without bfloat16 instructions is faster in float32."""
    if options.dtype != "auto":
        return getattr(torch, options.dtype)
    if device.type != "cpu":
        return saved if isinstance(saved, torch.dtype) else torch.float32
    return torch.bfloat16 if saved == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported() else torch.float32


def four_bits(dtype: torch.dtype) -> Any:
    """Return the `quantization_config` of `quantize: nf4`, which computes in `dtype`."""
    from transformers import BitsAndBytesConfig

    if find_spec("bitsandbytes") is None:
        raise BadInput('quantize: nf4 needs bitsandbytes. Run: pip install ".[nf4]"')
    return BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=dtype
    )


def keep_differentiable(model: torch.nn.Module) -> None:
    """On a CPU with bfloat16, bitsandbytes would repack 4-bit layers for good, for a kernel that has no gradient."""
    for layer in model.modules():
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False  # pyright: ignore[reportArgumentType]


def weight_bytes(outline: Any, quantize: str | None, *, untied: bool = False) -> int:
    """Return what a model's weights will take. `untied` counts a head that is tied to the embeddings as a copy."""
    count = sum(each.numel() for _, each in outline.named_parameters(remove_duplicate=not untied))
    # A checkpoint that is already quantized takes at least four bits for each weight.
    if hasattr(outline.config, "quantization_config"):
        return count // 2
    head = outline.get_output_embeddings()
    linear = (each for each in outline.modules() if isinstance(each, torch.nn.Linear) and each is not head)
    packed = sum(each.weight.numel() for each in linear) if quantize == "nf4" else 0
    return int((count - packed) * outline.dtype.itemsize + packed * _NF4_BYTES)


def free_on(device: torch.device) -> int:
    if device.type != "cuda":
        return free_memory()
    # The driver counts as used both a model that only a cycle still holds, and the blocks that torch keeps for reuse.
    gc.collect()
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device.index)[0]


def free_memory(root: Path = Path("/")) -> int:
    """Return the bytes available, within the limits of this process's cgroup and of those above it."""
    return max(0, min([psutil.virtual_memory().available, *_cgroup_room(root)]))


def _cgroup_room(root: Path) -> Iterator[int]:
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controller, name in (line.split(":", 2) for line in lines):
        if controller not in _CGROUPS:
            continue
        mount, limit, use, reclaimable = _CGROUPS[controller]
        group = Path(name.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / mount / part for part in (group, *group.parents)):
            # A group without a limit has no such file, or "max" in it.
            with suppress(OSError, ValueError):
                room = int((folder / limit).read_text()) - int((folder / use).read_text())
                stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                yield room + sum(int(stats.get(key, 0)) for key in reclaimable)
