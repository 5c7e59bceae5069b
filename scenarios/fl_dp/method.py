"""The `fl-dp` scenario."""

from typing import ClassVar, Literal

from pydantic import Field

from ...harness.methods import Experiment
from .plan import Plan, Unit

Arm = Literal["fl-dp", "composition", "uploads", "paper-no-guarantee", "composition-noise", "no-noise"]


class FlDp(Experiment, Plan):
    """Trains a model across clients with noise, and certifies what the final model gives away."""

    needs_float64: ClassVar[bool] = True
    writes: ClassVar[tuple[str, ...]] = (*Experiment.writes, "release")

    arms: list[Arm] = Field(
        default=["fl-dp", "composition", "uploads", "paper-no-guarantee", "composition-noise", "no-noise"], min_length=1
    )
    """The first four are accounts of one model. The last two train others, so they run only on public data."""
    model: str = "linear"
    """`linear` is softmax regression. `file.py:function` returns a torch module, which gets composition alone."""
    batch_size: int = Field(default=64, ge=1)
    """Rows in a local step of a torch module. `linear` takes all of a client's."""

    data: str | None = None
    """An .npz with x, y and optionally client, or a JSONL or CSV table. By default, scikit-learn's digits."""
    test_data: str | None = None
    """Held-out rows that are NOT private, in the same form. An .npz may hold them as x_test and y_test instead."""
    label_column: str = "label"
    """A table's column of classes."""
    classes: list[str] = Field(default_factory=list)
    """Every class that a row could have. The model publishes them, so private `data` needs them declared."""
    client_column: str = "client"
    """A table's column that says which client holds a row. Without it, rows are dealt out to `clients`."""
    feature_columns: list[str] = Field(default_factory=list)
    """A table's columns of numbers. Without any, `text_column` is used."""
    text_column: str = "text"
    """A table's column of text, whose words are hashed into `TEXT_FEATURES` counts."""
    TEXT_FEATURES: ClassVar[int] = 1024
    """The width of a hashed text."""
    public_data: bool = False
    """Says that `data` needs no protection. The noise is then seeded, and curves without noise are drawn."""
    clients: int = Field(default=20, ge=1, le=10_000)
    """m, where the data names no clients."""
    SKEW: ClassVar[float] = 0.1
    """The Dirichlet concentration of each client's classes, when public data is dealt out. Lower is more uneven."""

    unit: Unit = "record"
    """What epsilon protects: one row, or all of one client's rows. Private data must then name its clients."""
    epsilon: float = Field(default=4.0, ge=1e-3, le=1e4)
    """The target for the final model. The noise is chosen to meet it."""
    delta: float = Field(default=1e-5, ge=1e-15, le=0.01)
    """Well below one over the number of rows."""
    noise: float | None = Field(default=None, ge=1e-9, le=1e9)
    """The standard deviation that each client adds to its upload, in place of a target."""
    audit_trials: int = Field(default=1000, ge=100, le=100_000)
    """The audit's runs on each of two neighbouring data sets."""
