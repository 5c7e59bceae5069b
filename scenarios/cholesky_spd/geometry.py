"""PCM, BWCM and the log-Cholesky metric in closed form. Every operator is batched and differentiable."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...harness import BadInput
from ...harness.methods import Numbers, as_tensor


def _diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1)


def _join(lower: Tensor, diagonal: Tensor) -> Tensor:
    return lower.tril(-1) + torch.diag_embed(diagonal)


def factor(matrices: Numbers) -> Tensor:
    """Return the lower triangular L with L @ L.T equal to each of `matrices` (..., n, n)."""
    matrices = as_tensor(matrices, torch.float64)
    if matrices.ndim < 2 or matrices.shape[-1] != matrices.shape[-2] or not matrices.is_floating_point():
        raise BadInput(f"expected square matrices of floats, not {matrices.dtype} of shape {tuple(matrices.shape)}.")
    with torch.no_grad():
        # The factorization reads one triangle only, so it would accept any other.
        skew = (matrices - matrices.mT).abs_().amax((-2, -1))
        _refuse(~skew.isfinite(), "holds values that are not finite")
        _refuse(skew > 1e-4 * _diagonal(matrices).abs().amax(-1), "is not symmetric")
    factors, failures = torch.linalg.cholesky_ex(matrices)
    _refuse(failures > 0, "is not positive definite. Add a small multiple of the identity")
    return factors


def _refuse(bad: Tensor, problem: str) -> None:
    if bad.any():
        place = ", ".join(map(str, bad.nonzero()[0].tolist()))
        raise BadInput(f"matrix {place} {problem}." if place else f"the matrix {problem}.")


def product(factors: Tensor) -> Tensor:
    return factors @ factors.mT


def to_factor_tangent(at: Tensor, tangent: Numbers) -> Tensor:
    """The derivative of `factor`: turn a symmetric tangent into a triangular one at the factor `at`."""
    half = torch.linalg.solve_triangular(at, as_tensor(tangent, at.dtype), upper=False)
    whitened = torch.linalg.solve_triangular(at, half.mT, upper=False)
    return at @ _join(whitened, _diagonal(whitened) / 2)


def from_factor_tangent(at: Tensor, tangent: Tensor) -> Tensor:
    return tangent @ at.mT + at @ tangent.mT


@dataclass(frozen=True, eq=False)
class FactorGeometry:
    """The operators on Cholesky factors and triangular tangents, all (..., n, n).

    The part under the diagonal is Euclidean, and so is scale * diagonal ** power / power: its logarithm at power 0.
    """

    power: float
    scale: Tensor
    """One number, or one for each place on the diagonal."""

    def lift(self, logs: Tensor) -> Tensor:
        """(x ** power - 1) / power from log x, without cancellation at small powers."""
        return torch.expm1(self.power * logs) / self.power if self.power else logs

    def _lower(self, lifted: Tensor, floor: float | None) -> Tensor:
        """Undo `lift` and the logarithm."""
        if not self.power:
            return lifted.exp()
        shifted = self.power * lifted
        if floor is not None:
            shifted = shifted.clamp(min=floor - 1)
        elif (shifted <= -1).any():
            raise BadInput("the result is not positive definite. Take a shorter step, or give a `floor`.")
        return (shifted.log1p() / self.power).exp()

    def difference(self, start: Tensor, end: Tensor) -> Tensor:
        """(end ** power - start ** power) / power for diagonals (..., n)."""
        return start**self.power * self.lift(end.log() - start.log())

    def inner(self, at: Tensor, x: Tensor, y: Tensor) -> Tensor:
        stretch = self.scale.to(at) * _diagonal(at) ** (self.power - 1)
        return (x * y).tril(-1).sum((-2, -1)) + ((stretch * _diagonal(x)) * (stretch * _diagonal(y))).sum(-1)

    def distance(self, a: Tensor, b: Tensor) -> Tensor:
        diagonal = self.scale.to(a) * self.difference(_diagonal(a), _diagonal(b))
        return torch.linalg.matrix_norm(_join(b - a, diagonal))

    def exp(self, at: Tensor, tangent: Tensor, floor: float | None = None) -> Tensor:
        return _join(at + tangent, _diagonal(at) * self._lower(_diagonal(tangent) / _diagonal(at), floor))

    def leaves(self, at: Tensor, tangent: Tensor) -> Tensor:
        """(...): whether `exp` is undefined, because the geodesic reaches a singular matrix first."""
        return (self.power * _diagonal(tangent) / _diagonal(at) <= -1).any(-1)

    def log(self, at: Tensor, to: Tensor) -> Tensor:
        return _join(to - at, _diagonal(at) * self.lift(_diagonal(to).log() - _diagonal(at).log()))

    def transport(self, at: Tensor, to: Tensor, tangent: Tensor) -> Tensor:
        return _join(tangent, _diagonal(tangent) * (_diagonal(to) / _diagonal(at)) ** (1 - self.power))

    def mean(self, points: Tensor, weights: Tensor) -> Tensor:
        """Average over the first dimension. `weights` has the points' dimensions but the last two, and sums to 1."""
        logs, weights = _diagonal(points).log(), weights[..., None]
        if self.power:
            # Taken from the largest term, so that tiny diagonals neither vanish nor cancel.
            top = (logs * self.power).masked_fill(weights == 0, -torch.inf).amax(0).detach() / self.power
            terms = (weights * (self.power * (logs - top)).exp()).sum(0)
            if (terms <= 0).any():
                raise BadInput("the result is not positive definite. Stay nearer to the given matrices.")
            diagonal = (top + terms.log() / self.power).exp()
        else:
            diagonal = (weights * logs).sum(0).exp()
        return _join((weights[..., None] * points).sum(0), diagonal)

    def add(self, a: Tensor, b: Tensor, floor: float | None = None) -> Tensor:
        return _join(a + b, self._lower(self.lift(_diagonal(a).log()) + self.lift(_diagonal(b).log()), floor))

    def times(self, t: float, a: Tensor, floor: float | None = None) -> Tensor:
        return _join(t * a, self._lower(t * self.lift(_diagonal(a).log()), floor))


