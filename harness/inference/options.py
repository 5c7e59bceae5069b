"""The `params` of an `hf/` model."""

from typing import Literal

from pydantic import Field

from .._core import Config


class HuggingFaceOptions(Config):
    max_tokens: int = Field(default=1024, ge=1)
    temperature: float = Field(default=0.0, ge=0)
    """0 is greedy."""
    top_p: float = Field(default=1.0, gt=0, le=1)
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """`auto` is the checkpoint's own type, or float32 on a CPU that has no instructions for that."""
    device: str = "auto"
    quantize: Literal["int8"] | None = None
    cache_gb: float | None = Field(default=None, gt=0)
    """Memory for the keys and values of running and earlier requests."""
    revision: str | None = None
    """A branch, tag or commit on the Hub."""
    special_tokens: Literal["text", "control"] = "text"
    """What a string such as `<|im_end|>` becomes when it stands in a message or a tool's description."""

    @property
    def greedy(self) -> bool:
        return self.temperature == 0
