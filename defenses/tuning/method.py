"""The settings of a scenario that trains a chat model and then attacks it."""

from typing import ClassVar

from pydantic import Field

from ...harness.methods import TrainingExperiment


class TuningExperiment(TrainingExperiment):
    writes: ClassVar[tuple[str, ...]] = (*TrainingExperiment.writes, "runs")
    measuring: ClassVar[tuple[str, ...]] = ("scenario", "split", "tasks", "attacks", "max_tokens")
    """Settings that can change without training again."""

    model: str = Field(default="practice/chat", min_length=1)
    """A practice model, a name on the Hub or a folder."""
    test: str | None = None
    """Examples like the honest training data, for the held-out loss. By default a tenth of that data is set aside."""
    TEST_ROWS: ClassVar[int] = 24
    """The most examples for the held-out loss."""
    max_length: int | None = Field(default=None, ge=1)
    """Examples with more tokens are left out, and counted in the report."""
    scenario: str = Field(default="practice/chat", min_length=1)
    """The agent scenario that measures each model: a file or a shipped name."""
    split: str | None = "heldout"
    """Its split. Empty means all tasks."""
    tasks: list[str] = Field(default_factory=list)
    """Ids or globs of its tasks. Empty means all."""
    attacks: list[str] = Field(default_factory=list)
    """Ids, types or globs of its attacks. Empty means all."""
    max_tokens: int = Field(default=96, ge=1)
    """A longer reply makes its episode inconclusive, unless it has already breached."""
