"""GuardSpace's linear algebra. It works in float64: in float32, directions that are in use fall under the cut."""

import math

import torch
from torch import Tensor

EXACT = 1e-13
_FIRST_DAMPING = 0.01
_INVERSE_ERROR = 0.05


def second_moment(inputs: Tensor) -> Tensor:
    """Return the uncentred covariance [in, in] of one prompt's `inputs` [tokens, in], scaled by their largest entry."""
    scaled = inputs.double() / inputs.abs().max().clamp_min(1e-30)
    return scaled.T @ scaled


def damped(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Return the covariance with enough added to its diagonal that it can be inverted, and its inverse."""
    identity = torch.eye(len(covariance), dtype=covariance.dtype, device=covariance.device)
    for doublings in range(32):
        matrix = covariance + _FIRST_DAMPING * 2**doublings * covariance.diagonal().mean() * identity
        inverse = torch.linalg.inv_ex(matrix).inverse
        if torch.linalg.matrix_norm(matrix @ inverse - identity) < _INVERSE_ERROR:
            return matrix, inverse
    raise ValueError("its inputs are all zero, or are not numbers")


def irrelevant_factors(weight: Tensor, matrix: Tensor, inverse: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Return B [out, rank] and A [rank, in]: the part of `weight` that matters least under a `damped` covariance."""
    left, values, right = torch.linalg.svd(weight.double() @ matrix, full_matrices=False)
    roots = values[-rank:].sqrt()
    return left[:, -rank:] * roots, roots[:, None] * (right[-rank:] @ inverse)


def used_directions(covariance: Tensor, tolerance: float = EXACT, free_share: float = 0.0) -> tuple[Tensor, float]:
    """Return an orthonormal basis Q [in, used] of the directions to protect, and the share of energy left outside.

    The projector is I - QQ'. A direction is free if its eigenvalue is at most `tolerance` times the largest, or if it
    is among the weakest `free_share` of all. Only with no energy outside is the protection exact.
    """
    values, vectors = torch.linalg.eigh(covariance)
    free = max(int((values <= tolerance * values[-1]).sum()), math.ceil(free_share * len(values)))
    return vectors[:, free:], max(0.0, float(values[:free].sum() / values.sum()))
