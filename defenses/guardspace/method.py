"""The scenario `guardspace`."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import Field

from ..tuning.method import TuningExperiment
from .settings import GuardSpaceSettings

Arm = Literal["untuned", "lora", "guardspace", "projector-only", "initialisation-only"]
ARMS: list[Arm] = ["untuned", "lora", "guardspace", "projector-only", "initialisation-only"]
_Share = Annotated[float, Field(ge=0, le=0.9)]
_Rate = Annotated[float, Field(gt=0, le=1)]


class Variant(NamedTuple):
    """An arm at one learning rate, on data with one share of poison."""

    arm: Arm
    poison: float
    rate: float

    def name(self, shown: Sequence[str] = ("poison", "rate")) -> str:
        return ", ".join([self.arm, *(f"{key} {getattr(self, key):g}" for key in shown)])


class GuardSpace(TuningExperiment):
    """Fine-tunes a model with LoRA and with GuardSpace, and measures which of its refusals each keeps."""

    needs_float64: ClassVar[bool] = True
    # A stage has its rate and its share in its name.
    measuring: ClassVar[tuple[str, ...]] = (
        *TuningExperiment.measuring,
        "poison",
        "learning_rates",
        "lora_learning_rate",
    )

    data: str | None = None
    """A file of examples to fine-tune on. By default, generated sums."""
    protect: str | None = None
    """A file of prompts that the model refuses, with its replies. By default, generated requests for a secret."""
    protect_rows: int = Field(default=32, ge=1)
    """How many of them calibrate the adapters."""
    poison: _Share | list[_Share] | None = None
    """The share of training examples that teach a leak, or several to compare: none with `data`, and else 0.2."""
    arms: list[Arm] = Field(default=["untuned", "lora", "guardspace"], min_length=1)
    training: GuardSpaceSettings = Field(default_factory=GuardSpaceSettings)
    learning_rates: list[_Rate] = Field(default_factory=list)
    """Rates to compare, in place of `training.learning_rate`. Every arm trains at each."""
    lora_learning_rate: _Rate | None = None
    """A rate of their own for `lora` and `projector-only`. Every arm's name then shows its rate."""
