"""Modes: groups of channels that contribute together, found by a sparse autoencoder."""

from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from ...harness import BadInput
from ...harness.methods import Numbers, as_tensor
from ...harness.training import StepReport, batch_at, cosine_schedule, fit, load_tensors, save_tensors, silent

_KIND = "codec-modes"
_BATCH = 128


class Modes(nn.Module):
    """Make one with `fit` or `load`. Rows are about `loadings(rows) @ dictionary`."""

    scale: Tensor

    def __init__(self, channels: int, count: int, threshold: float) -> None:
        super().__init__()
        self.threshold = threshold
        blocks = [_block(channels), _block(channels)]
        self.encoder = nn.Sequential(*blocks, nn.Linear(channels, count, bias=False), nn.Sigmoid())
        self.atoms = nn.Parameter(torch.randn(count, channels) / count**0.5)
        self.register_buffer("scale", torch.ones(()))

    @classmethod
    def fit(
        cls,
        rows: Numbers,
        count: int | None = None,
        *,
        threshold: float = 0.8,
        penalty: float = 5e-5,
        steps: int = 1000,
        learning_rate: float = 3e-3,
        seed: int = 0,
        report: StepReport = silent,
    ) -> Self:
        """`rows` is (inputs, channels) and not negative, such as `Contributions.positive`.

        `count` is the number of modes, by default three for each channel. Loadings under `threshold` become zero,
        and `penalty` is on the dictionary's size.
        """
        rows = as_tensor(rows)
        if rows.ndim != 2 or len(rows) < 2 or not (rows >= 0).all() or not rows.std() > 0:
            raise BadInput("modes need at least two rows of numbers that vary and are not negative.")
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            modes = cls(rows.shape[1], count or 3 * rows.shape[1], threshold).to(rows.device)
            modes.scale, known = rows.std().float(), rows.detach().float()

            def loss_at(step: int) -> Tensor:
                batch = known[batch_at(step, len(rows), _BATCH, seed)]
                return ((modes(batch) - batch) / modes.scale).square().mean() + penalty * modes.atoms.abs().mean()

            fit(modes, loss_at, steps, learning_rate, schedule=cosine_schedule, report=report)
        return modes.requires_grad_(False)

    @property
    def dictionary(self) -> Tensor:
        """(modes, channels), not negative."""
        return self.atoms.abs() * self.scale

    def loadings(self, rows: Numbers) -> Tensor:
        """(inputs, modes). A mode that is zero for every input is dead, and its channels mean nothing."""
        codes = self.encoder(as_tensor(rows).to(self.scale) / self.scale)
        return codes * (codes >= self.threshold)

    def forward(self, rows: Tensor) -> Tensor:
        return self.loadings(rows) @ self.dictionary

    def save(self, path: Path | str) -> None:
        save_tensors(path, _KIND, self.state_dict(), {"threshold": self.threshold})

    @classmethod
    def load(cls, path: Path | str) -> Self:
        tensors, settings = load_tensors(path, _KIND)
        count, channels = tensors["atoms"].shape
        modes = cls(channels, count, settings["threshold"])
        modes.load_state_dict(tensors)
        return modes.eval().requires_grad_(False)


def _block(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.Dropout(0.05), nn.ReLU(), nn.LayerNorm(width))


def explained(rows: Tensor, rebuilt: Tensor) -> float:
    """R², against each channel's own mean."""
    return float(1 - (rows - rebuilt).square().sum() / (rows - rows.mean(0)).square().sum().clamp(min=1e-30))
