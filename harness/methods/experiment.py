"""The bases of the shipped methods' settings. They import no extra, so a base install can list and check them."""

import sys
from collections.abc import Generator
from contextlib import contextmanager
from importlib import import_module
from inspect import isawaitable
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from .._core import BadInput
from ..contracts import Method, MethodContext, MethodResult
from ..training import Hardware, OnDevice


class Experiment(Method, OnDevice):
    """`run` calls `run(settings, context)`, plain or async, of the `experiment.py` beside the subclass's file."""

    extra: ClassVar[str] = "methods"
    """The extra that brings its libraries."""
    writes: ClassVar[tuple[str, ...]] = ("stages", "figures")

    seed: int = Field(default=0, ge=0, lt=2**31)
    """The first seed."""
    seeds: int = Field(default=1, ge=1, le=100)
    """How many seeds to run, counted from `seed`."""

    async def run(self, context: MethodContext) -> MethodResult:
        with needing(self.extra, f'the scenario "{self.name}"'):
            module = import_module(".experiment", sys.modules[type(self).__module__].__package__)
            result = module.run(self, context)
            return await result if isawaitable(result) else result

    @property
    def all_seeds(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    def path(self, key: str) -> Path:
        """Return the file or folder that a setting names: beside the scenario, or for `--set` in the current folder."""
        written = str(getattr(self, key))
        path = self.where(key).folder / Path(written).expanduser()
        if not written or not path.exists():
            raise self.where(key).error(f'there is no file or folder "{path if written else ""}".')
        return path


class TrainingExperiment(Experiment, Hardware):
    """Trains a language model. It is itself the `Hardware` that it gives to trainers."""

    extra: ClassVar[str] = "train"

    async def run(self, context: MethodContext) -> MethodResult:
        with needing(self.extra, f'the scenario "{self.name}"'):
            from torch import OutOfMemoryError

            from ..training import ways_to_fit

            self.torch_device()
        try:
            return await super().run(context)
        except OutOfMemoryError as error:
            raise BadInput(f"the GPU ran out of memory. {ways_to_fit(self)}") from error


@contextmanager
def needing(extra: str, user: str) -> Generator[None]:
    """Turn a failed import into advice. `user` is what the message says needs the library."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise BadInput(f'{user} needs {error.name or error}. Run: pip install ".[{extra}]"') from error


class ClassifierExperiment(Experiment):
    data: str = "digits"
    """Labelled images: a folder with one sub-folder per class, an npz file, or scikit-learn's `digits`."""
    model: str | None = None
    """A trained classifier: a hub name, a folder, or `file.py:function`. Without one, a small CNN is trained."""
    size: int | None = Field(default=None, ge=4, le=2048)
    """The side of the images in pixels. By default a hub model's own, and else the images' own."""
    channels: Literal[1, 3] = 3
    """1 for a model that takes grey images."""
    limit: int | None = Field(default=None, ge=4)
    """The most examples to read, drawn from each class in proportion."""
    test_share: float = Field(default=0.3, gt=0, lt=1)
    """The share held out for testing, unless the data has its own split."""
    batch_size: int = Field(default=64, ge=2, le=65536)
    """How many examples the model takes at once."""
    widths: list[Annotated[int, Field(ge=2, le=2048)]] = Field(default=[16, 32, 64], min_length=1, max_length=8)
    """The channels of each block of the small CNN."""
    train_steps: int = Field(default=300, ge=1)
    """Steps of 64 examples, for a classifier that is trained here."""
