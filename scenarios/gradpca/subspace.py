"""The principal subspace of a few long vectors, found from their small Gram matrix."""

import torch
from torch import Tensor

from ...harness import BadInput

_LEAST_EIGENVALUE = 1e-12
_COLUMNS_AT_ONCE = 2**16


def principal_subspace(means: Tensor, trace: float) -> tuple[Tensor, Tensor]:
    """Return the centre, (width,), and the fewest orthonormal rows, (k, width), that keep this share of the trace.

    `means` is (classes, width). The work is in float64, a few columns at a time.
    """
    parts = means.cpu().split(_COLUMNS_AT_ONCE, 1)
    values, vectors = torch.linalg.eigh(sum(each @ each.T for each in map(_centred, parts)))
    values, vectors = values.flip(0), vectors.flip(1)
    if not values[0] > 0:
        raise BadInput("every class has the same mean gradient in these layers. Choose an earlier one.")
    enough = int((values.cumsum(0) < trace * values.sum()).sum()) + 1
    kept = min(enough, int((values > _LEAST_EIGENVALUE * values[0]).sum()))
    lift = (vectors[:, :kept] * values[:kept].rsqrt()).T
    return means.mean(0), torch.cat([(lift @ _centred(part)).to(means.dtype) for part in parts], 1).to(means.device)


def share_within(vectors: Tensor, centre: Tensor, basis: Tensor) -> Tensor:
    """How much of each row's length about the centre lies in the subspace, from 0 to 1.

    The centre itself has no direction, and scores 0, as does a row that is not finite: in doubt, an input is flagged.
    """
    with torch.autocast(vectors.device.type, enabled=False):
        offsets = vectors - centre
        return ((offsets @ basis.T).norm(dim=1) / offsets.norm(dim=1)).nan_to_num(0, 0, 0).clamp(max=1)


def _centred(part: Tensor) -> Tensor:
    return part.double() - part.double().mean(0)