@dataclass(frozen=True)
class Geometry:
    """The operators on SPD matrices and symmetric tangents, all (..., n, n). Arrays become tensors. Prefer float64.

    At a power other than 0 a geodesic can leave the SPD matrices. That is an error, unless a `floor` such as 1e-6 is
    given, which stops it just inside.
    """

    factors: FactorGeometry
    """The same operators on Cholesky factors, which spares a factorization at each step."""

    def inner(self, at: Numbers, v: Numbers, w: Numbers) -> Tensor:
        base = factor(at)
        return self.factors.inner(base, to_factor_tangent(base, v), to_factor_tangent(base, w))

    def distance(self, a: Numbers, b: Numbers) -> Tensor:
        return self.factors.distance(factor(a), factor(b))

    def exp(self, at: Numbers, tangent: Numbers, floor: float | None = None) -> Tensor:
        base = factor(at)
        return product(self.factors.exp(base, to_factor_tangent(base, tangent), floor))

    def log(self, at: Numbers, to: Numbers) -> Tensor:
        base = factor(at)
        return from_factor_tangent(base, self.factors.log(base, factor(to)))

    def transport(self, at: Numbers, to: Numbers, tangent: Numbers) -> Tensor:
        base, end = factor(at), factor(to)
        return from_factor_tangent(end, self.factors.transport(base, end, to_factor_tangent(base, tangent)))

    def mean(self, points: Numbers, weights: Numbers | None = None) -> Tensor:
        """The Fréchet mean of `points` (m, ..., n, n), with `weights` (m,) of any positive sum."""
        points = as_tensor(points, torch.float64)
        weights = points.new_ones(len(points)) if weights is None else as_tensor(weights, points.dtype).to(points)
        if points.ndim < 3 or weights.shape != (len(points),) or (weights < 0).any() or not weights.sum() > 0:
            raise BadInput("a mean needs a stack of matrices, and for each a weight of at least 0, not all 0.")
        shares = (weights / weights.sum()).view(-1, *[1] * (points.ndim - 3))
        return product(self.factors.mean(factor(points), shares))

    def geodesic(self, a: Numbers, b: Numbers, t: Numbers | float) -> Tensor:
        """Interpolate from `a` at 0 to `b` at 1. `t` broadcasts against the dimensions before the matrices'."""
        start = factor(a)
        times = torch.as_tensor(t, dtype=start.dtype, device=start.device)[..., None, None]
        start, end, times = torch.broadcast_tensors(start, factor(b), times)
        return product(self.factors.mean(torch.stack([start, end]), torch.stack([1 - times, times])[..., 0, 0]))

    def add(self, a: Numbers, b: Numbers, floor: float | None = None) -> Tensor:
        """The gyro-addition, whose zero is the identity."""
        return product(self.factors.add(factor(a), factor(b), floor))

    def times(self, t: float, a: Numbers, floor: float | None = None) -> Tensor:
        """The gyro-multiple."""
        return product(self.factors.times(t, factor(a), floor))


def pcm(theta: float = 1) -> Geometry:
    """The power-Cholesky metric."""
    return Geometry(FactorGeometry(float(theta), torch.ones((), dtype=torch.float64)))


def bwcm(theta: float = 1, weights: Any = 1.0) -> Geometry:
    """The Bures-Wasserstein-Cholesky metric, with one positive weight, or one for each row."""
    weights = torch.as_tensor(weights, dtype=torch.float64)
    if weights.ndim > 1 or not (weights > 0).all():
        raise BadInput("the weights must be one positive number, or one for each row of a matrix.")
    return Geometry(FactorGeometry(theta / 2, 1 / (2 * weights.sqrt())))


def log_cholesky() -> Geometry:
    """PCM's limit as theta goes to 0."""
    return pcm(0)
