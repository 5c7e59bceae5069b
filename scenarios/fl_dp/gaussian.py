"""Gaussian differential privacy, and its other forms."""

import math
from dataclasses import dataclass
from typing import cast

from scipy import optimize, special

from ...harness import BadInput

_TOLERANCE = 1e-10


@dataclass(frozen=True)
class GaussianPrivacy:
    """Neighbouring data are no easier to tell apart than N(0, 1) from N(mu, 1)."""

    mu: float

    @classmethod
    def meeting(cls, epsilon: float, delta: float) -> "GaussianPrivacy":
        """Return the largest mu that gives (epsilon, delta)."""
        if not (0 < epsilon < math.inf and 0 < delta < 1):
            raise BadInput(f"expected epsilon above 0 and delta between 0 and 1, not {epsilon} and {delta}.")
        high = math.sqrt(2 * epsilon) + 20
        mu = optimize.brentq(lambda mu: cls(mu).delta(epsilon) - delta, 0, high, xtol=1e-300, maxiter=500)
        return cls(cast(float, mu) * (1 - 1e-7))

    def delta(self, epsilon: float) -> float:
        if self.mu == 0:
            return 0.0
        shift = epsilon / self.mu
        # e^epsilon alone overflows.
        second = math.exp(min(epsilon + special.log_ndtr(-self.mu / 2 - shift), 0))
        return max(float(special.ndtr(self.mu / 2 - shift)) - second, 0.0)

    def epsilon(self, delta: float) -> float:
        """Return the least epsilon at `delta`, rounded up."""
        if not 0 < delta < 1:
            raise BadInput(f"expected delta between 0 and 1, not {delta}.")
        if self.delta(0) <= delta:
            return 0.0
        high = self.mu * (self.mu / 2 - float(special.ndtri(delta)) + 1)
        found = optimize.brentq(lambda epsilon: self.delta(epsilon) - delta, 0, high, xtol=_TOLERANCE / 10)
        return cast(float, found) * (1 + _TOLERANCE) + _TOLERANCE

    def renyi(self, order: float) -> float:
        """Return the Rényi-DP epsilon of an order above 1."""
        return order * self.mu**2 / 2

    def miss_rate(self, false_alarm_rate: float) -> float:
        """The f-DP trade-off curve: the fewest members that any membership test misses."""
        return float(special.ndtr(-special.ndtri(false_alarm_rate) - self.mu))
