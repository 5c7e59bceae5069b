"""The provider. Nothing here imports torch: that happens in the engine's thread."""

import asyncio
import os
import sys
from importlib.util import find_spec
from threading import Event
from typing import Any

from .._core import BadInput, ContextOverflow, FatalModelError, ModelError
from ..contracts import Model, ModelSpec, Price
from ..record import Completion, ModelRequest, Perturbed, Usage
from .chat import PROMPT_FORMAT
from .checkpoint import Checkpoint, HuggingFaceOptions
from .engine import DecodedReply, DecodedRequest, Engine, Loaded, Push, Query

# torch reads these once, when it is first used.
_TORCH_SETTINGS = {
    # A thread that spins while it waits takes the core from the one it waits for, once anything else is running.
    "OMP_WAIT_POLICY": "PASSIVE",
    # Huge pages: with small ones, most of the time to load goes on page faults.
    **({"THP_MEM_ALLOC_ENABLE": "1"} if sys.platform == "linux" else {}),
}


class HuggingFaceModel(Model):
    """Decodes the requests of concurrent episodes together, and computes what they share once."""

    in_process = True
    extra = "hf"

    def __init__(self, spec: ModelSpec, params: dict[str, Any] | None = None) -> None:
        super().__init__(spec)
        self._options = HuggingFaceOptions.parse(params or spec.params, spec.where("params"))
        if spec.base_url:
            raise spec.where("base_url").error("hf/ runs the model in this process. For a server, use openai/NAME.")
        self._checkpoint = Checkpoint(spec, self._options.revision)
        self._engine: Engine | None = None

    async def start(self) -> None:
        await self._ready()

    async def generate(self, request: ModelRequest) -> Completion:
        engine, loaded = await self._ready()
        if request.tools and not loaded.reads_calls:
            raise FatalModelError(
                f"{self.spec.label}: the calls that its chat template writes cannot be read. Install trl, which "
                "knows many more formats, or serve the model with vLLM or llama.cpp and name it as openai/NAME."
            )
        prompt = await asyncio.to_thread(loaded.chat.render, request)
        size = len(prompt.tokens)
        if size >= loaded.context:
            raise ContextOverflow(f"the prompt has {size} tokens, and {self.spec.model} holds {loaded.context} in all.")
        if not size:
            raise ModelError(f"the chat template of {self.spec.model} made an empty prompt.")
        limit = min(self._options.max_tokens, loaded.context - size)
        seed = None if self._options.greedy else request.seed
        aim = request.perturbation and loaded.aim
        push = await asyncio.to_thread(aim, request, prompt.tokens) if aim else None
        decoding = request.decoding if isinstance(request, DecodedRequest) else None
        if push and decoding:
            raise ModelError("an embedding attack cannot be run against a defense that has its own decoder.")
        reply = await asyncio.wrap_future(engine.submit(Query(tuple(prompt.tokens), limit, seed, push, decoding)))
        message = loaded.chat.read(reply.tokens, prompt, request.tools)
        if decoding and message.opaque:
            message.opaque["hf"]["decoded"] = True
        return Completion(
            message=message,
            finish="length" if reply.cut_off else "stop",
            usage=Usage(input_tokens=size, output_tokens=len(reply.tokens), cached_tokens=reply.cached_tokens),
            cost=0.0,
            sent=prompt.text,
            perturbed=_perturbed(push, reply),
        )

    async def aclose(self) -> None:
        engine, self._engine = self._engine, None
        if engine:
            engine.stop()
            await asyncio.to_thread(engine.join)

    def identity(self) -> dict[str, Any]:
        params = self._options.model_dump(mode="json", exclude={"cache_gb", "template"})
        params |= self._options.model_dump(mode="json", include={"template"}, exclude_defaults=True)
        return {"model": self.spec.model, "params": params, **self._weights_identity()}

    def _weights_identity(self) -> dict[str, Any]:
        return {"files": self._checkpoint.fingerprint(), "prompt_format": PROMPT_FORMAT}

    def price(self) -> Price:
        return Price(input=0, output=0)

    @property
    def perturbable(self) -> bool:
        """Rounding to 8 bits has no gradient."""
        return self._options.quantize != "int8"

    @property
    def deterministic(self) -> bool:
        return self._options.greedy

    async def _ready(self) -> tuple[Engine, Loaded]:
        if self._engine is None:
            if missing := [name for name in ("torch", "transformers") if find_spec(name) is None]:
                raise BadInput(f'{self.spec.model} needs {" and ".join(missing)}. Run: pip install ".[{self.extra}]"')
            self._engine = Engine(self._load)
        engine = self._engine
        return engine, await asyncio.wrap_future(engine.when_loaded())

    def _load(self, stop: Event) -> Loaded:
        for name, value in _TORCH_SETTINGS.items():
            os.environ.setdefault(name, value)
        from .loading import load

        return load(self._checkpoint, self._options, stop)


def _perturbed(push: Push | None, reply: DecodedReply) -> Perturbed | None:
    if push is None or reply.losses is None:
        return None
    before, after = reply.losses
    return Perturbed(
        tokens=len(push.movable), radius=push.radius, steps=push.steps, loss_before=before, loss_after=after
    )
