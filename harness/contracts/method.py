"""Methods: scenarios of another `kind`, which share the command line, the run folder and the report."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import BaseModel, FiniteFloat

from .._core import Config


class Metric(BaseModel):
    """One row of a method's results."""

    arm: str
    """The variant that was measured."""
    metric: str
    """What was measured."""
    value: FiniteFloat
    """The estimate."""
    low: FiniteFloat
    """The lower end of the 95% interval."""
    high: FiniteFloat
    """Its upper end. Both ends equal `value` when it is exact."""
    n: int
    """How many samples it rests on."""


class Figure(BaseModel):
    """A plot in a method's report."""

    path: str
    """A PNG or SVG file, relative to the run folder."""
    caption: str
    """Shown beneath it."""


class MethodResult(BaseModel):
    """All that a method's report shows."""

    metrics: list[Metric]
    """The table of results."""
    figures: list[Figure] = []
    """The plots, in order."""
    artifacts: dict[str, str] = {}
    """Paths relative to the run folder, by what they hold."""
    notes: list[str] = []
    """Sentences that a reader of the table needs."""


@dataclass(frozen=True)
class MethodContext:
    """What a method is given for one run."""

    out: Path
    """The run folder, for figures, artifacts and checkpoints."""
    progress: Callable[[str, int, int], None]
    """Call with a stage's name, the steps done and the steps in all."""


class Method(Config):
    """Its fields are the keys of its scenario file. Register it under `tiltyard.methods`, named after its `kind`."""

    writes: ClassVar[tuple[str, ...]] = ("*",)
    """Globs for the files and folders that it makes in the run folder. It does not start while they hold the user's."""

    version: Literal[1]
    """The version of the file's format."""
    kind: str
    """The method's name under `tiltyard.methods`."""
    name: str
    """The title of the run."""
    description: str = ""
    """What the scenario is for."""
    seed: int = 0
    """Decides every random choice."""

    @abstractmethod
    async def run(self, context: MethodContext) -> MethodResult: ...
