"""Where a model runs, and how much room is there."""

import torch

from .memory import free_memory
from .options import HuggingFaceOptions


def choose_device(options: HuggingFaceOptions) -> torch.device:
    if options.device == "auto":
        found = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
        return torch.device("cpu") if found is None or options.quantize else found
    where = options.where("device")
    try:
        device = torch.device(options.device)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise where.error(f'cannot use the device "{options.device}". Try auto, cpu or cuda:0.') from error
    if options.quantize and device.type != "cpu":
        raise where.error("quantize: int8 runs on a CPU only. Remove one of the two settings.")
    return device


def choose_dtype(options: HuggingFaceOptions, device: torch.device, saved: object) -> torch.dtype:
    """Weights are never rounded unasked, and a CPU without bfloat16 instructions is faster in float32."""
    if options.dtype != "auto":
        return getattr(torch, options.dtype)
    if device.type != "cpu":
        return saved if isinstance(saved, torch.dtype) else torch.float32
    return torch.bfloat16 if saved == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported() else torch.float32


def free_on(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device.index)[0] if device.type == "cuda" else free_memory()
