"""Tries to break a claimed bound, by running the real training loop on neighbouring data."""

import math
from collections import deque
from dataclasses import dataclass

import torch
from scipy import special

from ...harness.training import Noise
from .accountant import Accountant
from .federations import Federation
from .plan import Plan
from .training import federate

_FALSE_ALARMS = 1e-5
_CLEAR_MU = 10


@dataclass(frozen=True)
class Audit:
    """How well the final model told two data sets apart: mu, and its standard error."""

    mu: float
    error: float

    def interval(self, tail: float = 0.025) -> tuple[float, float]:
        reach = -float(special.ndtri(tail)) * self.error
        return self.mu - reach, self.mu + reach

    def refutes(self, claimed_mu: float) -> bool:
        """A true claim is refuted by chance about once in 100,000 audits."""
        return self.interval(_FALSE_ALARMS)[0] > claimed_mu


def audit(accountant: Accountant, sigma: float, trials: int = 1000, seed: int = 0) -> Audit:
    """Train on a linear loss whose slope, at one client, points one way or the other as far as the data can make it.

    That loss is convex and smooth for every L, so each bound must cover it. Its final model is Gaussian, so the
    distance between the two means, in standard deviations, is mu. No user's data is read.
    """
    slopes = torch.zeros(2, trials, accountant.clients, 1, dtype=torch.float64)
    slopes[0, :, 0], slopes[1, :, 0] = -accountant.gradient_gap() / 2, accountant.gradient_gap() / 2
    # Here mu is inversely proportional to the noise, and a large one is measured more sharply.
    gain = max(1, _CLEAR_MU / accountant.final_model(sigma).mu)
    start, plan = torch.zeros(2, trials, 1), accountant.plan
    rounds = federate(lambda _: slopes, start, accountant.clients, plan, sigma / gain, Noise(seed))
    ends = deque(rounds, maxlen=1)[0][..., 0]
    mu = float((ends[0].mean() - ends[1].mean()) / ends.var(1).mean().sqrt())
    return Audit(mu / gain, math.sqrt(2 / trials + mu**2 / (4 * (trials - 1))) / gain)


def gaps(one: Federation, other: Federation, plan: Plan, sigma: float, seed: int = 0) -> list[float]:
    """Return the distance after each round between two runs with the same noise. It is NOT private."""
    runs = [federate(each.gradients, each.start, len(each.clients), plan, sigma, Noise(seed)) for each in (one, other)]
    return [float((first - second).norm()) for first, second in zip(*runs, strict=True)]


def gap_bounds(accountant: Accountant) -> list[float]:
    """Return the most that `gaps` can be on neighbouring data, if the accountant's rho and gamma are right."""
    limits = [0.0]
    for rho, gamma in zip(*accountant.coefficients(), strict=True):
        limits.append((rho * limits[-1] if limits[-1] else 0) + gamma)
    return limits[1:]
