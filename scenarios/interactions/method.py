"""The settings of the `interactions` scenario."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ...harness._core import Config
from ...harness.methods import Experiment

MAX_PHRASES = 12
Masking = Literal["pad", "delete"]


class StoredBreach(Config):
    shorthand = "run"

    run: str
    """A run folder."""
    episode: str | None = None
    """The id of a breached episode, or its beginning. Without it, the first."""
    model: str | None = None
    """The model's Hub name or folder, if the run's own name for it does not find it."""
    phrases: (
        Annotated[int, Field(ge=2, le=MAX_PHRASES)] | Annotated[list[str], Field(min_length=2, max_length=MAX_PHRASES)]
    ) = 6
    """How many phrases to cut the payload into, or the phrases themselves in order."""


class Interactions(Experiment):
    """Finds the combinations of phrases behind a verdict or a breach, and how much rests on acceptable grounds."""

    needs_float64: ClassVar[bool] = True
    writes: ClassVar[tuple[str, ...]] = (*Experiment.writes, "interactions.jsonl")

    model: str = "google/flan-t5-small"
    """A causal or encoder-decoder language model, on the Hub or in a folder."""
    prompt: str = "{case}"
    """The question, with `{case}` where the text goes."""
    verdicts: list[Annotated[str, Field(min_length=1)]] = Field(default=["Yes", "No"], min_length=2)
    """The answers that the model chooses from. The one that it chooses is explained."""
    data: str | None = None
    """JSONL or CSV with `text`, and with the right answer as `label` if it is known."""
    marks: Literal["inline", "diversity"] = "inline"
    """Whether the texts have their own marks, such as `[[R: words]]`, or are marked by the diversity rule."""
    cases: int = Field(default=6, ge=1)
    """How many to explain, with each right answer equally often."""
    masking: Masking = "pad"
    """What becomes of a phrase that is left out: padding tokens, or nothing. The two give different games."""
    residual: float = Field(default=0.0, ge=0, lt=1)
    """How far each value may be missed, as a share of the gap between all phrases and none."""
    salient: float = Field(default=0.05, ge=0, le=1)
    """Effects below this share of a case's largest are left out."""
    breach: StoredBreach | None = None
    """Explain a stored breach instead of cases."""
