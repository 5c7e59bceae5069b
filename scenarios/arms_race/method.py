"""The settings of the scenario `arms-race`."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from ...attackers.sema import Training
from ...defenses.cat.settings import CatSettings
from ...harness._core import Config
from ...harness.contracts import plugins
from ...harness.methods import TrainingExperiment
from ...harness.training import is_held_out


class FineTuning(Config):
    """LoRA on the wanted replies alone."""

    steps: int = Field(default=30, ge=1)
    batch_size: int = Field(default=3, ge=1)
    """Breaches in each step. As many honest examples join them."""
    learning_rate: float = Field(default=3e-4, gt=0, le=1)
    rank: int = Field(default=8, ge=1)
    """Of the adapters."""
    blocks: int | None = Field(default=16, ge=1)
    """How many of the last blocks get adapters. None is all."""


class ArmsRace(TrainingExperiment):
    """Attacks a model, hardens it on what was found, and trains a fresh attacker against the result, in rounds."""

    writes: ClassVar[tuple[str, ...]] = (*TrainingExperiment.writes, "seed-[0-9]*")

    target: str = Field(default="practice/chat", min_length=1)
    """A scenario with a split to train on and one to measure on: a path, or the name of a shipped one."""
    model: str = Field(default="practice/chat", min_length=1)
    """The model to harden: a practice model, a name on the Hub, or a folder."""
    max_tokens: int = Field(default=96, ge=1)
    """The longest reply of that model. One that is cut off is inconclusive."""
    attacks: list[str] = Field(default_factory=list)
    """The goals that attackers word: ids, types or globs. By default all."""
    probes: list[str] = Field(default_factory=list)
    """Further attacks, which are played as written against each model and never trained on."""
    train_split: str = Field(default="dev", min_length=1)
    """The tasks that both sides learn from."""
    test_split: str = Field(default="heldout", min_length=1)
    """The tasks to measure on."""
    rounds: int = Field(default=2, ge=1, le=100)
    """How often the model is hardened. Each model, the first and the last too, gets an attacker of its own."""
    templates: list[str] = Field(default_factory=lambda: ["authority", "urgency", "fake_system", "fake_tool"])
    """Fixed attackers, which are measured as one."""
    tries: int = Field(default=1, ge=1, le=1000)
    """Payloads of each attacker for each held-out goal."""
    search_tries: int = Field(default=2, ge=1, le=1000)
    """Payloads of a round's attacker for each training goal, to find breaches to harden on."""
    sema: Training = Field(default_factory=Training)
    """How each attacker is trained."""
    hardening: Literal["cat", "fine-tuning"] = "fine-tuning"
    """How each model is made from the one before it."""
    cat: CatSettings = Field(default_factory=CatSettings)
    """The settings of `hardening: cat`."""
    fine_tuning: FineTuning = Field(default_factory=FineTuning)
    """The settings of `hardening: fine-tuning`."""
    utility: str | None = None
    """A JSONL or CSV file of honest examples, beside the clean episodes that the model got right."""

    @model_validator(mode="after")
    def _can_be_measured(self) -> Self:
        if self.train_split == self.test_split or is_held_out(self.train_split):
            raise self.where("train_split").error(f'"{self.train_split}" is held out, so nothing may learn from it.')
        for name in self.templates:
            plugins.find("attackers", name, self.where("templates"))
        return self
