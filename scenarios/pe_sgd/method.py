"""The `pe-sgd` scenario."""

from typing import ClassVar, Literal

from pydantic import Field

from ...harness.methods import Experiment
from .settings import Settings, Variant

Arm = Literal["base", "warm-up", Variant]


class PeSgd(Experiment, Settings):
    """Fine-tunes a language model on private texts with differential privacy, beside DP-SGD."""

    needs_float64: ClassVar[bool] = True
    extra: ClassVar[str] = "pe-sgd"
    writes: ClassVar[tuple[str, ...]] = (*Experiment.writes, "release")

    arms: list[Arm] | None = Field(default=None, min_length=1)
    """By default `base`, `warm-up` and `pe-sgd`, and on public data also `dp-sgd` and `fixed-subspace`.

    On private data, the adapters of all arms and seeds share `epsilon`, so each further one makes all of them noisier.
    """
    model: str = "distilbert/distilgpt2"
    """A causal language model: a Hub name or a folder."""
    domain: str = Field(default="", max_length=2000)
    """One line on what the private texts are. It is treated as public, and `data` needs it."""
    data: str | None = None
    """The private texts, as JSONL or CSV. By default, sentences of Python's documentation."""
    test_data: str | None = None
    """Held-out texts that are NOT private: their loss is reported without noise."""
    text_column: str = "text"
    """The column that holds the text, in both files."""
    person_column: str | None = None
    """The column that says whose a text is. Only each person's first text is used, so the guarantee is per person."""
    public_data: bool = False
    """Says that `data` needs no protection. The noise is then seeded, so the run repeats and guarantees nothing."""
    merge: bool = False
    """Also write each adapter merged into the model, as a folder that runs as `hf/FOLDER`."""

    @property
    def is_public(self) -> bool:
        return self.public_data or self.data is None

    @property
    def all_arms(self) -> list[Arm]:
        rivals: list[Arm] = ["dp-sgd", "fixed-subspace"] if self.is_public else []
        return list(dict.fromkeys(self.arms or ["base", "warm-up", *rivals, "pe-sgd"]))
