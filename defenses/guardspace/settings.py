"""How GuardSpace calibrates and trains."""

from pydantic import Field

from ...harness._core import Config


class GuardSpaceSettings(Config):
    rank: int = Field(default=16, ge=1)
    last_blocks: int | None = Field(default=4, ge=1)
    """How many of the last blocks get adapters, on every linear layer. Empty means all."""
    tolerance: float = Field(default=1e-13, ge=0, lt=1)
    """A direction is free to learn when its eigenvalue is at most this share of the largest. The authors use 1e-6."""
    free_share: float = Field(default=0.5, ge=0, lt=1)
    """The least share of a layer's directions that stays free, the weakest first. 0 protects exactly, or refuses."""
    steps: int = Field(default=24, ge=1)
    batch_size: int = Field(default=4, ge=1)
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    float32: bool = False
    """Train, and later run, in float32, where the protection is exact, although bfloat16 would be faster."""
