"""Network layers on SPD matrices. Their parameters are unconstrained, so any torch optimizer trains them."""

from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from ...harness import BadInput
from ...harness.methods import Numbers, as_tensor
from ...harness.training import load_tensors, save_tensors
from .geometry import FactorGeometry, Geometry, factor

_KIND = "spd classifier"
_FLOOR = 1e-6


class Logits(nn.Module):
    """Multinomial logistic regression from (..., n, n) to (..., classes). Each class has a point and a direction."""

    def __init__(self, size: int, classes: int, geometry: Geometry) -> None:
        super().__init__()
        self._factors = geometry.factors
        self.points = nn.Parameter(torch.zeros(classes, size, size, dtype=torch.float64))
        """Cholesky factors, with the logarithm on the diagonal."""
        self.directions = nn.Parameter(torch.randn(classes, size, size, dtype=torch.float64).tril() / size / 10)

    def forward(self, matrices: Tensor) -> Tensor:
        inputs = factor(matrices)
        at = self._flat(inputs, inputs.diagonal(dim1=-2, dim2=-1).log())
        points = self._flat(self.points, self.points.diagonal(dim1=-2, dim2=-1))
        directions = self.directions.flatten(-2)
        return at @ directions.T - (points * directions).sum(1)

    def _flat(self, factors: Tensor, logs: Tensor) -> Tensor:
        diagonal = self._factors.scale.to(logs) ** 2 / 2 * self._factors.lift(logs)
        return (factors.tril(-1) + torch.diag_embed(diagonal)).flatten(-2)


class ResidualBlock(nn.Module):
    """Moves each matrix along a geodesic, in a direction learned from its eigenvalues. It starts as the identity."""

    def __init__(self, size: int, geometry: Geometry, hidden: int = 32) -> None:
        super().__init__()
        self._geometry = geometry
        last = nn.Linear(hidden, size)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.spectrum = nn.Sequential(nn.Linear(size, hidden), nn.Tanh(), last).double()
        self.rotation = nn.utils.parametrizations.orthogonal(nn.Linear(size, size, bias=False, dtype=torch.float64))

    def forward(self, matrices: Tensor) -> Tensor:
        rotation: Tensor = self.rotation.weight  # pyright: ignore[reportAssignmentType]
        tangent = (rotation * self.spectrum(torch.linalg.eigvalsh(matrices))[..., None, :]) @ rotation.T
        moved = self._geometry.exp(matrices, tangent, _FLOOR)
        # A step that is stopped at the edge rounds to a singular matrix, which the next layer could not factor.
        jitter = 1e-12 if moved.dtype == torch.float64 else 1e-5
        return moved + torch.diag_embed(jitter * moved.diagonal(dim1=-2, dim2=-1))


class Classifier(nn.Module):
    """Divides by `unit`, such as the data's mean variance, and applies residual blocks and then `Logits`."""

    def __init__(self, size: int, classes: int, geometry: Geometry, blocks: int = 0, unit: float = 1) -> None:
        super().__init__()
        self._shape, self._factors = (
            {"size": size, "classes": classes, "blocks": blocks, "unit": unit},
            geometry.factors,
        )
        if geometry.factors.scale.numel() not in (1, size):
            raise BadInput(f"the metric has {geometry.factors.scale.numel()} weights for matrices of {size} rows.")
        self.blocks = nn.Sequential(*(ResidualBlock(size, geometry) for _ in range(blocks)))
        self.logits = Logits(size, classes, geometry)

    def forward(self, matrices: Numbers) -> Tensor:
        matrices = as_tensor(matrices, torch.float64)
        if matrices.shape[-2:] != (size := self._shape["size"], size):
            raise BadInput(f"expected matrices of {size} by {size}, not the shape {tuple(matrices.shape)}.")
        return self.logits(self.blocks(matrices.to(self.logits.points) / self._shape["unit"]))

    def save(self, path: Path | str) -> None:
        stored = {"power": self._factors.power, "scale": self._factors.scale.tolist(), "shape": self._shape}
        save_tensors(path, _KIND, self.state_dict(), stored)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        tensors, stored = load_tensors(path, _KIND)
        geometry = Geometry(FactorGeometry(stored["power"], torch.tensor(stored["scale"], dtype=torch.float64)))
        classifier = cls(geometry=geometry, **stored["shape"])
        classifier.load_state_dict(tensors)
        return classifier.eval()
