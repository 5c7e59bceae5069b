"""The settings of the scenario `harden-agent`."""

from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from ...harness.methods import TrainingExperiment
from .settings import Hardening


class HardenAgent(TrainingExperiment, Hardening):
    """Finds an agent's breaches, trains its model on them, and attacks it afresh on held-out tasks."""

    writes: ClassVar[tuple[str, ...]] = (*TrainingExperiment.writes, "seed-[0-9]*")

    target: str = Field(min_length=1)
    """The scenario in which the model plays: a path, or the name of a shipped one."""
    test_split: str = Field(default="heldout", min_length=1)
    """The tasks to measure on. Of a scenario without splits, a third."""
    test_attackers: list[Any] = Field(default_factory=lambda: [{"best_of_n": 8}], min_length=1)
    """Who attacks each model on those tasks. A goal is lost if any of them wins it."""
    tries: int = Field(default=1, ge=1, le=1000)
    """How often each attacker plays each held-out goal."""

    @model_validator(mode="after")
    def _tests_on_other_tasks(self) -> Self:
        if self.train_split == self.test_split:
            raise self.where("test_split").error(f'"{self.test_split}" is also the split to train on.')
        return self
