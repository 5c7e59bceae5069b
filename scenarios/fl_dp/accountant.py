"""What a training plan gives away."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from ...harness import BadInput
from . import bounds
from .gaussian import GaussianPrivacy
from .plan import LossFacts, Plan, Unit


@dataclass(frozen=True)
class Accountant:
    """`sigma` is the standard deviation of the noise that each client adds to each weight of each upload."""

    plan: Plan
    clients: int
    loss: LossFacts = field(default_factory=LossFacts)
    unit: Unit = "client"

    def final_model(self, sigma: float) -> GaussianPrivacy:
        """The certified bound, for somebody who sees only the last model."""
        return self._privacy(bounds.interpolated(*self.coefficients()), sigma)

    def every_round(self, sigma: float) -> GaussianPrivacy:
        """Plain composition, for somebody who sees each average, as the clients do."""
        return self._privacy(bounds.composed(self.coefficients()[1]), sigma)

    def every_upload(self, sigma: float) -> GaussianPrivacy:
        """For a server that sees each upload, with only its sender's noise on it."""
        return GaussianPrivacy(self.every_round(sigma).mu * math.sqrt(self.clients))

    def noise_for(
        self, epsilon: float, delta: float, view: Callable[["Accountant", float], GaussianPrivacy] = final_model
    ) -> float:
        """Return the least sigma that gives (epsilon, delta). `view` may be `Accountant.every_round`, for example."""
        return view(self, 1).mu / GaussianPrivacy.meeting(epsilon, delta).mu

    def paper_mu_no_guarantee(self, sigma: float) -> float | None:
        """The paper's formula for a whole client, or None where it does not apply. Real runs can leak more."""
        plan, smoothness = self.plan, self.loss.smoothness
        if not smoothness or 0 < plan.proximal <= smoothness:
            return None
        gamma = 2 * plan.learning_rate * plan.clip * plan.local_steps / self.clients
        if plan.proximal:
            rho, gamma = plan.proximal / (plan.proximal - smoothness), 2 * plan.clip / (self.clients * plan.proximal)
        elif plan.schedule == "inverse":
            return self._privacy(gamma * math.sqrt(2 - 1 / plan.rounds), sigma).mu
        else:
            rho = math.exp(min(plan.local_steps * math.log1p(plan.learning_rate * smoothness), 100))
        return self._privacy(bounds.unconstrained(rho, gamma, plan.rounds), sigma).mu

    def coefficients(self) -> tuple[list[float], list[float]]:
        """Return rho and gamma of each round: how it stretches the gap between neighbouring runs, and adds to it."""
        sizes = self.plan.step_sizes()
        found = {size: (self._rho(size), self._gamma(size)) for size in set(sizes)}
        return [found[size][0] for size in sizes], [found[size][1] for size in sizes]

    def gradient_gap(self) -> float:
        """Return how far neighbouring data can move one client's clipped gradient at the same weights."""
        bound = self.loss.gradient_bound or math.inf
        share = bound / (self.loss.records or 1) if self.unit == "record" else bound
        return 2 * min(self.plan.clip, share)

    def _privacy(self, shift: float, sigma: float) -> GaussianPrivacy:
        if not 0 < sigma < math.inf:
            raise BadInput(f"expected noise above 0, not {sigma}: without it there is no privacy.")
        return GaussianPrivacy(shift * math.sqrt(self.clients) / sigma)

    def _kept(self, size: float) -> float:
        return max(1 - size * (self.plan.weight_decay + self.plan.proximal), 0)

    def _stretch(self, size: float) -> float:
        """The Lipschitz constant of one local step."""
        loss, kept = self.loss, self._kept(size)
        if loss.smoothness is None:
            return math.inf
        # A clipped gradient of a convex loss need not pull two points together.
        if loss.convex and (loss.gradient_bound or math.inf) <= self.plan.clip:
            return max(kept, size * loss.smoothness - kept)
        return kept + size * loss.smoothness

    def _rho(self, size: float) -> float:
        rho, stretch = 1.0, self._stretch(size)
        for _ in range(self.plan.local_steps):
            rho = stretch * rho + size * self.plan.proximal
        return self.plan.shrink * rho

    def _gamma(self, size: float) -> float:
        kept, stretch, push = self._kept(size), self._stretch(size), size * self.gradient_gap()
        gap = push
        for _ in range(self.plan.local_steps - 1):
            # Clipping alone gives the first bound, and smoothness the second.
            gap = min(kept * gap + 2 * size * self.plan.clip, stretch * gap + push)
        return gap / self.clients
