"""A class-conditional diffusion model in pixels and in closed form, for when no pretrained generator is at hand."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from diffusers.schedulers.scheduling_dpmsolver_multistep import DPMSolverMultistepScheduler
from torch import Tensor, nn

from .settings import Prior


class _Gaussian(nn.Module):
    """The images' mean and principal directions, with a little variance in every direction besides."""

    def __init__(self, images: Tensor) -> None:
        super().__init__()
        points = images.flatten(1)
        _, spreads, directions = torch.linalg.svd(points - points.mean(0), full_matrices=False)
        self.mean = nn.Parameter(points.mean(0))
        self.directions = nn.Parameter(directions[: Prior.DIRECTIONS])
        self.variances = nn.Parameter(spreads[: Prior.DIRECTIONS] ** 2 / len(points) + Prior.VARIANCE)

    def forward(self, points: Tensor, noise: float) -> Tensor:
        """Return the expected clean points (B, D), given points to which noise of that variance was added."""
        centered, rest = points - self.mean, Prior.VARIANCE / (Prior.VARIANCE + noise)
        along = (centered @ self.directions.T) * (self.variances / (self.variances + noise) - rest)
        return self.mean + along @ self.directions + rest * centered


class _Denoiser(nn.Module):
    """Predicts the clean image from a Gaussian for each class. The last Gaussian, of all images, has no prompt."""

    def __init__(self, images: Tensor, labels: Tensor, classes: int) -> None:
        super().__init__()
        self.config = SimpleNamespace(sample_size=images.shape[-1])
        groups = [images[labels == label] for label in range(classes)]
        self.gaussians = nn.ModuleList(_Gaussian(group if len(group) else images) for group in [*groups, images])

    def forward(self, noisy: Tensor, sigma: float, labels: Tensor) -> tuple[Tensor]:
        points = noisy.flatten(1) * math.sqrt(1 + sigma**2)
        clean = torch.empty_like(points)
        for label in labels.unique().tolist():
            clean[labels == label] = self.gaussians[label](points[labels == label], sigma**2)
        return (clean.view_as(noisy),)


class SmallPipeline:
    """Is called as a `diffusers` pipeline is, with Stable Diffusion's noise schedule. Its prompts are fixed."""

    def __init__(
        self, images: Tensor, labels: Tensor, prompts: Sequence[str], device: torch.device | str = "cpu"
    ) -> None:
        """`images` are square, and `labels` index `prompts`."""
        self._shape, self._prompts, self._device = images.shape[1:], list(prompts), device
        self.unet = _Denoiser(2 * _turned(images, Prior.ROTATION) - 1, labels, len(prompts)).to(device)
        self.scheduler: Any = DPMSolverMultistepScheduler(
            beta_start=0.00085,
            beta_end=0.012,
            beta_schedule="scaled_linear",
            prediction_type="sample",
            use_karras_sigmas=True,
        )

    @torch.no_grad()
    def __call__(
        self,
        prompt: list[str],
        num_inference_steps: int,
        guidance_scale: float,
        generator: list[torch.Generator],
        **_: Any,
    ) -> SimpleNamespace:
        device = self._device
        labels = torch.tensor([len(self._prompts)] * len(prompt) + list(map(self._prompts.index, prompt))).to(device)
        images = torch.stack([torch.randn(self._shape, generator=each) for each in generator]).to(device)
        self.scheduler.set_timesteps(num_inference_steps, device)
        for timestep, sigma in zip(self.scheduler.timesteps, self.scheduler.sigmas.tolist(), strict=False):
            plain, prompted = self.unet(torch.cat([images] * 2), sigma, labels)[0].chunk(2)
            images = self.scheduler.step(plain + guidance_scale * (prompted - plain), timestep, images).prev_sample
        return SimpleNamespace(images=(images / 2 + 0.5).clamp(0, 1))


def _turned(images: Tensor, degrees: float) -> Tensor:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    matrix = torch.tensor([[cos, -sin, 0], [sin, cos, 0]]).expand(len(images), -1, -1)
    grid = nn.functional.affine_grid(matrix, list(images.shape), align_corners=False)
    return nn.functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
