"""A diffusion pipeline as CoDA uses it: to encode images, and to draw images near given latents."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from diffusers.schedulers.scheduling_dpmsolver_multistep import DPMSolverMultistepScheduler
from diffusers.utils import logging
from torch import Tensor

from ...harness import BadInput
from ...harness._core import Origin
from ...harness.training import StepReport, silent
from .settings import Steering
from .steering import denoiser_of, prediction_of, steered


class Generator:
    """Wraps a `diffusers` text-to-image pipeline, which is never trained. Images are (n, channels, h, w) in [0, 1]."""

    def __init__(self, pipeline: Any, resolution: int | None = None) -> None:
        """`resolution` is the side of the square that the pipeline draws: by default, the one it was trained at."""
        self.pipeline, self._denoiser, self._vae = pipeline, denoiser_of(pipeline), getattr(pipeline, "vae", None)
        prediction_of(pipeline.scheduler)
        scale = getattr(pipeline, "vae_scale_factor", 1)
        native = getattr(self._denoiser.config, "sample_size", None)
        if resolution is None and isinstance(native, int):
            resolution = native * scale
        if resolution is None:
            raise BadInput(f"{type(pipeline).__name__} does not say what size it draws. Give a resolution.")
        self.resolution: int = resolution
        if self._vae is not None and self.resolution % 8:
            raise BadInput(f"the resolution must be a multiple of 8, not {self.resolution}.")

    @classmethod
    def load(
        cls,
        name: str | Path,
        device: torch.device | str = "cpu",
        resolution: int | None = None,
        named_at: Origin | None = None,
    ) -> Self:
        """Load a pipeline from the Hub or a folder, with the paper's sampler unless it is a flow model."""
        pipeline = _load_pipeline(name, torch.device(device), named_at)
        scheduler = getattr(pipeline, "scheduler", None)
        if getattr(pipeline, "vae", None) is None or scheduler is None:
            raise (named_at or Origin()).error(f'"{name}" is not a text-to-image model with a VAE.')
        if "FlowMatch" not in type(scheduler).__name__ and not scheduler.config.get("use_flow_sigmas"):
            pipeline.scheduler = DPMSolverMultistepScheduler.from_config(scheduler.config, use_karras_sigmas=True)
        pipeline.set_progress_bar_config(disable=True)
        return cls(pipeline.to(device), resolution)

    @torch.no_grad()
    def encode(self, images: Tensor, batch_size: int = 10) -> Tensor:
        """Return the latents that the denoiser works on, on the CPU."""
        device = next(self._denoiser.parameters()).device
        batches = (2 * _resized(batch.to(device), (self.resolution,) * 2) - 1 for batch in images.split(batch_size))
        return torch.cat([(batch if self._vae is None else self._latents(batch)).cpu() for batch in batches])

    def _latents(self, images: Tensor) -> Tensor:
        vae: Any = self._vae
        dtype, config = vae.dtype, vae.config
        try:
            # SDXL's VAE overflows in half precision.
            encoded = vae.float().encode(images.expand(-1, 3, -1, -1))
        finally:
            torch.nn.Module.to(vae, dtype)
        latents = encoded.latent_dist.mode() if hasattr(encoded, "latent_dist") else encoded[0]
        mean, spread = config.get("latents_mean") or config.get("shift_factor") or 0, config.get("latents_std") or 1
        mean, spread = (latents.new_tensor(each).view(-1, 1, 1) for each in (mean, spread))
        return (latents - mean) / spread * config.scaling_factor

    def generate(
        self,
        prompts: Sequence[str],
        toward: Tensor,
        settings: Steering | None = None,
        seed: int = 0,
        report: StepReport = silent,
    ) -> Tensor:
        """Return one image for each prompt, steered toward the same row of `toward` and of the same size."""
        settings = settings or Steering()
        if len(prompts) != len(toward):
            raise BadInput(f"there are {len(prompts)} prompts for {len(toward)} images.")
        drawn = torch.empty_like(toward)
        for rows in torch.arange(len(toward)).split(settings.batch_size):
            with steered(self.pipeline, self.encode(toward[rows], settings.batch_size), settings):
                images = self.pipeline(
                    prompt=[prompts[row] for row in rows.tolist()],
                    height=self.resolution,
                    width=self.resolution,
                    num_inference_steps=settings.steps,
                    guidance_scale=settings.guidance,
                    generator=[torch.Generator().manual_seed(seed * 1_000_003 + row) for row in rows.tolist()],
                    output_type="pt",
                ).images
            images = _resized(images.float().cpu(), toward.shape[2:])
            drawn[rows] = images.mean(1, keepdim=True) if toward.shape[1] == 1 else images
            report(int(rows[-1]) + 1, len(toward))
        return drawn


def _load_pipeline(name: str | Path, device: torch.device, named_at: Origin | None) -> Any:
    from diffusers.pipelines.pipeline_utils import DiffusionPipeline

    from ...harness.training import load_part

    dtype, bars = torch.float16 if device.type == "cuda" else torch.float32, logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        return load_part(DiffusionPipeline, name, named_at, use_safetensors=True, dtype=dtype)
    finally:
        if bars:
            logging.enable_progress_bar()


def _resized(images: Tensor, size: Sequence[int]) -> Tensor:
    if images.shape[2:] == tuple(size):
        return images
    return torch.nn.functional.interpolate(images, tuple(size), mode="bicubic", antialias=True).clamp(0, 1)
