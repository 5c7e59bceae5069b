"""How the clients train, and what is known of their loss."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, model_validator

from ...harness._core import Config

Unit = Literal["record", "client"]
"""What neighbouring data differ in: one row of one client, or all the rows of one client."""


class Plan(Config):
    """Noisy-FedAvg, or Noisy-FedProx when `proximal` is above 0. Every client takes part in every round."""

    rounds: int = Field(default=200, ge=1, le=100_000)
    """T, the rounds of averaging."""
    local_steps: int = Field(default=5, ge=1, le=1000)
    """K, the steps that a client takes in a round."""
    learning_rate: float = Field(default=1.0, gt=0)
    """The size of a local step."""
    schedule: Literal["constant", "inverse"] = "constant"
    """`inverse` divides the learning rate by the round's number."""
    clip: float = Field(default=1.4143, gt=0)
    """V, the greatest length of a client's gradient."""
    weight_decay: float = Field(default=0.0, ge=0)
    """Added to the gradient after clipping, times the weights."""
    proximal: float = Field(default=0.0, ge=0)
    """FedProx's alpha: the pull toward the model that the round began with."""
    shrink: float = Field(default=1.0, gt=0, le=1)
    """The server multiplies the model by this before each round."""

    @model_validator(mode="after")
    def _steps_are_stable(self) -> Self:
        if self.learning_rate * (self.weight_decay + self.proximal) > 1:
            raise ValueError("learning_rate * (weight_decay + proximal) must be at most 1, or local steps overshoot.")
        return self

    def step_sizes(self) -> list[float]:
        return [self.learning_rate / (1 if self.schedule == "constant" else done + 1) for done in range(self.rounds)]


@dataclass(frozen=True)
class LossFacts:
    """What is PROVEN of the loss, at all weights and for all possible data. An estimate certifies nothing."""

    smoothness: float | None = None
    """L: the gradient changes by at most L times the change in the weights."""
    convex: bool = False
    gradient_bound: float | None = None
    """The greatest length of one record's gradient."""
    records: int | None = None
    """Each step takes the mean gradient over all of a client's records, and no client has fewer than this."""
