"""The settings of private fine-tuning. The defaults are the authors'."""

from typing import ClassVar, Literal

from pydantic import Field

from ...harness._core import Config

Variant = Literal["pe-sgd", "dp-sgd", "fixed-subspace", "regenerated", "noisy-products", "projected-dp-sgd"]


class Settings(Config):
    domain: str = Field(min_length=1, max_length=2000)
    """One line on what the private texts are. It is treated as public."""
    epsilon: float = Field(default=1.0, ge=0.05, le=50)
    """The most that may be spent on the private texts."""
    delta: float = Field(default=1e-5, ge=1e-10, le=0.01)
    """Well below one over the number of private texts."""
    sample_rate: float = Field(default=0.2, ge=1e-4, le=1)
    """The chance that a private text takes part in a step."""
    steps: int = Field(default=10, ge=1, le=10_000)
    """The noisy steps."""
    survivors: int = Field(default=100, ge=1, le=1000)
    """The synthetic texts that outlive a step. With one variation each, twice as many span the subspace."""
    selection: Literal["softmax", "proportional"] = "softmax"
    """How the size of a noisy coefficient becomes the chance to survive. `softmax` is close to uniform."""
    WARM_UP_EPOCHS: ClassVar[int] = 2
    """Passes over the first synthetic texts. They cost no privacy."""
    learning_rate: float = Field(default=4e-4, gt=0, le=1)
    """AdamW's. Choosing it by results on the private texts spends privacy that nothing counts."""
    lora_rank: int = Field(default=8, ge=1, le=256)
    """The adapter's rank. Its alpha is four times this."""
    lora_modules: list[str] = Field(default_factory=list)
    """The layers to adapt, such as q_proj. By default, all linear ones."""
    max_tokens: int = Field(default=128, ge=2, le=8192)
    """Texts are cut to this length."""
    batch_size: int = Field(default=8, ge=1, le=1024)
    """Texts in one pass through the model."""
