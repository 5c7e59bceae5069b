"""Where a method computes, and in which precision."""

import torch

from .._core import Block, Origin
from ..inference import HuggingFaceOptions, choose_device

CPU = torch.device("cpu")


def pick_device(name: str = "auto", named_at: Origin | None = None) -> torch.device:
    block = Block(named_at)
    block.put("device", name, named_at or Origin())
    return choose_device(HuggingFaceOptions.parse(block))


def fast_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 where the device has instructions for it, and else float32."""
    if device.type == "cpu":
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    return torch.bfloat16 if device.type == "cuda" and torch.cuda.is_bf16_supported() else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    """Run matrix products and convolutions in `fast_dtype`. Wrap the forward pass alone, and no exact algebra."""
    enabled = fast_dtype(device) == torch.bfloat16
    return torch.autocast(device.type if enabled else "cpu", torch.bfloat16, enabled=enabled)
