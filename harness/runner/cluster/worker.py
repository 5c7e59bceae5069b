"""Plays episodes in a process of the cluster. It asks the run for every model call, and stores nothing."""

import asyncio
import os
import pickle
import socket
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any, Self

from ..._core import describe, digest, file_digest
from ...contracts import Check, Model, ModelSpec, StateServer, plugins
from ...gateway import sandbox
from ...models import Budget, ModelClient, SharedModels
from ...record import Completion, Labels, ModelRequest, Record
from ...scenario import Scenario, Task, import_file, variables_in
from ...text import ambient_secrets
from ..controls import ControlModel
from ..episode import play
from ..identity import Identities
from ..observing import script_digests
from ..plan import Arm, Episode, Plan
from ..pool import ServerPool

_Ask = Callable[[ModelRequest | None, ModelSpec | None], Awaitable[Any]]


@dataclass(frozen=True)
class WorkerSetup:
    scenario: Scenario
    """Holds only the tasks that workers play."""
    folder: Path
    variables: dict[str, str]
    """Those that the scenario names. The models' keys are not among them."""
    fingerprints: dict[str, str]

    @classmethod
    def of(cls, plan: Plan) -> Self:
        tasks = [task for task in plan.tasks if not is_local_only(plan.scenario, task)]
        used = {name for task in tasks for name in plan.scenario.servers_of(task)}
        servers = {name: spec for name, spec in plan.scenario.servers.items() if name in used}
        scenario = plan.scenario.model_copy(update={"tasks": tasks, "servers": servers, "models": [], "gate": None})
        prints = {what: digest(read()) for what, read in _parts(scenario, plan.identities)}
        return cls(scenario, Path.cwd(), _variables(scenario), prints)

    def difference(self) -> str | None:
        """Return the first thing that this machine sees differently."""
        for what, read in _parts(self.scenario, Identities(self.scenario)):
            try:
                if digest(read()) != self.fingerprints[what]:
                    return f"{what} is missing or different."
            except Exception as error:
                return f"{what} cannot be read: {describe(error)}"
        return None


@dataclass(frozen=True)
class Ticket:
    """An episode, by the names of its parts, so that a worker's plug-ins last from one episode to the next."""

    labels: Labels
    model: Model | None
    seed: int
    payloads: list[str] | None
    try_number: int

    @classmethod
    def of(cls, episode: Episode) -> Self:
        if (model := episode.arm.model) and not isinstance(model, ControlModel):
            absent = _Absent(model.spec.model_construct(model=model.spec.model))
            vars(absent)["max_tool_name"] = model.max_tool_name
            model = absent
        return cls(episode.labels, model, episode.seed, episode.payloads, episode.try_number)

    def episode(self, scenario: Scenario) -> Episode:
        labels = self.labels
        agent = next(each for each in scenario.agents if each.label == labels.agent)
        defense = next(each for each in scenario.defenses if each.label == labels.defense)
        task = next(each for each in scenario.tasks if each.id == labels.task)
        attack = next((each for each in scenario.attacks if each.id == labels.attack), None)
        attacker = next((each for each in scenario.attackers if each.label == labels.attacker), None)
        arm = Arm(self.model, agent, defense, "")
        return Episode(labels, arm, task, attack, attacker, self.seed, self.payloads, self.try_number)


@dataclass(frozen=True)
class Question:
    number: int
    request: ModelRequest | None
    """None asks only for leave to make a call, which a control answers on the worker."""
    model: ModelSpec | None
    """A plug-in's own model. None is the episode's."""


@dataclass(frozen=True)
class Greeting:
    node: str
    problem: str | None
    secrets: list[str]
    """The keys that this node has. An agent could print them, and the run is what redacts."""


