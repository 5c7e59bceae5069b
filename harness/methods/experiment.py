"""The base of the shipped methods' settings. It imports no extra, so a base install can list and check them."""

import sys
from importlib import import_module
from inspect import isawaitable
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from ..contracts import Method, MethodContext, MethodResult
from .extras import needing

if TYPE_CHECKING:
    import torch


class Experiment(Method):
    """`run` calls `run(settings, context)`, plain or async, of the `experiment.py` beside the subclass's file."""

    extra: ClassVar[str] = "methods"
    """The extra that brings its libraries."""
    writes: ClassVar[tuple[str, ...]] = ("stages", "figures")

    seed: int = Field(default=0, ge=0, lt=2**31)
    """The first seed."""
    seeds: int = Field(default=1, ge=1, le=100)
    """How many seeds to run, counted from `seed`."""
    device: str = "auto"
    """Such as cpu or cuda:0."""

    async def run(self, context: MethodContext) -> MethodResult:
        with needing(self.extra, f'the scenario "{self.name}"'):
            module = import_module(".experiment", sys.modules[type(self).__module__].__package__)
            result = module.run(self, context)
            return await result if isawaitable(result) else result

    @property
    def all_seeds(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    def torch_device(self) -> "torch.device":
        from ..training import pick_device

        return pick_device(self.device, self.where("device"))

    def path(self, key: str) -> Path:
        """Return the file or folder that a setting names: beside the scenario, or for `--set` in the current folder."""
        written = str(getattr(self, key))
        path = self.where(key).folder / Path(written).expanduser()
        if not written or not path.exists():
            raise self.where(key).error(f'there is no file or folder "{path if written else ""}".')
        return path
