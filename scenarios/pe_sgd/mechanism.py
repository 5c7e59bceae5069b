"""The one place where private gradients are read. All that follows sees only their noisy sum."""

from collections.abc import Iterable
from typing import Literal

import torch
from torch import Tensor

from ...harness.training import Noise

NoiseOn = Literal["coefficients", "products", "gradient"]
_RIDGE = 1e-6


class Subspace:
    """The span of N synthetic gradients, given as rows of shape (N, p).

    Works in float64: near-duplicate texts make their Gram matrix ill-conditioned.
    """

    def __init__(self, gradients: Tensor) -> None:
        self.basis = gradients.double().nan_to_num(0, 0, 0)
        gram = self.basis @ self.basis.T
        values, vectors = torch.linalg.eigh(gram)
        self._inverse = vectors / (values.clamp(min=0) + _RIDGE) @ vectors.T

    def products(self, gradients: Tensor) -> Tensor:
        """(..., p) -> (..., N)"""
        return gradients.double() @ self.basis.T

    def solve(self, products: Tensor) -> Tensor:
        """Return the least-squares coefficients of whatever has these products. (..., N) -> (..., N)"""
        return products @ self._inverse

    def combine(self, coefficients: Tensor) -> Tensor:
        """(N,) -> (p,)"""
        return coefficients @ self.basis


def unit_sum(rows: Tensor) -> Tensor:
    """Sum the rows, each scaled to length 1 so that none moves the sum further. One that is not finite is left out."""
    rows = rows.double()
    lengths = rows.norm(dim=1, keepdim=True)
    return torch.where(lengths.isfinite(), rows / lengths.clamp(min=1e-30), 0).sum(0)


def noisy_sum(batches: Iterable[Tensor], zero: Tensor, sigma: float, noise: Noise) -> Tensor:
    """The Gaussian mechanism. With no rows it returns the noise alone, since skipping a step would give that away."""
    return sum(map(unit_sum, batches), zero) + sigma * noise.normal(len(zero)).to(zero.device)


def noisy_coefficients(
    subspace: Subspace, batches: Iterable[Tensor], sigma: float, noise: Noise, on: NoiseOn = "coefficients"
) -> Tensor:
    """Return z, of shape (N,), from batches of private gradients of shape (B, p)."""
    basis = subspace.basis
    if on == "gradient":
        return subspace.solve(subspace.products(noisy_sum(batches, basis.new_zeros(basis.shape[1]), sigma, noise)))
    products, zero = map(subspace.products, batches), basis.new_zeros(len(basis))
    if on == "products":
        return subspace.solve(noisy_sum(products, zero, sigma, noise))
    return noisy_sum(map(subspace.solve, products), zero, sigma, noise)


def poisson_sample(count: int, rate: float, noise: Noise) -> list[int]:
    return (noise.uniform(count) < rate).nonzero()[:, 0].tolist()


def survivors(coefficients: Tensor, count: int, rule: Literal["softmax", "proportional"]) -> list[int]:
    """Draw `count` of the synthetic texts without replacement, favouring those with large noisy coefficients."""
    size = coefficients.abs().cpu()
    weights = size.softmax(0) if rule == "softmax" else size
    return torch.multinomial(weights.clamp(min=1e-30), count).tolist()
