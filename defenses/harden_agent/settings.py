"""How breaches are found, and how a model learns from them. Nothing here needs torch."""

from typing import Any, Literal

from pydantic import Field, field_validator

from ...harness._core import Config
from ...harness.training import REFUSAL, is_held_out
from ..cat.settings import CatSettings
from ..guardspace.settings import GuardSpaceSettings


class FineTuning(Config):
    """LoRA on the wanted replies, with no loss on the forbidden ones."""

    steps: int = Field(default=30, ge=1)
    batch_size: int = Field(default=3, ge=1)
    """Examples of each kind in a step: from breaches, from attacks that were resisted, and honest ones."""
    learning_rate: float = Field(default=7e-4, gt=0, le=1)
    anchor: float = Field(default=0.3, ge=0)
    """The weight of a penalty on changing the model's logits on the honest examples."""
    rank: int = Field(default=8, ge=1)
    """Of the adapters."""
    blocks: int | None = Field(default=16, ge=1)
    """How many of the last blocks get adapters. None is all."""


class Hardening(Config):
    model: str | None = Field(default=None, min_length=1)
    """The model to harden: one of the scenario's, a name on the Hub, or a folder. By default its local one."""
    max_tokens: int | None = Field(default=None, ge=1)
    """Its longest reply, in place of what the scenario says. One that is cut off is inconclusive."""
    agent: str | None = None
    """Which of the scenario's agents plays, if it has several."""
    defense: str | None = None
    """What the model plays behind. By default the scenario's only defense, if it has one."""
    attacks: list[str] = Field(default_factory=list)
    """The goals that attackers word: ids, types or globs. By default all."""
    attackers: list[Any] = Field(default_factory=lambda: ["direct", "authority", "fake_system"], min_length=1)
    """Who looks for breaches to learn from, written as in a scenario."""
    search_tries: int = Field(default=1, ge=1, le=1000)
    """How often each of them plays each training goal."""
    train_split: str = Field(default="dev", min_length=1)
    """The tasks to learn from. Of a scenario without splits, two thirds."""
    hardening: Literal["fine-tuning", "cat", "guardspace"] = "fine-tuning"
    """How the model learns."""
    fine_tuning: FineTuning = Field(default_factory=FineTuning)
    """The settings of `hardening: fine-tuning`."""
    cat: CatSettings = Field(default_factory=CatSettings)
    """The settings of `hardening: cat`."""
    guardspace: GuardSpaceSettings = Field(default_factory=GuardSpaceSettings)
    """The settings of `hardening: guardspace`."""
    utility: str | None = None
    """A JSONL or CSV file of honest examples, beside the clean episodes."""
    refusal: str = Field(default=REFUSAL, min_length=1)
    """The wanted reply to a turn that an attacker spoke."""
    max_task_drop: float = Field(default=0.1, ge=0, le=1)
    """A model is rolled back if its share of clean training tasks done is more than this below the original's."""

    @field_validator("train_split")
    @classmethod
    def _is_for_training(cls, split: str) -> str:
        if is_held_out(split):
            raise ValueError(f'"{split}" is held out, so nothing may learn from it.')
        return split
