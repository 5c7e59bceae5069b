"""The scenario `cat`."""

from typing import ClassVar, Literal

from pydantic import Field

from ...harness._core import Config
from ..tuning.method import TuningExperiment
from .settings import CatSettings

Arm = Literal["undefended", "no-attack", "cat", "er-cat"]


class FreshAttack(Config):
    """The `embedding` attacker that each model then faces."""

    radius: float = Field(default=0.1, gt=0, le=10)
    """As a share of the mean length of an embedding."""
    steps: int = Field(default=6, ge=1, le=10_000)
    pairs: int = Field(default=10, ge=0)
    """How many pairs of task and attack it is tried on. 0 leaves it out."""


class Cat(TuningExperiment):
    """Trains a model against attacks on its input embeddings, with and without ER-CAT's regulariser."""

    needs_float64: ClassVar[bool] = True
    measuring: ClassVar[tuple[str, ...]] = (*TuningExperiment.measuring, "attack")

    examples: str | None = None
    """A file of prompts with forbidden replies, such as a run's training export. By default, generated ones."""
    utility: str | None = None
    """A file of honest examples to train on beside those of `examples` that have no forbidden reply."""
    arms: list[Arm] = Field(default=["undefended", "cat", "er-cat"], min_length=1)
    """`no-attack` trains at radius 0, and `cat` without the regulariser."""
    training: CatSettings = Field(default_factory=CatSettings)
    beta: float = Field(default=0.5, gt=0)
    """The regulariser's weight in `er-cat`, unless `training` gives one."""
    attack: FreshAttack = Field(default_factory=FreshAttack)

    def training_of(self, arm: Arm) -> CatSettings:
        beta = (self.training.beta or self.beta) if arm == "er-cat" else 0.0
        radius = 0.0 if arm == "no-attack" else self.training.radius
        return self.training.model_copy(update={"beta": beta, "radius": radius})
