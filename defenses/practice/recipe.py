"""What a practice model is made from."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any

from ...harness._core import digest
from ...harness.record import Example

Lessons = list[list[Example]]
"""The examples of each training step."""


@dataclass(frozen=True)
class Recipe(ABC):
    steps: int
    blocks: int
    """How many of the last blocks get LoRA adapters."""
    learning_rate: float
    rank: int = 16
    seed: int = 0
    base: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    revision: int = 1
    """Raise it when the same settings and material would be taught differently."""

    @abstractmethod
    def lessons(self) -> Lessons: ...

    @abstractmethod
    def material(self) -> Any:
        """Return what decides the lessons. It must be cheap, since every use of the model asks for it."""

    def key(self) -> str:
        return digest(asdict(self), self.material())[:12]
