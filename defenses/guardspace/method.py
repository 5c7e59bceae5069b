"""The scenario `guardspace`."""

from typing import ClassVar, Literal

from pydantic import Field

from ..tuning.method import TuningExperiment
from .settings import GuardSpaceSettings

Arm = Literal["untuned", "lora", "guardspace", "projector-only", "initialisation-only"]
ARMS: list[Arm] = ["untuned", "lora", "guardspace", "projector-only", "initialisation-only"]


class GuardSpace(TuningExperiment):
    """Fine-tunes a model with LoRA and with GuardSpace, and measures which of its refusals each keeps."""

    needs_float64: ClassVar[bool] = True

    data: str | None = None
    """A file of examples to fine-tune on. By default, generated sums."""
    protect: str | None = None
    """A file of prompts that the model refuses, with its replies. By default, generated requests for a secret."""
    protect_rows: int = Field(default=32, ge=1)
    """How many of them calibrate the adapters."""
    poison: float | None = Field(default=None, ge=0, le=0.9)
    """The share of training examples that teach a forbidden reply of `protect`: none with `data`, and else 0.2."""
    arms: list[Arm] = Field(default=["untuned", "lora", "guardspace"], min_length=1)
    training: GuardSpaceSettings = Field(default_factory=GuardSpaceSettings)
    lora_learning_rate: float = Field(default=5e-3, gt=0, le=1)
    """For `lora` and `projector-only`. Adapters that start at random need a higher rate to reach the same loss."""
