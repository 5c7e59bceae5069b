"""The settings of the `traced` scenario."""

from typing import ClassVar, Literal

from pydantic import Field

from ...harness._core import Config
from ...harness.methods import Experiment

SIGLIP = "google/siglip-base-patch16-224"
Noise = Literal["random", "related", "minimal"]
Arm = Literal["single-score", "scores-only", "similarities-only", "traced"]


class Editing(Config):
    """How a caption is edited."""

    strategy: Literal["elimination", "gcd", "fast-gcd"] = "elimination"
    """Delete a word; replace one, ranked by the gradient; or replace or delete the word whose deletion gains most."""
    steps: int = Field(default=3, ge=0, le=64)
    top: int = Field(default=16, ge=1)
    """Replacements for each word, in the two gradient strategies."""
    sample: int = Field(default=64, ge=1)
    """How many of those `gcd` scores at each step."""


class Traced(Experiment):
    """Finds wrong captions, and the words that make them wrong, from how their score moves as they are edited."""

    extra: ClassVar[str] = "traced"
    writes: ClassVar[tuple[str, ...]] = (*Experiment.writes, "detector.safetensors", "checked.jsonl")

    model: str = SIGLIP
    """A SigLIP or CLIP model, on the Hub or in a folder."""
    data: str | None = None
    """JSONL or CSV with `image` and `caption`. With a `wrong` column its labels are used; without, it is trusted."""
    images: int = Field(default=16, ge=8)
    """How many pictures of shapes to draw when there is no `data`."""
    noises: list[Noise] = Field(default=["random", "related", "minimal"], min_length=1)
    """How trusted captions are made wrong."""
    per_image: int = Field(default=1, ge=1)
    """Trusted captions of each image, for each noise."""
    editing: Editing = Editing()
    arms: list[Arm] = Field(default=["single-score", "scores-only", "similarities-only", "traced"], min_length=1)
    check: str | None = None
    """A second file of `image` and `caption`, for which the detector writes probabilities, suspects and hints."""
    error_rate: float | None = Field(default=None, gt=0, lt=1)
    """The share of wrong captions that you expect in `check`. Without it, that of the training captions."""
