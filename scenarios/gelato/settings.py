"""How a matcher is trained."""

from pydantic import Field

from ...harness._core import Config


class Training(Config):
    """The authors use width 128, batches of 256 and a rate of 0.001, for 30 passes over 40 states of each pair."""

    width: int = Field(default=64, ge=4)
    """Features of a node."""
    layers: int = Field(default=5, ge=1, le=50)
    """Rounds of message passing."""
    steps: int = Field(default=1000, ge=1)
    """Optimizer steps."""
    batch_size: int = Field(default=64, ge=2)
    """Partial matchings in a step."""
    learning_rate: float = Field(default=0.003, gt=0)
    """The peak of a cosine schedule."""
    symmetry: bool = True
    """Leave a match that mirrors a right one out of the wrong ones."""