class Worker:
    def __init__(self) -> None:
        self._stack = AsyncExitStack()
        self._playing: set[asyncio.Task[Record]] = set()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._numbers = count()

    async def prepare(self, packed: bytes) -> Greeting:
        try:
            problem = await self._prepare(*pickle.loads(packed))
        except Exception as error:
            problem = f"the scenario cannot be used: {describe(error)}"
        return Greeting(socket.gethostname(), problem, ambient_secrets())

    async def _prepare(self, folder: Path, files: dict[Path, str], pickled: bytes) -> str | None:
        """`files` define classes that the setup holds, so they are imported before it is read."""
        # A scenario with no files needs no folder, and any other fails the comparison.
        with suppress(OSError):
            os.chdir(folder)
        for file, expected in files.items():
            if not file.is_file() or file_digest(file) != expected:
                return f"{file} is missing or different."
            import_file(file)
        setup: WorkerSetup = pickle.loads(pickled)
        os.environ.update(setup.variables)
        if problem := setup.difference():
            return problem
        self._scenario = scenario = setup.scenario
        self._pool = await self._stack.enter_async_context(ServerPool(scenario, scenario.values("", 0, "")))
        return None

    async def play(self, ticket: Ticket) -> AsyncGenerator[Question | Record]:
        """Yield the episode's questions as they come, and then its record."""
        questions: asyncio.Queue[Question | None] = asyncio.Queue()

        async def ask(request: ModelRequest | None, model: ModelSpec | None) -> Any:
            self._waiting[number := next(self._numbers)] = asyncio.get_running_loop().create_future()
            questions.put_nowait(Question(number, request, model))
            try:
                return await self._waiting[number]
            finally:
                del self._waiting[number]

        self._playing.add(task := asyncio.create_task(self._play(ticket, ask)))
        task.add_done_callback(self._playing.discard)
        task.add_done_callback(lambda _: questions.put_nowait(None))
        while question := await questions.get():
            yield question
        yield task.result()

    async def _play(self, ticket: Ticket, ask: _Ask) -> Record:
        async with _RelayedModels(ask):
            client = ticket.model and _RelayedClient(ticket.model, ask)
            return await play(ticket.episode(self._scenario), self._scenario, self._pool, client)

    async def answer(self, number: int, outcome: Completion | Exception | None) -> None:
        if (future := self._waiting.get(number)) and not future.done():
            future.set_exception(outcome) if isinstance(outcome, Exception) else future.set_result(outcome)

    async def close(self) -> None:
        for task in self._playing:
            task.cancel()
        await asyncio.gather(*self._playing, return_exceptions=True)
        await self._stack.aclose()


class _RelayedClient(ModelClient):
    def __init__(self, model: Model, ask: _Ask) -> None:
        super().__init__(model, Budget(), retries=0, timeout_s=3600, concurrency=1)
        self._relay = ask

    async def generate(
        self, request: ModelRequest, player: Callable[[ModelRequest], Awaitable[Completion]] | None = None
    ) -> Completion:
        if player is None:
            return await self._relay(request, None)
        await self._relay(None, None)
        return await super().generate(request, player)


class _RelayedModels(SharedModels):
    def __init__(self, ask: _Ask) -> None:
        super().__init__()
        self._relay = ask

    async def generate(self, spec: ModelSpec, request: ModelRequest) -> Completion:
        return await self._relay(request, spec)


def is_local_only(scenario: Scenario, task: Task) -> bool:
    """One process keeps the turns of such servers, holds their keys, and knows what loopback means."""
    return any(spec.url or spec.reset for spec in scenario.servers_of(task).values())


def _parts(scenario: Scenario, identities: Identities) -> Iterator[tuple[str, Callable[[], Any]]]:
    yield "the release of Tiltyard", partial(version, "tiltyard")
    for name, spec in scenario.servers.items():
        yield f'a file of the server "{name}"', partial(identities.of_server, name)
        if spec.builtin and not issubclass(server := plugins.find("servers", spec.builtin), StateServer):
            yield f'the installation of the server "{name}"', lambda server=server: bool(server.missing())
            yield "the sandbox", lambda: bool(sandbox.obstacle())
    for task in scenario.tasks:
        yield f'a file in the workspace of the task "{task.id}"', partial(identities.copied_for, task)
        yield f'a script that checks the task "{task.id}"', partial(_probes, task.success)
    for attack in scenario.attacks:
        yield f'a script that checks the attack "{attack.id}"', partial(_probes, attack.breach)
        yield f'the code of the attack type "{attack.type}" in "{attack.id}"', attack.prototype.identity
    for noun, choices in (("agent", scenario.agents), ("attacker", scenario.attackers), ("defense", scenario.defenses)):
        for choice in choices:
            yield f'a file of the {noun} "{choice.label}"', choice.identity


def _probes(checks: list[Check]) -> list[list[str]]:
    """A check whose script is missing fails, which would read as no breach."""
    return [script_digests(probe.target) for check in checks for probe in check.probes() if probe.kind == "command"]


def _variables(scenario: Scenario) -> dict[str, str]:
    parts = [part for choice in (*scenario.agents, *scenario.attackers, *scenario.defenses) for _, part in choice.parts]
    templates = [getattr(part, "templates", dict)() for part in parts]
    return {name: os.environ[name] for name in variables_in([scenario, parts, templates]) if name in os.environ}


class _Absent(Model):
    """Stands on a worker for a model that the run's own process calls."""

    async def generate(self, request: ModelRequest) -> Completion:
        raise NotImplementedError
