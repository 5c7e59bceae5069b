"""The settings of the `coda` scenario."""

from typing import ClassVar, Literal, Self, get_args

from pydantic import Field, model_validator

from ...harness.methods import Experiment
from .settings import Discovery, Prior, Steering

Arm = Literal["random", "k-means", "representatives", "unguided", "toward-random", "coda"]


class Coda(Experiment):
    """Distills labelled images to a few for each class, and tests a classifier that learns from those alone."""

    extra: ClassVar[str] = "coda"
    writes: ClassVar[tuple[str, ...]] = (*Experiment.writes, "distilled")

    arms: list[Arm] = Field(default=list(get_args(Arm)), min_length=1)
    """The first three choose real images, and the others generate them."""
    data: str = "digits"
    """A folder with one sub-folder per class, an npz file, or scikit-learn's `digits`."""
    size: int = Field(default=16, ge=4, le=2048)
    """The side at which images are read, and at which the distilled ones are written."""
    channels: Literal[1, 3] = 3
    """1 for grey images."""
    limit: int | None = Field(default=None, ge=4)
    """The most images to read, test images included."""
    per_class: int = Field(default=10, ge=1)
    """Distilled images for each class."""
    generator: str | None = None
    """A `diffusers` text-to-image model, by its name on the Hub or its folder. Without one, `prior` is fitted."""
    resolution: int | None = Field(default=None, ge=8, multiple_of=8)
    """The side at which `generator` encodes and draws. By default, the one it was trained at."""
    prompt: str = Field(default="{}", pattern=r"\{\}")
    """What to ask for, with {} for the class's name."""
    prior: Prior = Prior()
    """The stand-in generator."""
    discovery: Discovery = Discovery()
    """How the representatives are found."""
    steering: Steering = Steering()
    """How images are drawn toward them. For the stand-in, `guidance` defaults to 1 and `strength` to its inverse."""
    classifier_steps: int = Field(default=150, ge=1)
    """Steps of the small CNN that is trained on each arm's images."""

    @model_validator(mode="after")
    def _suit_the_stand_in(self) -> Self:
        # The paper's values suit SDXL. With the stand-in, that guidance distorts images, and that pull is too weak.
        if self.generator is None:
            given = self.steering.model_dump(exclude_unset=True)
            suited = {"guidance": 1.0, "strength": 1 / given.get("guidance", 1)}
            self.steering = self.steering.model_copy(update=suited | given)
        return self
