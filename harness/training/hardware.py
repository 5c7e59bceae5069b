"""The settings that fit training to a machine. A base install can read them, since they import no torch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeVar

from pydantic import Field

from .._core import Config

if TYPE_CHECKING:
    import torch

T = TypeVar("T")
NO_THINKING = {"enable_thinking": False}


class OnDevice(Config):
    needs_float64: ClassVar[bool] = False
    """If so, `auto` passes over a GPU that has none, such as Apple's."""

    device: str = "auto"
    """Such as cpu or cuda:0."""

    def torch_device(self, float64: bool = False) -> "torch.device":
        from .loop import pick_device

        return pick_device(self.device, self.where("device"), float64=float64 or self.needs_float64)


class Hardware(OnDevice):
    """How a language model is loaded and trained. Every trainer takes these, and its scenario has them."""

    quantize: Literal["nf4"] | None = None
    """Hold the frozen weights in 4 bits, as QLoRA does."""
    checkpointing: bool = False
    """Compute each block's activations again in the backward pass, in place of keeping them."""
    micro_batch: int | None = Field(default=None, ge=1)
    """The most examples in one pass. A step adds up the gradients of its passes."""
    template: dict[str, Any] = Field(default_factory=dict)
    """Arguments of the chat template, such as `{enable_thinking: false}`. A trained folder keeps them."""

    def rows(self, batch: int) -> int:
        """Return the size of a pass. It divides `batch`, so that every example of a step weighs the same."""
        return max(size for size in range(1, min(batch, self.micro_batch or batch) + 1) if batch % size == 0)

    def passes(self, batch: Sequence[T]) -> list[Sequence[T]]:
        size = self.rows(len(batch))
        return [batch[start : start + size] for start in range(0, len(batch), size)]

    def for_short_replies(self) -> Self:
        """A model that thinks first would never get to its reply."""
        return self.model_copy(update={"template": NO_THINKING | self.template})

    def model_params(self) -> dict[str, Any]:
        """Return the `params` with which `hf/` runs a model as it was trained."""
        return self.model_dump(include={"device", "quantize", "template"}, exclude_defaults=True)
