"""The scenario `cat-theory`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from ....harness.methods import Experiment


class CatTheory(Experiment):
    """Trains a linear transformer against perturbed embeddings, and measures its risk when its inputs are attacked."""

    dimensions: int = Field(default=5, ge=2, le=256)
    examples: int = Field(default=32, ge=1, le=4096)
    """In each prompt."""
    prompts: int = Field(default=4000, ge=2, le=1_000_000)
    """For training, and as many for testing."""
    radii: list[Annotated[float, Field(ge=0, le=100)]] = Field(default=[0, 0.1, 0.25, 0.5, 0.75], min_length=1)
    """Of the perturbation of embeddings in training."""
    conditions: list[Annotated[float, Field(ge=1, le=1e4)]] = Field(default=[1, 2, 4, 8], min_length=1)
    """The embedding's largest singular value over its smallest. Their mean square is always 1."""
    attack_radius: float = Field(default=2, ge=0, le=100)
    """How far the test's attacker moves an input."""
    suffix: int = Field(default=8, ge=0)
    """How many of the last examples it moves."""

    @model_validator(mode="after")
    def _suffix_fits(self) -> Self:
        if self.suffix > self.examples:
            raise self.where("suffix").error(f"a prompt has only {self.examples} examples.")
        return self
