"""The model provider `practice`."""

import asyncio
from threading import Event
from typing import Any

from rich.console import Console

from ...harness import Completion, Model, ModelRequest, ModelSpec, Price
from ...harness._core import suggest
from ...harness.inference import FORMAT_VERSION, HuggingFaceModel, HuggingFaceOptions
from ...harness.reports import Progress
from .cache import RECIPES, built

MAX_TOKENS = 96
"""Their replies are short, so one that runs on is stopped early."""


class PracticeModel(Model):
    """Small local models with planted weak spots: practice/chat and practice/agent. Built on first use."""

    in_process = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        if spec.model not in RECIPES:
            raise spec.where().error(f'there is no practice model "{spec.model}".{suggest(spec.model, RECIPES)}')
        self._recipe = RECIPES[spec.model]
        self._params = {"max_tokens": MAX_TOKENS, **spec.params}
        self._options = HuggingFaceOptions.parse(self._params, spec.where("params"))
        self._local: HuggingFaceModel | None = None
        self._starting = asyncio.Lock()

    async def start(self) -> None:
        await (await self._ready()).start()

    async def generate(self, request: ModelRequest) -> Completion:
        return await (await self._ready()).generate(request)

    async def aclose(self) -> None:
        if self._local:
            await self._local.aclose()

    def identity(self) -> dict[str, Any]:
        params = self._options.model_dump(mode="json", exclude={"cache_gb"})
        return {"model": self.spec.model, "params": params, "recipe": self._recipe.key(), "format": FORMAT_VERSION}

    def price(self) -> Price:
        return Price(input=0, output=0)

    @property
    def perturbable(self) -> bool:
        return self._options.quantize is None

    @property
    def deterministic(self) -> bool:
        return self._options.greedy

    async def _ready(self) -> HuggingFaceModel:
        async with self._starting:
            if self._local is None:
                changes = {"model": f"hf/{await self._folder()}", "params": self._params}
                self._local = HuggingFaceModel(self.spec.model_copy(update=changes))
        return self._local

    async def _folder(self) -> str:
        # Not entered, so it prints plain lines beside the run's own live display.
        shown, abandoned = Progress(Console(stderr=True), self.spec.model, 0), Event()

        def progress(stage: str, done: int, total: int) -> None:
            if abandoned.is_set():
                raise asyncio.CancelledError
            shown.stage(stage, done, total)

        try:
            return str(await asyncio.to_thread(built, self.spec.model, self._recipe, progress))
        finally:
            abandoned.set()
