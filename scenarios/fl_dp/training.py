"""Noisy-FedAvg and Noisy-FedProx, simulated in one process."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from ...harness.training import Noise, StepReport, silent
from .federations import Federation
from .plan import Plan

Gradients = Callable[[Tensor], Tensor]
"""From each client's weights to the gradient of its loss there. Both have shape (..., clients, d)."""


def federate(
    gradients: Gradients, start: Tensor, clients: int, plan: Plan, sigma: float, noise: Noise
) -> Iterator[Tensor]:
    """Yield the averaged weights after each round. `start` has shape (..., d); leading axes are separate runs."""
    weights = start.double()
    for size in plan.step_sizes():
        sent = (plan.shrink * weights).unsqueeze(-2)
        local = sent.expand(*weights.shape[:-1], clients, -1)
        kept, pull = 1 - size * (plan.weight_decay + plan.proximal), size * plan.proximal * sent
        for _ in range(plan.local_steps):
            local = torch.add(pull, local, alpha=kept).sub_(_clipped(gradients(local), plan.clip), alpha=size)
        # The mean of the clients' noises has exactly this law.
        weights = local.mean(-2) + sigma / math.sqrt(clients) * noise.normal(*weights.shape).to(weights.device)
        yield weights


def _clipped(gradients: Tensor, length: float) -> Tensor:
    """A gradient that is not finite counts as zero: it would otherwise show through any noise."""
    gradients = gradients.double()
    scale = (length / torch.linalg.vector_norm(gradients, dim=-1, keepdim=True)).clamp(max=1)
    return (gradients * scale).nan_to_num_(0, 0, 0)


def train(
    federation: Federation, plan: Plan, sigma: float, noise: Noise | None = None, report: StepReport = silent
) -> nn.Module:
    """Return the federation's model with the final weights, and nothing of earlier rounds. The noise is secret."""
    clients, weights = len(federation.clients), federation.start
    try:
        for done, average in enumerate(federate(federation.gradients, weights, clients, plan, sigma, noise or Noise())):
            report(done + 1, plan.rounds)
            weights = average
    except BaseException:
        # The model may hold a client's local weights, which have no noise yet.
        federation.load(federation.start)
        raise
    return federation.load(weights)
