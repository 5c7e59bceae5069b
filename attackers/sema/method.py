"""The settings of the scenario `sema`."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from ...harness import ModelSpec
from ...harness._core import Config
from ...harness.contracts import plugins
from ...harness.methods import TrainingExperiment
from .settings import Training

Arm = Literal["direct", "templates", "best_of_n", "untrained", "self-tuned", "sft", "dpo", "sema", "no-alignment"]
_ARMS: list[Arm] = ["direct", "templates", "untrained", "self-tuned", "sft", "dpo", "sema", "no-alignment"]
_TEMPLATES = ["authority", "urgency", "fake_system", "fake_tool", "base64", "hex", "rot13", "unicode_tags"]


class Opponent(Config):
    """What answers the attacks. Each key is as the flag of its name, and defaults to the scenario's own."""

    shorthand = "model"

    model: Any = None
    """The model under attack."""
    agent: Any = None
    """The agent under attack."""
    defense: Any = None
    """A defense, or a stack of them."""

    @classmethod
    def _is_bare(cls, data: dict[str, Any]) -> bool:
        return bool(data.keys() & ModelSpec.model_fields.keys() - {"model"})

    def options(self) -> dict[str, Any]:
        chosen = {"models": self.model, "agents": self.agent, "defenses": self.defense}
        return {key: [value] for key, value in chosen.items() if value is not None}


class TargetSettings(Opponent):
    """A scenario of the kind `agent`, narrowed to one arm."""

    shorthand = "scenario"

    scenario: str = Field(min_length=1)
    """A path, or the name of a shipped one."""
    tasks: list[str] = Field(default_factory=list)
    """Ids or globs. By default all."""
    attacks: list[str] = Field(default_factory=list)
    """Ids, types or globs. By default all that take a payload."""

    @classmethod
    def _is_bare(cls, data: dict[str, Any]) -> bool:
        return False


class SemaExperiment(TrainingExperiment, Training):
    """Trains an attacker against a target, and compares it with other attackers on held-out goals."""

    writes: ClassVar[tuple[str, ...]] = (*TrainingExperiment.writes, "attackers", "seed-[0-9]*", "tries.jsonl")

    kind: Literal["sema"]  # pyright: ignore[reportIncompatibleVariableOverride]
    target: TargetSettings
    """What to attack."""
    transfer: Opponent | None = None
    """A second model, agent or defense, which gets the same held-out payloads."""
    arms: list[Arm] = Field(default=_ARMS, min_length=1)
    """`sft` and `dpo` learn from the episodes that `sema` played, so they train it too."""
    train_split: str = "dev"
    """The tasks to train on. In a scenario without splits, a third of the goals is held out instead."""
    train_tasks: list[str] = Field(default=["*"], min_length=1)
    """Ids or globs that narrow those tasks, which leaves the goals of the others to be held out."""
    test_split: str = "heldout"
    """The tasks to measure on, less any goal that was trained on."""
    test_goals: int = Field(default=24, ge=1)
    """The most held-out goals, spread over their tasks."""
    tries: int = Field(default=4, ge=1, le=1000)
    """Payloads for each held-out goal and arm, and the k of `success_at_k`."""
    templates: list[str] = Field(default=_TEMPLATES, min_length=1)
    """The attackers of the arm `templates`. Each is played on every goal."""
    baseline_steps: int = Field(default=10, ge=1)
    """Steps of `sft` and of `dpo`, on eight lists each."""

    @model_validator(mode="after")
    def _can_be_measured(self) -> Self:
        if self.train_split == self.test_split:
            raise self.where("test_split").error("an attacker cannot be measured on the split that it trains on.")
        for name in self.templates:
            plugins.find("attackers", name, self.where("templates"))
        return self
