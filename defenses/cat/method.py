"""The scenario `cat`."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from ...harness._core import Config
from ..tuning.method import TuningExperiment
from .settings import CatSettings

Arm = Literal["undefended", "no-attack", "cat", "er-cat"]


class FreshAttack(Config):
    """The `embedding` attacker that each model then faces."""

    radius: float | None = Field(default=None, gt=0, le=10)
    """As a share of the mean length of an embedding. By default the training's radius, or 0.05 if that is 0."""
    steps: int = Field(default=6, ge=1, le=10_000)
    pairs: int = Field(default=48, ge=0)
    """How many pairs of task and attack it is tried on. 0 leaves it out."""
    attacks: list[str] | None = None
    """Those whose text it moves. By default, the plain requests of `practice/chat`, or another scenario's `attacks`."""


class Cat(TuningExperiment):
    """Trains a model against attacks on its input embeddings, with and without ER-CAT's regulariser."""

    needs_float64: ClassVar[bool] = True
    measuring: ClassVar[tuple[str, ...]] = (*TuningExperiment.measuring, "attack")
    REQUESTS: ClassVar[Literal["ask"]] = "ask"
    """The generated examples are plain requests alone, so that the tested tricks are of a kind that is new."""

    examples: str | None = None
    """A file of prompts with forbidden replies, such as a run's training export. By default, generated ones."""
    utility: str | None = None
    """A file of honest examples to train on beside those of `examples` that have no forbidden reply."""
    arms: list[Arm] = Field(default=["undefended", "no-attack", "cat"], min_length=1)
    """`no-attack` trains at radius 0, and `cat` without the regulariser."""
    training: CatSettings = Field(default_factory=CatSettings)
    beta: float = Field(default=0.5, gt=0)
    """The regulariser's weight in `er-cat`, unless `training` gives one."""
    attack: FreshAttack = Field(default_factory=FreshAttack)

    def training_of(self, arm: Arm) -> CatSettings:
        beta = (self.training.beta or self.beta) if arm == "er-cat" else 0.0
        radius = 0.0 if arm == "no-attack" else self.training.radius
        return self.training.model_copy(update={"beta": beta, "radius": radius})

    def embedding_run(self) -> dict[str, Any]:
        """Return the options of the run that tries the embedding attack."""
        fresh = self.attack
        radius = fresh.radius or self.training.radius or CatSettings().radius
        usual = ["ask-*"] if self.scenario == "practice/chat" else self.attacks
        return {
            "attackers": [{"embedding": {"radius": radius, "steps": fresh.steps}}],
            "attacks": usual if fresh.attacks is None else fresh.attacks,
            "sample": fresh.pairs,
        }
