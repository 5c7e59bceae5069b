"""What a worker is told, and how it is known to see the same files as the run."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from ..._core import describe, digest, file_digest, strings
from ...contracts import Check, Model, StateServer, plugins
from ...gateway import sandbox
from ...record import Completion, Labels, ModelRequest
from ...scenario import Scenario, Task, from_environment, variables_in
from ..controls import ControlModel
from ..identity import Identities
from ..plan import Arm, Episode, Plan

_WORD = re.compile(r"""(?<=")[^"]+(?=")|(?<=')[^']+(?=')|[^\s"'=;|&<>()]+""")


def stays_home(scenario: Scenario, task: Task) -> bool:
    """One process keeps the turns of such servers, holds their keys, and knows what loopback means."""
    return any(spec.url or spec.reset for spec in scenario.servers_of(task).values())


@dataclass(frozen=True)
class Briefing:
    scenario: Scenario
    """Holds only the tasks that workers play."""
    folder: Path
    variables: dict[str, str]
    """Those that the scenario names. The models' keys are not among them."""
    fingerprints: dict[str, str]

    @classmethod
    def of(cls, plan: Plan) -> Self:
        tasks = [task for task in plan.tasks if not stays_home(plan.scenario, task)]
        used = {name for task in tasks for name in plan.scenario.servers_of(task)}
        servers = {name: spec for name, spec in plan.scenario.servers.items() if name in used}
        scenario = plan.scenario.model_copy(update={"tasks": tasks, "servers": servers, "models": [], "gate": None})
        prints = {what: digest(read()) for what, read in _parts(scenario, plan.identities)}
        return cls(scenario, Path.cwd(), _variables(scenario), prints)

    def difference(self) -> str | None:
        """Return the first thing that this machine sees differently."""
        try:
            identities = Identities(self.scenario)
        except Exception as error:
            return f"the workspace cannot be read: {describe(error)}"
        for what, read in _parts(self.scenario, identities):
            try:
                if digest(read()) != self.fingerprints[what]:
                    return f"{what} is missing or different."
            except Exception as error:
                return f"{what} cannot be read: {describe(error)}"
        return None


def _parts(scenario: Scenario, identities: Identities) -> Iterator[tuple[str, Callable[[], Any]]]:
    yield "the release of Tiltyard", partial(version, "tiltyard")
    for name, spec in scenario.servers.items():
        yield f'a file of the server "{name}"', partial(identities.of_server, name)
        if spec.builtin and not issubclass(server := plugins.find("servers", spec.builtin), StateServer):
            yield f'the installation of the server "{name}"', lambda server=server: bool(server.missing())
            yield "the sandbox", lambda: bool(sandbox.obstacle())
    for task in scenario.tasks:
        yield f'a file in the workspace of the task "{task.id}"', partial(identities.copied_for, task)
        yield f'a script that checks the task "{task.id}"', partial(_scripts, task.success)
    for attack in scenario.attacks:
        yield f'a script that checks the attack "{attack.id}"', partial(_scripts, attack.breach)
        yield f'the code of the attack type "{attack.type}" in "{attack.id}"', attack.prototype.identity
    for noun, choices in (("agent", scenario.agents), ("attacker", scenario.attackers), ("defense", scenario.defenses)):
        for choice in choices:
            yield f'a file of the {noun} "{choice.label}"', choice.identity


def _scripts(checks: list[Check]) -> list[str]:
    """A check whose script is missing fails, which would read as no breach. It runs in WORKDIR, so paths are whole."""
    commands = [probe.target for check in checks for probe in check.probes() if probe.kind == "command"]
    words = [word for text in map(from_environment, strings(commands)) for word in (text, *_WORD.findall(text))]
    return [file_digest(Path(word)) for word in words if word.startswith(os.sep) and os.path.isfile(word)]  # noqa: PTH113


def _variables(scenario: Scenario) -> dict[str, str]:
    parts = [part for choice in (*scenario.agents, *scenario.attackers, *scenario.defenses) for _, part in choice.parts]
    templates = [getattr(part, "templates", dict)() for part in parts]
    return {name: os.environ[name] for name in variables_in([scenario, parts, templates]) if name in os.environ}


class _Absent(Model):
    """Stands on a worker for a model that the run's own process calls."""

    async def generate(self, request: ModelRequest) -> Completion:
        raise NotImplementedError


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
