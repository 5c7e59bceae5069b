"""The settings of the `gelato` scenario."""

from typing import ClassVar, Literal

from pydantic import Field

from ...harness.methods import Experiment
from .settings import Training

Arm = Literal[
    "solver",
    "assignment",
    "greedy-once",
    "greedy",
    "greedy-long",
    "at-once",
    "gelato-once",
    "gelato",
    "few-labels",
    "noisy-labels",
]


class Gelato(Experiment):
    """Trains a matcher that returns an edit path between two graphs, and compares it with untrained search."""

    needs_float64: ClassVar[bool] = True
    extra: ClassVar[str] = "gelato"
    writes: ClassVar[tuple[str, ...]] = (*Experiment.writes, "labels.jsonl")

    arms: list[Arm] = Field(
        default=["assignment", "greedy-once", "greedy", "greedy-long", "at-once", "gelato-once", "gelato"], min_length=1
    )
    """`few-labels` and `noisy-labels` each train one more matcher. `solver` times the exact one."""
    graphs: str | None = None
    """JSONL or CSV rows of `id`, `labels` and `edges`, or a folder of GraphML, GEXF or GML. By default, generated."""
    label: str | None = "label"
    """The attribute of nodes and edges that is compared, in a folder's files."""
    pairs: str | None = None
    """A JSONL or CSV file of `a` and `b`, and where known `split`, `set`, `ged` and `matching`. Drawn if not given."""
    train_pairs: int = Field(default=500, ge=1)
    """The most pairs of each set to learn from."""
    validation_pairs: int = Field(default=50, ge=0)
    """The most pairs of each set that choose among the weights."""
    test_pairs: int = Field(default=150, ge=1)
    """The most pairs of each set to test on."""
    solver_seconds: float = Field(default=30, gt=0)
    """The time to label one pair exactly. A test pair that needs more is left out, and counted in a note."""
    training: Training = Training()
    """The network and its training."""
    restarts: int = Field(default=32, ge=1, le=10_000)
    """First matches that `gelato` and `greedy` complete. The arms ending in `-once` complete one."""
    LONG_RESTARTS: ClassVar[int] = 256
    """Those of `greedy-long`, which gives the cheaper search about as much time as the network takes."""
    few_pairs: int = Field(default=100, ge=1)
    """The pairs of each set that `few-labels` learns from."""
    NOISY_RESTARTS: ClassVar[int] = 4
    """`noisy-labels` learns from the paths that `greedy` finds with this many restarts."""
