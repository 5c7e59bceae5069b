"""The settings of the scenario `codec`."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ...harness.methods import ClassifierExperiment

Arm = Literal["random-channels", "activations", "class-mean", "nmf", "codec"]
Part = Literal["depth", "modes", "retina"]
Share = Annotated[float, Field(gt=0, lt=1)]


class CodecExperiment(ClassifierExperiment):
    """Finds the groups of channels that drive an image classifier's decisions, and tests them by removing them."""

    parts: list[Part] = Field(default=["depth", "modes"], min_length=1)
    """`depth` compares the layers, `modes` studies one of them, and `retina` studies a synthetic retina."""
    arms: list[Arm] = Field(default=["random-channels", "activations", "class-mean", "nmf", "codec"], min_length=1)
    """How a class's channels are chosen: by modes of contributions or of activations, by NMF, or by its mean."""
    layers: list[str] = Field(default=[])
    """Patterns for the layers to compare over depth. By default, the usual blocks are found."""
    layer: str | None = None
    """The layer whose modes are studied. By default, the last of `layers`."""
    channel_axis: int | None = Field(default=None, ge=-4, le=4)
    """The axis of a layer's channels. By default 1 in a feature map, and the last in tokens."""
    target: Literal["top-logit", "top-probability", "top-5", "margin", "entropy"] = "top-logit"
    """The number that contributions add up to."""
    rule: Literal["path", "gradient", "unit-gradient"] | None = None
    """`path` integrates from `baseline` to the image. The others take one pass, and do not add up to the target.

    By default `depth` uses `path`, and `modes` uses `unit-gradient`, which measures from the zero that removal leaves.
    """
    path_steps: int = Field(default=10, ge=1, le=1000)
    """More lower `completeness_error`."""
    baseline: float = Field(default=0, ge=0, le=1)
    """The grey level of the blank image that the path starts from."""
    depth_images: int = Field(default=100, ge=2)
    """The most test images to compare the layers on."""
    MODE_IMAGES: ClassVar[int] = 1000
    """The most training images to fit modes on."""
    TEST_IMAGES: ClassVar[int] = 500
    """The most test images to remove channels on."""
    modes: int | None = Field(default=None, ge=2)
    """How many modes the autoencoder has. By default, three for each channel."""
    THRESHOLD: ClassVar[float] = 0.8
    """Loadings under it become zero."""
    mode_steps: int = Field(default=1000, ge=1)
    """The autoencoder's steps, of 128 images each."""
    learning_rate: float = Field(default=3e-3, gt=0, le=1)
    """The autoencoder's rate."""
    share: Share = 0.25
    """The share of the layer's channels that is removed or kept, for the metrics."""
    curve: list[Share] = Field(default=[0.02, 0.1, 0.5])
    """Further shares, for the figure."""
