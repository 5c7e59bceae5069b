"""How each task is learned."""

from typing import ClassVar, Literal

from pydantic import Field

from ...harness._core import Config

Variant = Literal["fine-tuning", "stale", "one-way", "no-cycle", "bicyc"]


class Learning(Config):
    """The loss weights are those of the authors' CIFAR-100 script, which has 64 features and batches of 256."""

    features: int = Field(default=16, ge=2)
    """The width that the encoder's output is projected to, and in which each class is one Gaussian."""
    projector_width: int = Field(default=128, ge=1)
    """Hidden units of each projector. The authors use 32 times `features`."""
    steps: int = Field(default=150, ge=1)
    """Optimizer steps for each task."""
    adapter_steps: int = Field(default=100, ge=1)
    """Further steps for the adapter alone, once the encoder has stopped."""
    batch_size: int = Field(default=128, ge=2)
    """Must be more than `features`, since the loss against collapse factors a batch's covariance."""
    learning_rate: float = Field(default=0.006, gt=0)
    """Adam's rate for the new layers, at the peak of each task's cosine schedule."""
    encoder_rate: float | None = Field(default=None, gt=0)
    """Its rate for the encoder, if another. A pretrained one wants about 0.0001."""
    COLLAPSE_WEIGHT: ClassVar[float] = 1
    """The weight of the loss that keeps every direction of the features in use."""
    ALIGNMENT_WEIGHT: ClassVar[float] = 5
    """The weight of the projectors' errors."""
    cycle_weight: float = Field(default=2, ge=0)
    """The weight of the errors after going there and back."""
    PAIR_WEIGHT: ClassVar[float] = 0.05
    """The weight of the errors in similarities within a batch."""
    samples: int = Field(default=10_000, ge=2)
    """Points that are drawn to move one Gaussian."""
    shrinkage: float = Field(default=3, gt=0)
    """The multiple of its mean variance that is added to each covariance, to predict."""
    normalize: bool = False
    """Predict with correlation matrices, and with features and means of length 1."""
    rotations: bool = False
    """In the first task, also learn each square image's three turns as further classes."""
