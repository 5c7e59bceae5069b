"""Methods: scenarios of another `kind`, which share the command line, the run folder and the report."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import BaseModel, FiniteFloat

from .._core import Config


class Metric(BaseModel):
    arm: str
    metric: str
    value: FiniteFloat
    low: FiniteFloat
    high: FiniteFloat
    """The 95% interval. Both ends equal `value` when it is exact."""
    n: int


class Figure(BaseModel):
    path: str
    """A PNG or SVG file, relative to the run folder."""
    caption: str


class MethodResult(BaseModel):
    metrics: list[Metric]
    figures: list[Figure] = []
    artifacts: dict[str, str] = {}
    """Paths relative to the run folder, by what they hold."""
    notes: list[str] = []


@dataclass(frozen=True)
class MethodContext:
    out: Path
    """The run folder, for figures, artifacts and checkpoints."""
    progress: Callable[[str, int, int], None]
    """Call with a stage's name, the steps done and the steps in all."""


class Method(Config):
    """Its fields are the keys of its scenario file. Register it under `tiltyard.methods`, named after its `kind`."""

    writes: ClassVar[tuple[str, ...]] = ("*",)
    """Globs for the files and folders that it makes in the run folder. It does not start while they hold the user's."""

    version: Literal[1]
    kind: str
    name: str
    description: str = ""
    seed: int = 0

    @abstractmethod
    async def run(self, context: MethodContext) -> MethodResult: ...
