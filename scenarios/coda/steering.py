"""Pulls a diffusion pipeline's samples toward given latents, by correcting what its denoiser returns."""

from collections.abc import Generator
from contextlib import contextmanager
from itertools import count
from typing import Any

import torch
from torch import Tensor

from ...harness import BadInput
from .settings import Steering

PREDICTIONS = ("epsilon", "v_prediction", "sample", "flow_prediction")
_SIGMA_CAP = 14.6
"""Where Stable Diffusion's noise starts. Flow models start at infinity, and the pull is proportional to it."""


def clean_weights(prediction: str, sigma: float) -> tuple[float, float]:
    """Return (a, b) such that the denoiser's guess at the clean latent is a * noisy latent + b * its output.

    `sigma` is the scheduler's: noise over signal, or for a flow model the share of noise.
    """
    signal = (1 + sigma**2) ** -0.5
    weights = [(1 / signal, -sigma), (signal, -sigma * signal), (0.0, 1.0), (1.0, -sigma)]
    return weights[PREDICTIONS.index(prediction)]


def corrected(output: Tensor, noisy: Tensor, target: Tensor, prediction: str, sigma: float, strength: float) -> Tensor:
    """Return the output whose clean guess has moved by strength * sigma * (target - guess). All are (B, ...)."""
    a, b = clean_weights(prediction, sigma)
    ratio = min(sigma / max(1 - sigma, 1e-6), _SIGMA_CAP) if prediction == "flow_prediction" else sigma
    guess = a * noisy.float() + b * output.float()
    return output + (strength * ratio * (target.to(guess) - guess) / b).to(output.dtype)


def prediction_of(scheduler: Any) -> str:
    """Say what the denoiser predicts, if the scheduler is one whose steps can be steered."""
    name = type(scheduler).__name__
    if name == "FlowMatchEulerDiscreteScheduler":
        return "flow_prediction"
    if name != "DPMSolverMultistepScheduler":
        raise BadInput(f"steering needs DPMSolverMultistepScheduler or FlowMatchEulerDiscreteScheduler, not {name}.")
    if scheduler.config.prediction_type not in PREDICTIONS:
        raise BadInput(f'a model that predicts "{scheduler.config.prediction_type}" cannot be steered.')
    return scheduler.config.prediction_type


def denoiser_of(pipeline: Any) -> Any:
    for name in ("unet", "transformer"):
        if isinstance(denoiser := getattr(pipeline, name, None), torch.nn.Module):
            return denoiser
    raise BadInput(f"{type(pipeline).__name__} has no `unet` or `transformer` to steer.")


@contextmanager
def steered(pipeline: Any, targets: Tensor, settings: Steering) -> Generator[None]:
    """Inside, one call of the unchanged pipeline draws one image toward each of `targets` (B, C, H, W)."""
    prediction, calls = prediction_of(pipeline.scheduler), count()

    def correct(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any], outputs: Any) -> None:
        step, steps = next(calls), len(pipeline.scheduler.timesteps)
        noisy, output = args[0] if args else kwargs["hidden_states"], outputs[0]
        if step >= steps or noisy.shape[1:] != targets.shape[1:] or len(noisy) not in (len(targets), 2 * len(targets)):
            raise BadInput(
                f"{type(pipeline).__name__} cannot be steered: its denoiser must be called once a step, on latents of "
                f"shape {tuple(targets.shape)}, but call {step + 1} of {steps} steps had {tuple(noisy.shape)}."
            )
        if step < int(steps * settings.share):
            # The prompted half comes last, and some denoisers append a variance to the channels.
            part = (slice(-len(targets), None), slice(targets.shape[1]))
            sigma = float(pipeline.scheduler.sigmas[step])
            output[part] = corrected(output[part], noisy[part], targets, prediction, sigma, settings.strength)

    with denoiser_of(pipeline).register_forward_hook(correct, with_kwargs=True):
        yield
