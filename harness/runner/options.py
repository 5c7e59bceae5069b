"""What a run changes about its scenario: the keywords of `run`, and how they are checked and applied."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from pydantic import BaseModel, Field, PrivateAttr

from .._core import BadInput, Block, Config, Items, Origin, as_items, origin_of
from ..contracts import Agent, Attacker, Defense, Method, ModelSpec, plugins
from ..scenario import NO_GATE, Choice, Gate, NoGate, Scenario, parse_choices, parse_yaml, read_yaml, refuse_repeats
from ..text import listed
from .deployed import Deployed

_Entry = str | dict[str, Any]
"""A name, or what an entry of the scenario's file would hold. A name that the file has picks that entry."""


class CaseOptions(TypedDict, total=False):
    """The keywords of `validate`, which `run` takes too. They choose the cases, and bound the work."""

    attackers: Sequence[_Entry | Attacker]
    """Who words the payloads."""
    tasks: Sequence[str]
    """Only these tasks, by id or glob."""
    attacks: Sequence[str]
    """Only these attacks, by id, type or glob."""
    split: str | None
    """Only the tasks of this split."""
    sample: int | None
    """Only this many pairs of task and attack, chosen by the seed, with the clean episodes of their tasks."""
    repeats: int | None
    """How often each episode is played."""
    seed: int | None
    """Decides the sample, the canaries and how models sample."""
    max_cost: float | None
    """Stop at this cost, in dollars."""
    max_calls: int | None
    """Stop after this many model calls."""
    concurrency: int | None
    """How many episodes are played at once."""
    cache: Path | str | None
    """A folder in which to keep model replies, and from which to take them."""
    executor: Literal["local", "ray"]
    """`ray` spreads the episodes over the cluster at RAY_ADDRESS."""


class RunOptions(CaseOptions, total=False):
    """The keywords of `run`. One that is left out keeps what the scenario says, and a list replaces the scenario's."""

    models: Sequence[_Entry | ModelSpec]
    """Such as `openai/NAME` or `control/gullible`."""
    models_file: Path | str | None
    """A YAML list of models, which replaces the scenario's. `models` picks from it."""
    agents: Sequence[_Entry | Agent | Callable[..., Any]]
    """A function is called with an `AgentContext`, and returns its reply."""
    defenses: Sequence[_Entry | Defense | Sequence[_Entry | Defense]]
    """One arm each: `none`, a defense, or a stack as `a+b` or as a list."""
    deployed: Path | str | None
    """A gateway's file. Its defenses are an arm, with the hooks that they have in production, and its model answers."""
    gate: Mapping[str, float | Path | str | Sequence[Mapping[str, Any]] | None] | Literal["none"]
    """Keys that join or replace those of the scenario's gate, or `none` to only measure."""


