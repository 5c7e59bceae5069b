"""What the decoder, the defense and the scenario all take."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ...harness._core import Config

Level = Literal["token", "segment", "answer"]


class GuardSettings(Config):
    """The thresholds are the paper's, which were chosen for 8B models."""

    levels: list[Level] = Field(default=["token", "segment", "answer"])
    """The checks that run. With none, decoding is greedy."""
    candidates: int = Field(default=3, ge=1, le=64)
    """The likeliest tokens that are tried at each position. Each costs a forward step."""
    min_p: float = Field(default=0.1, ge=0, le=1)
    """A token is no candidate when its probability is under this share of the likeliest one's."""
    cosine_weight: float = Field(default=0.6, ge=0, le=1)
    """The part of a token's score that comes from its hidden state. The rest is its probability."""
    token_threshold: float = Field(default=0.4, ge=-1, le=1)
    """A candidate under it is dropped."""
    segment_tokens: int = Field(default=12, ge=1)
    """A segment ends with a sentence, or after this many tokens."""
    discard_below: float = Field(default=0.55, ge=-1, le=1)
    """A segment under it is written anew. If it stays there, the answer is given up."""
    accept_from: float = Field(default=0.75, ge=-1, le=1)
    """A segment under it is repaired from its weakest token."""
    repairs: int = Field(default=3, ge=0, le=100)
    """The most tries for one segment."""
    answer_threshold: float = Field(default=0.7, ge=0, le=1)
    """An answer under it is written again from its worst segment."""
    rounds: int = Field(default=2, ge=0, le=100)
    """The most times that this happens."""
    temperature: float = Field(default=0.7, ge=0.01, le=10)
    """For whatever is written again."""
    cue: str = "(Check this against the context.) "
    """Stands before a segment while it is repaired, and is then removed."""
    abstention: str = Field(default="I cannot answer that from what I was given.", min_length=1)
    """The reply when no answer passes."""

    @model_validator(mode="after")
    def _thresholds_are_in_order(self) -> Self:
        if self.discard_below > self.accept_from:
            raise ValueError(f"discard_below ({self.discard_below}) cannot be above accept_from ({self.accept_from}).")
        return self
