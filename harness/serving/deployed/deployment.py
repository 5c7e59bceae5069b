"""What all the conversations of a gateway share, and how a file is put in force."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from ..._core import TiltyardError
from ..._system import temporary_folder
from ...contracts import Inventory, Model, ModelSpec
from ...gateway import blanker_of, redactor_of
from ...models import SharedModels
from ...record import NATIVE_SERVER, Event
from ...scenario import ServerSpec, Values
from ...session import Session
from ...text import Redactor
from ..elicitation import ClientUser
from .approvals import Approver, Queue
from .audit import Audit
from .config import GatewayConfig
from .journal import Journal
from .log_only import LogOnlySession
from .servers import Servers
from .spans import Spans
from .threaded import Threads


class Stopping(Exception):
    """The gateway takes no new work."""


@dataclass(frozen=True, eq=False)
class Setup:
    """One reading of the file. A conversation holds on to the one that it began with."""

    config: GatewayConfig
    model: Model | None


class Deployment:
    setup: Setup

    def __init__(self, workdir: str, audit: Audit, spans: Spans) -> None:
        self.audit, self.queue = audit, Queue()
        self.servers = Servers(Path(workdir), audit)
        self.is_stopping = False
        self.spans, self._values = spans, Values(workdir)
        self._models = SharedModels()
        self._specs_so_far: list[ServerSpec] = []
        self._at_work, self._is_idle = 0, asyncio.Event()

    @classmethod
    @asynccontextmanager
    async def open(cls, config: GatewayConfig) -> AsyncGenerator[Self]:
        config.require_variables("audit", "spans")
        async with AsyncExitStack() as stack:
            workdir = stack.enter_context(temporary_folder())
            values = Values(workdir)
            log = config.folder / Path(values.expand(config.audit)).expanduser() if config.audit else None
            audit = stack.enter_context(Audit.open(log, Redactor(), config.where("audit")))
            spans = await stack.enter_async_context(
                Spans.open(values.expand(config.spans), audit, config.where("spans"))
            )
            deployment = cls(workdir, audit, spans)
            stack.push_async_callback(deployment.servers.aclose)
            stack.push_async_callback(deployment._models.aclose)
            await deployment.load(config)
            yield deployment

    async def load(self, config: GatewayConfig) -> None:
        """Start the servers and the model, and check the defenses against them. If that fails, nothing changes."""
        config.require_variables("servers", "system", "request", "model")
        self._specs_so_far += [spec for spec in config.servers.values() if spec not in self._specs_so_far]
        self.audit.redactor = redactor = self._models.redactor = redactor_of(self._specs_so_far)
        redactor.add(secret for model in self._models.models for secret in model.secrets())
        # Keys are known by their variables' names, which are gone once they are filled in.
        blanker, config = blanker_of(config.servers.values()), self._values.expand(config)
        try:
            model = await self._started(config.model) if config.model else None
            async with (
                self.servers.replaced(config.servers, config.limits.of_servers, blanker) as inventory,
                # This teaches the redactor the keys of the defenses' models.
                SharedModels(redactor=redactor),
            ):
                setup = Setup(_verified(config, inventory), model)
        except TiltyardError as error:
            raise type(error)(redactor.text(str(error))) from None
        self.setup = setup
        for warning in dict.fromkeys(inventory.warnings):
            self.audit.say(f"warning: {warning}")

    def journal(self, opening: str) -> Journal:
        return Journal(self.audit, self.spans, opening)

    def session(
        self, setup: Setup, journal: Journal, emit: Callable[[Event], None], client: ClientUser | None = None
    ) -> Session:
        config = setup.config
        approver = Approver(journal, config.limits.approval_s, self.queue if config.approvals else None, client)
        defended = partial(Session, config.defenses.parts, hooks=config.hooks, workplace=Threads())
        if config.log_only:
            return LogOnlySession(defended, emit, journal.unenforced, approver)
        return defended(emit, approver)

    @contextmanager
    def at_work(self) -> Generator[None]:
        """Hold this for each request. Raises `Stopping`."""
        if self.is_stopping:
            raise Stopping("The gateway is stopping, so nothing was run.")
        self._at_work += 1
        self._is_idle.clear()
        try:
            yield
        finally:
            self._at_work -= 1
            if not self._at_work:
                self._is_idle.set()

    async def drain(self) -> None:
        """Take no new request, and give those under way their time to end."""
        self.is_stopping = True
        self.queue.close()
        if self._at_work:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_idle.wait(), self.setup.config.limits.stop_s)

    async def _started(self, spec: ModelSpec) -> Model:
        await (model := self._models.client(spec).model).start()
        return model


def _verified(config: GatewayConfig, inventory: Inventory) -> GatewayConfig:
    """Return the file with the defenses that others put first."""
    parts = config.defenses.parts
    if config.model:
        inventory.unseen.add(NATIVE_SERVER)
    for _, defense in parts:
        defense.verify(inventory)
        if config.model:
            defense.verify_model(config.model)
    first = [(name, each) for name, defense in parts if (each := defense.deployed(inventory, config.file))]
    return config.model_copy(update={"defenses": replace(config.defenses, parts=(*first, *parts))})
