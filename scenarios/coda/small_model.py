"""A small class-conditional diffusion model in pixels, for when no pretrained generator is at hand."""

import math
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import torch
from diffusers.schedulers.scheduling_dpmsolver_multistep import DPMSolverMultistepScheduler
from torch import Tensor, nn

from ...harness.training import StepReport, batch_at, cosine_schedule, fit, silent
from .settings import Prior

_BATCH_SIZE = 128
_UNPROMPTED_SHARE = 0.15
_FREQUENCIES = 16


class _Denoiser(nn.Module):
    """Predicts the clean image, which unlike the noise fits through layers that are narrower than the image."""

    def __init__(self, shape: Sequence[int], classes: int, width: int) -> None:
        super().__init__()
        self.config = SimpleNamespace(sample_size=shape[-1])
        self.first, self.last = nn.Linear(math.prod(shape), width), nn.Linear(width, math.prod(shape))
        self.time, self.label = nn.Linear(2 * _FREQUENCIES, width), nn.Embedding(classes + 1, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
            for _ in range(3)
        )
        nn.init.normal_(self.label.weight, std=0.2)

    def forward(self, noisy: Tensor, timesteps: Tensor, labels: Tensor) -> tuple[Tensor]:
        angles = timesteps[:, None] * torch.logspace(-3, -1, _FREQUENCIES, device=noisy.device)
        condition = self.time(torch.cat([angles.sin(), angles.cos()], 1)) + self.label(labels)
        hidden = self.first(noisy.flatten(1))
        for block in self.blocks:
            hidden = hidden + block(hidden + condition)
        return (self.last(hidden).tanh().view_as(noisy),)


class SmallPipeline:
    """Is called as a `diffusers` pipeline is, with Stable Diffusion's noise schedule. Its prompts are fixed."""

    def __init__(self, shape: Sequence[int], prompts: Sequence[str], width: int) -> None:
        self._shape, self._prompts = tuple(shape), list(prompts)
        self.unet = _Denoiser(shape, len(prompts), width)
        self.scheduler: Any = DPMSolverMultistepScheduler(
            beta_start=0.00085,
            beta_end=0.012,
            beta_schedule="scaled_linear",
            prediction_type="sample",
            use_karras_sigmas=True,
        )

    @classmethod
    def train(
        cls,
        images: Tensor,
        labels: Tensor,
        prompts: Sequence[str],
        settings: Prior,
        device: torch.device | str = "cpu",
        report: StepReport = silent,
        checkpoint: Path | None = None,
    ) -> Self:
        """`images` are square, and `labels` index `prompts`. It is one fixed model, as a pretrained one would be."""
        torch.manual_seed(0)
        pipeline = cls(images.shape[1:], prompts, settings.width)
        denoiser, scheduler = pipeline.unet.to(device), pipeline.scheduler
        clean, labels = (2 * _turned(images, settings.ROTATION) - 1).to(device), labels.to(device)

        def loss_at(step: int) -> Tensor:
            rows = batch_at(step, len(clean), _BATCH_SIZE, 0)
            times = torch.randint(len(scheduler.alphas_cumprod), (len(rows),))
            signal = scheduler.alphas_cumprod[times].view(-1, 1, 1, 1).to(device)
            noisy = signal.sqrt() * clean[rows] + (1 - signal).sqrt() * torch.randn_like(clean[rows])
            asked = labels[rows].masked_fill(torch.rand(len(rows)).to(device) < _UNPROMPTED_SHARE, len(prompts))
            return nn.functional.mse_loss(denoiser(noisy, times.to(device), asked)[0], clean[rows])

        optimizer = torch.optim.AdamW(denoiser.parameters(), 0.002, weight_decay=0, fused=True)
        fit(
            denoiser, loss_at, settings.steps, optimizer, schedule=cosine_schedule, report=report, checkpoint=checkpoint
        )
        return pipeline

    @torch.no_grad()
    def __call__(
        self,
        prompt: list[str],
        num_inference_steps: int,
        guidance_scale: float,
        generator: list[torch.Generator],
        **_: Any,
    ) -> SimpleNamespace:
        device = self.unet.last.weight.device
        labels = torch.tensor([len(self._prompts)] * len(prompt) + list(map(self._prompts.index, prompt))).to(device)
        images = torch.stack([torch.randn(self._shape, generator=each) for each in generator]).to(device)
        self.scheduler.set_timesteps(num_inference_steps, device)
        for timestep in self.scheduler.timesteps:
            plain, prompted = self.unet(torch.cat([images] * 2), timestep.expand(len(labels)), labels)[0].chunk(2)
            images = self.scheduler.step(plain + guidance_scale * (prompted - plain), timestep, images).prev_sample
        return SimpleNamespace(images=(images / 2 + 0.5).clamp(0, 1))


def _turned(images: Tensor, degrees: float) -> Tensor:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    matrix = torch.tensor([[cos, -sin, 0], [sin, cos, 0]]).expand(len(images), -1, -1)
    grid = nn.functional.affine_grid(matrix, list(images.shape), align_corners=False)
    return nn.functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
