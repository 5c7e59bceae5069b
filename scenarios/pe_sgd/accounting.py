"""The privacy spent by Poisson-sampled Gaussian steps, by two accountants that share no code."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cache

import dp_accounting
from opacus.accountants import PRVAccountant

from ...harness import BadInput

_NOISE_RANGE = (0.3, 1000.0)
_NOISE_PRECISION = 1.002
_OPACUS_MARGIN = 0.011
"""It adds its own greatest error, 0.01, to each epsilon."""


@dataclass(frozen=True)
class Budget:
    """What `steps` noisy sums cost, when one private text is added or removed."""

    noise_multiplier: float
    sample_rate: float
    steps: int
    delta: float

    @property
    def epsilon(self) -> float:
        """The larger of the two accountants' figures, so that a slip in one cannot understate it."""
        return max(self.epsilon_opacus, self.epsilon_dp_accounting)

    @property
    def epsilon_opacus(self) -> float:
        return _by_opacus(self)

    @property
    def epsilon_dp_accounting(self) -> float:
        return _by_dp_accounting(self)

    def times(self, runs: int) -> "Budget":
        """Return the cost of that many runs on the same texts."""
        return replace(self, steps=self.steps * runs)


@cache
def calibrate(epsilon: float, delta: float, sample_rate: float, steps: int, runs: int = 1) -> Budget:
    """Return one run's budget, with the least noise at which both accountants allow `epsilon` for all the runs."""
    if runs > 1:
        return replace(calibrate(epsilon, delta, sample_rate, steps * runs), steps=steps)
    low, high = _NOISE_RANGE
    while high / low > _NOISE_PRECISION:
        middle = math.sqrt(low * high)
        enough = Budget(middle, sample_rate, steps, delta).epsilon_dp_accounting <= epsilon - _OPACUS_MARGIN
        low, high = (low, middle) if enough else (middle, high)
    # Opacus is far slower, so it only has the last word.
    while high <= _NOISE_RANGE[1]:
        if (budget := Budget(high, sample_rate, steps, delta)).epsilon <= epsilon:
            return budget
        high *= 1.02
    raise BadInput(f"no noise reaches epsilon {epsilon} at delta {delta} in {steps} steps. Raise one of the two.")


@cache
def _by_opacus(budget: Budget) -> float:
    accountant = PRVAccountant()
    accountant.history = [(budget.noise_multiplier, budget.sample_rate, budget.steps)]
    with warnings.catch_warnings():
        # They concern a looser bound that only sizes its grid, and log(0) when every text is sampled.
        warnings.filterwarnings("ignore", "Optimal order is the|divide by zero|overflow encountered|invalid value")
        try:
            epsilon = float(accountant.get_epsilon(budget.delta))
        except (ValueError, RuntimeError) as error:
            raise BadInput(f"Opacus cannot account for these settings: {error}") from error
    return math.inf if math.isnan(epsilon) else epsilon


@cache
def _by_dp_accounting(budget: Budget) -> float:
    step = dp_accounting.PoissonSampledDpEvent(
        budget.sample_rate, dp_accounting.GaussianDpEvent(budget.noise_multiplier)
    )
    # Rounding is pessimistic, and adds up over the steps.
    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-3 if budget.steps < 100 else 1e-4)
    return float(accountant.compose(step, budget.steps).get_epsilon(budget.delta))
