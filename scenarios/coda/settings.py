"""The settings of CoDA's two halves."""

from typing import ClassVar, Literal

from pydantic import Field

from ...harness._core import Config


class Discovery(Config):
    """For classes of about 1,300 images, the authors' script uses 85 neighbors and clusters of at least 55."""

    reduction: Literal["umap", "pca"] = "umap"
    """How latents are reduced before clustering. The paper's `umap` first compiles for a minute or two."""
    dimensions: int = Field(default=50, ge=2)
    """The dimensions that are kept, at most."""
    neighbors: int = Field(default=15, ge=2)
    """UMAP's neighborhood."""
    min_cluster_size: int = Field(default=10, ge=2)
    """The fewest images that count as a dense region."""


class Steering(Config):
    strength: float = Field(default=0.05, ge=0, le=1)
    """The paper's gamma: each step's pull toward the representative. Times `guidance`, above 0.5 can overshoot."""
    share: float = Field(default=0.9, gt=0, le=1)
    """The share of the steps that is steered. The last ones are left to the generator."""
    steps: int = Field(default=25, ge=1, le=1000)
    """Sampling steps."""
    guidance: float = Field(default=5, ge=1)
    """The scale of classifier-free guidance."""
    batch_size: int = Field(default=10, ge=1)
    """Images encoded or generated at once."""


class Prior(Config):
    """The Gaussians that stand in for a pretrained model. They are fitted to images that are not distilled."""

    share: float = Field(default=0.5, gt=0, lt=1)
    """The share of the training images that is set aside for it."""
    ROTATION: ClassVar[float] = 20
    """Degrees by which those are turned, so that it draws the right things in another way than the data has them."""
    DIRECTIONS: ClassVar[int] = 150
    """The principal directions that it keeps of each class."""
    VARIANCE: ClassVar[float] = 0.02
    """The variance that it adds in every direction, for pixels from -1 to 1."""
