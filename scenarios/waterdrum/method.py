"""The `waterdrum` scenario."""

from typing import ClassVar, Literal

from pydantic import Field

from ...harness.methods import Experiment

Arm = Literal[
    "original",
    "retrained",
    "gradient-ascent",
    "gradient-difference",
    "task-vector",
    "waterdrum",
    "rouge",
    "rouge-unmarked",
]


class WaterDrum(Experiment):
    """Watermarks each owner's texts, and measures how much of a watermark survives unlearning."""

    extra: ClassVar[str] = "waterdrum"
    writes: ClassVar[tuple[str, ...]] = (*Experiment.writes, "sets", "marked.jsonl")

    action: Literal["benchmark", "watermark", "verify", "measure"] = "benchmark"
    """`watermark` marks `data`; `verify` scores it; `measure` compares `model` with `unlearned` on marked `data`.
    `benchmark` does it all: it marks, trains, unlearns and measures."""
    data: str | None = None
    """Texts and their owners, as JSONL or CSV. By default, sentences of Python's documentation."""
    text_column: str = "text"
    """The column that holds the text."""
    owner_column: str = "owner"
    """The column that says whose it is."""
    keys: str | None = None
    """The owners' secret keys, outside the run folder. `watermark` makes the file. A benchmark needs none."""
    forget: str | None = None
    """The owner who asks to be forgotten. In a benchmark, by default the last."""

    model: str = "distilbert/distilgpt2"
    """The causal language model that a benchmark trains, or for `measure` the one before unlearning."""
    unlearned: str | None = None
    """For `measure`: the model after unlearning."""

    writer: str = "distilbert/distilgpt2"
    """The model that writes the watermark. Verifying needs its tokenizer."""
    rewrite: Literal["paraphrase", "continue"] = "paraphrase"
    """`paraphrase` needs a chat model. `continue` keeps only a text's opening, so it is for benchmarks alone."""
    strength: float = Field(default=2.0, ge=0, le=20)
    """The paper's kappa: how hard the watermark pushes the writer."""
    candidates: int = Field(default=8, ge=1, le=64)
    """The paraphrases to choose each from."""
    similarity_model: str | None = "sentence-transformers/all-MiniLM-L6-v2"
    """Judges how well a paraphrase keeps the meaning. Without one, the first paraphrase is taken."""

    prompt_tokens: int = Field(default=50, ge=1, le=4096)
    """The opening of a text that a model is prompted with."""
    completion_tokens: int = Field(default=200, ge=4, le=4096)
    """The most that it may add. A benchmark cuts its texts to the sum of the two."""
    samples: int = Field(default=10, ge=1, le=100)
    """The completions of each prompt."""

    arms: list[Arm] = Field(
        default=["original", "retrained", "gradient-difference", "waterdrum", "rouge"], min_length=1
    )
    """Models to measure, and measures to validate. `rouge-unmarked` trains its own models, on unmarked texts."""
    duplicates: list[Literal["none", "paraphrased", "exact"]] = Field(default=["none"], min_length=1)
    """One benchmark set for each: what the other owners hold of the texts to forget."""
    paraphraser: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    """The chat model that writes the paraphrased duplicates."""
    texts_per_owner: int = Field(default=400, ge=2)
    """A benchmark takes each owner's first texts, up to this many."""
    FRACTIONS: ClassVar[tuple[float, ...]] = (0.5,)
    """For calibration: the shares of the forgotten owner's texts to retrain with, beside none and all."""
    lora_rank: int | None = Field(default=None, ge=1, le=256)
    """Train adapters of this rank, in place of all the blocks."""
    epochs: int = Field(default=8, ge=1, le=1000)
    """Passes over the training texts."""
    learning_rate: float = Field(default=5e-4, gt=0, le=1)
    """AdamW's, in training."""
    UNLEARNING_EPOCHS: ClassVar[int] = 4
    """Passes over the texts to forget."""
    UNLEARNING_RATE: ClassVar[float] = 1e-4
    """AdamW's, in unlearning."""
    batch_size: int = Field(default=8, ge=1, le=1024)
    """Texts in one training step."""
