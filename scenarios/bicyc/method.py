"""The settings of the `bicyc` scenario."""

from typing import ClassVar, Literal, get_args

from pydantic import Field

from ...harness.methods import Experiment
from .settings import Learning, Variant

Arm = Literal[Variant, "joint"]


class Bicyc(Experiment):
    """Learns classes task by task without keeping examples, and measures what is forgotten."""

    needs_float64: ClassVar[bool] = True
    writes: ClassVar[tuple[str, ...]] = (*Experiment.writes, "accuracy-matrix.csv")

    arms: list[Arm] = Field(default=list(get_args(Arm)), min_length=1)
    """`joint` learns all classes at once, for as many steps in all."""
    data: str = "digits"
    """A folder with one sub-folder per class, an npz file, or scikit-learn's `digits`."""
    size: int | None = Field(default=None, ge=4, le=2048)
    """The side to which images are scaled. By default they stay as they are."""
    channels: Literal[1, 3] = 3
    """1 for grey images."""
    limit: int | None = Field(default=None, ge=4)
    """The most images to read, test images included."""
    tasks: int = Field(default=5, ge=2)
    """How many tasks the classes are dealt into, in an order that each seed draws anew."""
    order: list[list[str]] | None = Field(default=None, min_length=2)
    """The names of each task's classes, in place of `tasks`."""
    encoder: str = "mlp"
    """`mlp` or `cnn` from scratch, a pretrained one by its Hub name or folder, or `file.py:function` for a module."""
    learning: Learning = Learning()
    """How each task is learned."""
