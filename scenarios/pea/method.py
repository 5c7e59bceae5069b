"""The settings of the scenario `pea`."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ...harness.methods import ClassifierExperiment

Arm = Literal[
    "unadapted", "batch-norm", "tent", "pea", "pea-gated", "pea-views", "pea-mean", "pea-diagonal", "pea-unweighted"
]
Shift = Literal["noise", "contrast", "brightness", "blur", "pixelate"]


class PeaExperiment(ClassifierExperiment):
    """Adapts a frozen image classifier to shifted inputs at test time, against Tent and BatchNorm statistics."""

    arms: list[Arm] = Field(default=["unadapted", "batch-norm", "tent", "pea", "pea-gated"], min_length=1)
    """What to compare. `pea-gated` is not in the paper."""
    shifts: dict[Shift, Annotated[float, Field(gt=0, le=2)]] = Field(default={"contrast": 1, "noise": 0.5})
    """Synthetic corruptions of the test images, each with its strength."""
    shifted: str | None = None
    """Labelled images that are really shifted, in a form of `data`. They take the place of `shifts`."""
    source: str | None = None
    """Clean images, which need no labels. By default, the training part of `data`."""
    SOURCE_IMAGES: ClassVar[int] = 10_000
    """The most clean images to measure the source statistics on."""
    STREAM_IMAGES: ClassVar[int] = 10_000
    """The most images in each stream."""
    blocks: list[str] = Field(default=[])
    """Patterns for the modules to correct, such as `stages.*.layers.*`. By default, the usual blocks are found."""
    group: int = Field(default=32, ge=1)
    """Covariances are kept within groups of this many channels. Wider groups need far more images."""
    channel_axis: int | None = Field(default=None, ge=-4, le=4)
    """The axis of a block's channels. By default 1 in a feature map, and the last in tokens."""
    momentum: float = Field(default=0.02, ge=0, le=1)
    """The rate of the running statistics of the stream. At 1, each batch stands alone."""
    entropy_jump: float = Field(default=1.0, gt=0)
    """The rise in mean entropy at which all running statistics are forgotten."""
    drift_jump: float | None = Field(default=None, gt=1)
    """A block starts anew when its mean moves this many times as far as usual. By default 2.5, and 4 for tokens."""
    gate: float = Field(default=3.0, gt=0)
    """`pea-gated` corrects a batch only if a block lies this many times further from the source than clean ones do."""
    TENT_RATE: ClassVar[float] = 2.5e-4
    """Tent's learning rate."""