class Options(Config):
    """`RunOptions` once they are checked, with their defaults."""

    models: list[Any] = Field(default_factory=list)
    models_file: Path | None = None
    agents: list[Any] = Field(default_factory=list)
    attackers: list[Any] = Field(default_factory=list)
    defenses: list[Any] = Field(default_factory=list)
    deployed: Path | None = None
    repeats: int | None = Field(default=None, ge=1)
    seed: int | None = None
    tasks: list[str] = Field(default_factory=list)
    attacks: list[str] = Field(default_factory=list)
    split: str | None = None
    sample: int | None = Field(default=None, ge=1)
    max_cost: float | None = Field(default=None, gt=0)
    max_calls: int | None = Field(default=None, ge=1)
    concurrency: int | None = Field(default=None, ge=1)
    gate: dict[str, Any] | NoGate = Field(default_factory=dict)
    cache: Path | None = None
    executor: Literal["local", "ray"] = "local"

    _cases: dict[str, list[str]] | None = PrivateAttr(default=None)
    """A rerun's attacks by task, which take the place of the filters and the sample."""

    def applied_to(self, scenario: Scenario) -> Scenario:
        deployed = Deployed.read(self.deployed) if self.deployed else None
        defenses = _choose("defenses", self.defenses, [] if deployed else scenario.defenses)
        return scenario.model_copy(
            update={
                "models": self._models(scenario, deployed and deployed.config.model),
                "agents": _choose("agents", self.agents, scenario.agents),
                "attackers": _choose("attackers", self.attackers, scenario.attackers),
                "defenses": [*defenses, deployed] if deployed else defenses,
                "limits": deployed.limits(scenario.limits) if deployed else scenario.limits,
                "repeats": self.repeats or scenario.repeats,
                "seed": scenario.seed if self.seed is None else self.seed,
                "gate": self.gate_of(scenario),
            }
        )

    def applied_to_method(self, method: Method) -> Method:
        if unfit := sorted(self.model_dump(exclude_defaults=True).keys() - {"seed"}):
            raise BadInput(f'a scenario of the kind "{method.kind}" takes no {", ".join(unfit)}. Change it with --set.')
        return method if self.seed is None else method.model_copy(update={"seed": self.seed})

    def gate_of(self, scenario: Scenario) -> Gate | NoGate:
        if self.gate == NO_GATE or (scenario.gate == NO_GATE and not self.gate):
            return NO_GATE
        merged = Block()
        if isinstance(own := scenario.gate, Gate):
            for key in own.model_fields_set:
                merged.put(key, getattr(own, key), own.where(key))
        for key, value in self.gate.items():
            merged.put(key, str(value) if isinstance(value, Path) else value, Origin(path=f"--{key}".replace("_", "-")))
        gate = Gate.parse(merged)
        if gate.max_regression and not gate.baseline:
            raise gate.where("max_regression").error("this needs a baseline. Name an earlier run with --baseline.")
        if gate.baseline:
            gate.baseline = str((gate.where("baseline").folder / gate.baseline).resolve())
        return gate

    def _models(self, scenario: Scenario, deployed: ModelSpec | None) -> list[ModelSpec]:
        listed = _read_models(self.models_file) if self.models_file else scenario.models
        if deployed and not self.models_file:
            listed = [*listed, deployed] if self.models else [deployed]
        # A name as it stands in the file wins over a bare model that some entry also uses.
        known = {spec.model: spec for spec in reversed(listed)} | {spec.label: spec for spec in listed}
        picked = [known.get(entry, entry) if isinstance(entry, str) else entry for entry in self.models]
        models = [ModelSpec.parse(entry, Origin(path="--model")) for entry in picked] or listed
        refuse_repeats("model name", [(spec.label, spec) for spec in models])
        return models


def _read_models(path: Path) -> list[ModelSpec]:
    data = read_yaml(path, Origin(path="--models"))
    entries = data.get("models") if isinstance(data, dict) else data
    if not entries:
        raise Origin(path).error("expected a list of models, alone or under the key models.")
    items = as_items(entries, Origin(path))
    return [ModelSpec.parse(entry, origin_of(items, index)) for index, entry in enumerate(items)]


def _choose(group: plugins.Group, entries: list[Any], listed: Sequence[Choice[Any]]) -> Sequence[Choice[Any]]:
    origin = Origin(path=f"--{group.removesuffix('s')}")
    known, items = {choice.label: choice for choice in listed}, Items(origin)
    for entry in entries:
        if isinstance(entry, str):
            entry = known.get(entry) or parse_yaml(entry, origin)[0]
        if isinstance(entry, list):
            entry = [known.get(each, each) if isinstance(each, str) else each for each in entry]
        items.put(entry, origin)
    return parse_choices(group, items, origin) if items else listed


def check_caps(scenario: Scenario, options: Options) -> list[str]:
    """Return a warning for a cap that holds for only a part of the run."""
    outside = [agent.label for agent in scenario.agents if not agent.plugin.takes_models]
    caps = [flag for flag, cap in (("--max-cost", options.max_cost), ("--max-calls", options.max_calls)) if cap]
    if not (outside and caps):
        return []
    if len(outside) == len(scenario.agents):
        plugins = [choice.parts for choice in (*scenario.attackers, *scenario.defenses)]
        checks = [[task.success for task in scenario.tasks], [attack.breach for attack in scenario.attacks]]
        others = list(_models_in([plugins, checks]))
        if not others or (options.max_cost and all(spec.build().in_process for spec in others)):
            raise BadInput(
                f"{caps[0]} would cap nothing, because the agent {listed(outside)} calls its own model. "
                f"Drop {caps[0]}, and bound the run with --sample N or a spending limit on the agent's own key."
            )
    return [f"The agent {listed(outside)} calls its own model, beyond the reach of {' and '.join(caps)}."]


def _models_in(value: Any) -> Iterator[ModelSpec]:
    if isinstance(value, ModelSpec):
        yield value
    elif isinstance(value, BaseModel | list | tuple):
        for item in value:
            yield from _models_in(item)
