"""The settings of the `token-guard` scenario."""

from typing import ClassVar, Literal

from pydantic import Field

from ...harness.methods import Experiment
from .settings import GuardSettings

Reranking = Literal["by-score", "by-likelihood", "by-vote"]
Arm = Literal["greedy", "best-of-n", "token-guard", "calibrated", "no-token", "no-segment", "no-answer", Reranking]


class TokenGuardMethod(Experiment):
    """Token-Guard against greedy decoding, on questions about a passage."""

    writes: ClassVar[tuple[str, ...]] = (*Experiment.writes, "answers.jsonl")

    arms: list[Arm] = Field(
        default=["greedy", "best-of-n", "token-guard", "calibrated", "no-token", "no-segment", "no-answer"],
        min_length=1,
    )
    """`best-of-n` spends the steps of `token-guard` on samples, and takes the likeliest. `no-` drops one level.

    `by-score`, `by-likelihood` and `by-vote` each pick one of the same `chains` samples.
    """
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """A causal language model: a name on the Hub, or a folder."""
    data: str | None = None
    """JSONL or CSV with `passage`, `question`, `answer` and optionally `wrong_answer`, or with HaluEval's columns.

    By default, generated passages about invented things.
    """
    rows: int = Field(default=32, ge=2, le=1_000_000)
    """The most questions to test on, in the file's order."""
    calibration_rows: int = Field(default=16, ge=2, le=10_000)
    """The file's last rows, which set the thresholds of `calibrated`. They are then not tested on."""
    max_tokens: int = Field(default=16, ge=1, le=4096)
    """The longest answer."""
    system: str = "Answer the question from the passage. Give only the answer, in as few words as possible."
    """The system prompt of every arm."""
    demonstrations: bool = True
    """Whether two invented questions with short answers come first."""
    reasoning: bool = False
    """Whether their answers give a reason first. What follows "So the answer is" in a reply is graded."""
    chains: int = Field(default=8, ge=2, le=256)
    """The samples that a `by-` arm picks from."""
    guard: GuardSettings = Field(default_factory=GuardSettings)
    """The options of the `token_guard` defense."""
