"""The scenario's encoders of images."""

from torch import nn

from ...harness._core import Origin
from ...harness.methods import SmallCNN, load_encoder

_MLP_WIDTH = 128


def build_encoder(name: str, shape: tuple[int, ...], origin: Origin | None = None) -> nn.Module:
    """`name` is `mlp`, `cnn`, a Hub name, a folder or `file.py:function`. `shape` is (channels, height, width)."""
    channels, height, width = shape
    if name == "mlp":
        return nn.Sequential(nn.Flatten(), nn.Linear(channels * height * width, _MLP_WIDTH), nn.ReLU())
    if name == "cnn":
        return SmallCNN(64, channels=channels, stride=2 if height > 16 else 1)
    return load_encoder(name, origin or Origin())
