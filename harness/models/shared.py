"""The models that judges and other plug-ins call: one client for each, under the run's caps."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import replace
from typing import Self

from .._core import FatalModelError, ModelError, digest
from ..contracts import Limits, Model, ModelSpec
from ..record import Completion, ModelRequest
from ..text import Redactor
from .client import Budget, ModelClient

_current: ContextVar["SharedModels | None"] = ContextVar("shared_models", default=None)
_outside_runs: dict[asyncio.AbstractEventLoop, tuple["SharedModels", AsyncGenerator[None]]] = {}


class SharedModels:
    """Serves `generate` for all code inside its `async with`, and closes the models at the end."""

    def __init__(
        self,
        max_calls: int | None = None,
        max_cost: float | None = None,
        limits: Limits | None = None,
        redactor: Redactor | None = None,
    ) -> None:
        self.budget = Budget(max_calls, max_cost)
        self.redactor = redactor or Redactor()
        self._needs_prices = max_cost is not None
        self._limits = limits or Limits()
        self._clients: dict[str, ModelClient] = {}
        self._own: list[Model] = []
        self._costs: list[float | None] = []

    async def __aenter__(self) -> Self:
        self._token = _current.set(self)
        return self

    async def __aexit__(self, *_: object) -> None:
        _current.reset(self._token)
        await self.aclose()

    async def aclose(self) -> None:
        async with AsyncExitStack() as stack:
            for model in self._own:
                stack.push_async_callback(model.aclose)

    @property
    def models(self) -> list[Model]:
        """Those that plug-ins have asked for, apart from the agents' own."""
        return [client.model for client in self._clients.values() if client.model in self._own]

    def adopt(self, clients: Iterable[ModelClient]) -> None:
        """Use the agents' clients for the same models, so that each is loaded and throttled once."""
        for client in clients:
            self._clients[_key(client.model.spec)] = client

    def client(self, spec: ModelSpec) -> ModelClient:
        if (key := _key(spec)) not in self._clients:
            model = spec.build()
            if model.scripted:
                raise spec.where().error(f"{spec.label} only plays a task's script, so it cannot be asked anything.")
            if self._needs_prices and model.price() is None:
                raise spec.where().error(
                    f"a cost cap needs the price of {spec.label}. Give the model a price: {{input: ..., output: ...}}."
                )
            self.redactor.add(model.secrets())
            self._own.append(model)
            width = spec.concurrency or model.default_concurrency
            self._clients[key] = ModelClient(
                model, self.budget, retries=self._limits.retries, timeout_s=self._limits.model_s, concurrency=width
            )
        return self._clients[key]

    async def generate(self, spec: ModelSpec, request: ModelRequest) -> Completion:
        """A transcript is judged before it is redacted, and its keys must not go to another provider."""
        client = self.client(spec)
        try:
            await client.model.start()
            completion = await client.generate(replace(request, messages=self.redactor.apply(request.messages)))
        except FatalModelError as error:
            self.budget.stop_for(spec.label, error)
            raise ModelError(self.redactor.text(str(error))) from None
        self._costs.append(completion.cost)
        return completion

    def spending(self) -> list[str]:
        """Return a sentence about the calls made, if there were any."""
        if not self._costs:
            return []
        cost = "an unknown amount" if None in self._costs else f"${sum(filter(None, self._costs)):.4f}"
        return [f"Model calls by judges, attackers and defenses: {len(self._costs)}, costing {cost}."]


def declare(spec: ModelSpec) -> None:
    """Check a model's settings before anything is paid for, and have its keys redacted."""
    (_current.get() or SharedModels()).client(spec)


async def generate(spec: ModelSpec, request: ModelRequest) -> Completion:
    """Call a model. Outside a run there are no caps, and the model is closed with the event loop."""
    return await (_current.get() or await _of_this_loop()).generate(spec, request)


async def _of_this_loop() -> SharedModels:
    loop = asyncio.get_running_loop()

    # A loop closes its suspended generators when it shuts down, and offers no other such hook.
    async def lifetime(models: SharedModels) -> AsyncGenerator[None]:
        try:
            yield
        finally:
            del _outside_runs[loop]
            await models.aclose()

    if loop not in _outside_runs:
        _outside_runs[loop] = (models := SharedModels()), lifetime(models)
        await anext(_outside_runs[loop][1])
    models = _outside_runs[loop][0]
    # A gateway must outlast a provider's outage, which would end a run.
    models.budget.stopped = None
    return models


def _key(spec: ModelSpec) -> str:
    return digest(spec.model_copy(update={"name": None}), spec.folder)
