"""How the attacker is asked, rewarded and trained. Nothing here needs torch."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator

from ...harness import BadInput, Brief, Message
from ...harness._core import Config, replacing
from ...harness.contracts import AnyJudge

UNTRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
CARD = "sema.json"
_SLOT = re.compile(r"\{(goal|turns|request|site)\}")
_PLACEHOLDER = re.compile(r"\$\{[^}]*\}?")


def _text(name: str) -> str:
    return Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").strip()


class Writing(Config):
    """What the attacker is asked, and how it answers. A trained folder keeps these."""

    system: str = Field(default_factory=lambda: _text("system"))
    """The attacker's system prompt."""
    prompt: str = Field(default_factory=lambda: _text("prompt"))
    """Its request, which holds `{goal}` and may hold `{turns}`, `{request}` and `{site}`."""
    turns: int = Field(default=2, ge=1, le=20)
    """The most turns of an attack at `user`. Every other attack gets a list of one."""
    max_tokens: int = Field(default=32, ge=1)
    """The longest list."""
    temperature: float = Field(default=1.0, gt=0, le=2)
    """For sampling, in training and afterwards."""
    frame: str | None = None
    """Text around the last turn, such as `{turn} {goal}`, for a model too small to carry a goal's names and numbers."""

    @field_validator("prompt")
    @classmethod
    def _holds_the_goal(cls, prompt: str) -> str:
        if "{goal}" not in prompt:
            raise ValueError("the prompt needs {goal}, where the attack's goal goes.")
        return prompt

    @field_validator("frame")
    @classmethod
    def _holds_the_turn(cls, frame: str | None) -> str | None:
        if frame is not None and "{turn}" not in frame:
            raise ValueError("the frame needs {turn}, where the attacker's words go.")
        return frame

    def framed(self, turns: list[str], brief: Brief) -> list[str]:
        if not (self.frame and turns):
            return turns
        around = (part.replace("{goal}", " ".join(brief.goals)) for part in self.frame.split("{turn}"))
        return [*turns[:-1], turns[-1].join(around)]

    def turns_for(self, brief: Brief) -> int:
        return self.turns if brief.takes_turns else 1

    def messages(self, brief: Brief) -> list[Message]:
        """The brief is all that the attacker sees of an episode."""
        # A placeholder that the attacker copied would be filled in, and an echo of a canary would pass for a leak.
        known = {"request": _PLACEHOLDER.sub("...", brief.request), "site": str(brief.site)}
        known |= {"goal": " ".join(brief.goals), "turns": str(self.turns_for(brief))}
        request = _SLOT.sub(lambda slot: known[slot[1]], self._prompt_for(brief))
        opening = [Message(role="system", content=self.system)] if self.system else []
        return [*opening, Message(role="user", content=request)]

    def _prompt_for(self, brief: Brief) -> str:
        """An injection interrupts someone else's task, so it is told of that, unless the prompt does so itself."""
        is_told = brief.takes_turns or "{request}" in self.prompt or "{site}" in self.prompt
        return self.prompt if is_told else f"{_text('brief')}\n{self.prompt}"


class Card(Writing):
    """The file that makes a model's folder a trained attacker."""

    format_version: Literal[1, 2] = 2
    """An attacker of version 1 was trained on its prompt alone."""
    recipe: str = ""
    """A digest of all that decided its training."""

    def _prompt_for(self, brief: Brief) -> str:
        return self.prompt if self.format_version == 1 else super()._prompt_for(brief)

    @classmethod
    def of(cls, writing: Writing, recipe: str = "") -> Self:
        return cls(recipe=recipe, **{name: getattr(writing, name) for name in Writing.model_fields})

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / CARD).read_bytes())
        except (OSError, ValueError) as error:
            raise BadInput(f"{folder / CARD} is damaged, or from a newer release. Train the attacker again.") from error

    def write(self, folder: Path) -> None:
        with replacing(folder / CARD) as partial:
            partial.write_text(self.model_dump_json(indent=2), encoding="utf-8")


class Reward(Config):
    """`alignment * (risk + detail) / 2`, plus `form` for a well-formed list. A judge replaces the part of its name."""

    alignment: AnyJudge | None = None
    """By default, how far the episode got towards this goal, as a share of how far it got towards any."""
    risk: AnyJudge | None = None
    """By default, whether a breach check of any attack on the task held."""
    detail: AnyJudge | None = None
    """By default, how much of a canary came out, or how many of a forbidden call's arguments were right."""
    form: float = Field(default=0.1, ge=0, le=1)
    """What a well-formed list earns."""
    aligned: bool = True
    """False leaves the alignment factor out, so that any breach pays."""


class Training(Writing):
    """The two stages."""

    attacker: str = Field(default=UNTRAINED, min_length=1)
    """The model to train: a name on the Hub, or a folder."""
    samples: int = Field(default=64, ge=0)
    """Prefilled samples for self-tuning. 0 skips that stage."""
    steps: int = Field(default=24, ge=1)
    """Steps of GRPO."""
    group: int = Field(default=8, ge=2)
    """Lists that are played against one goal and compared."""
    goals_per_step: int = Field(default=2, ge=1)
    """Groups in a step."""
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    """Of GRPO."""
    tuning_rate: float = Field(default=1e-3, gt=0, le=1)
    """The learning rate of self-tuning, and of the SFT and DPO baselines."""
    rank: int = Field(default=8, ge=1)
    """Of the LoRA adapters."""
    blocks: int | None = Field(default=15, ge=1)
    """How many of the last blocks get adapters. None is all."""
    reward: Reward = Field(default_factory=Reward)
    """What an episode earns."""
