"""The model provider `practice`."""

from threading import Event
from typing import Any

from rich.console import Console

from ...harness import ModelSpec, RunStopped
from ...harness._core import suggest
from ...harness.inference import Checkpoint, HuggingFaceModel, Loaded
from ...harness.reports import Progress
from .cache import RECIPES, built

MAX_TOKENS = 96
"""Their replies are short, so one that runs on is stopped early."""

_PROMPT_FORMAT = 1
"""Its template shows no tools, and format 2 changed only those that do."""


class PracticeModel(HuggingFaceModel):
    """Small local models with planted weak spots: practice/chat and practice/agent. Built on first use."""

    extra = "train"

    def __init__(self, spec: ModelSpec) -> None:
        if spec.model not in RECIPES:
            raise spec.where().error(f'there is no practice model "{spec.model}".{suggest(spec.model, RECIPES)}')
        super().__init__(spec, {"max_tokens": MAX_TOKENS, **spec.params})
        self._recipe = RECIPES[spec.model]

    def _weights_identity(self) -> dict[str, Any]:
        return {"recipe": self._recipe.key(), "format": _PROMPT_FORMAT}

    def _load(self, stop: Event) -> Loaded:
        # Not entered, so it prints plain lines beside the run's own live display.
        shown = Progress(Console(stderr=True), self.spec.model, 0)

        def progress(stage: str, done: int, total: int) -> None:
            if stop.is_set():
                raise RunStopped(f"building {self.spec.model} was interrupted.")
            shown.stage(stage, done, total)

        folder = built(self.spec.model, self._recipe, progress)
        self._checkpoint = Checkpoint(self.spec.model_copy(update={"model": f"hf/{folder}"}), None)
        return super()._load(stop)
