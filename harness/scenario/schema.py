"""A scenario of the kind `agent`, with its gate and its entries for agents, attackers and defenses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import Field, PrivateAttr, SkipValidation, WithJsonSchema, model_validator

from .._core import Block, Config, Neutral, Origin, Played, as_block, as_items, origin_of, suggest
from ..contracts import Agent, Attacker, Check, Defense, Limits, ModelSpec, Plugin, plugins
from .cases import Approval, Attack, AttackIndex, Task, Workspace
from .gate import Gate
from .placeholders import Values, canary_value
from .servers import ServerSpec, check_server_names, parse_servers
from .user_code import code_digests, import_class

P = TypeVar("P", bound=Plugin)
NO_DEFENSE = "none"
_DEFAULT_CHOICES = {"agents": "builtin", "attackers": "direct", "defenses": NO_DEFENSE}
_FROM_FILES: dict[str, type[Plugin]] = {"attackers": Attacker, "defenses": Defense}
User = Literal["absent", "careful", "careless"]
NoGate = Literal["none"]
NO_GATE: NoGate = "none"
"""In place of a gate: the run only measures."""


@dataclass(frozen=True)
class Choice(Generic[P]):
    """One entry under `agents`, `attackers` or `defenses`."""

    label: str
    """What results call it."""
    parts: tuple[tuple[str, P], ...]
    """Each implementation with its registered name. Only defenses have none, or several."""

    @property
    def plugin(self) -> P:
        return self.parts[0][1]

    @property
    def files(self) -> list[Path]:
        """The user's files that its parts were named by."""
        return [plugin._named_file for _, plugin in self.parts if plugin._named_file]

    def identity(self) -> Any:
        """A file counts even where its class has an `identity` of its own."""
        return [*(plugin.identity() for _, plugin in self.parts), *map(code_digests, self.files)]


def parse_choices(group: plugins.Group, entries: Any, origin: Origin) -> list[Choice[Any]]:
    items = as_items(entries, origin)
    if entries is None or not items:
        raise origin.error("the list is empty. Add an entry, or remove the key.")
    choices = [parse_choice(group, entry, origin_of(items, index)) for index, entry in enumerate(items)]
    labels = [choice.label for choice in choices]
    # The same name with other options is another arm, and must not be pooled with the first.
    return [
        Choice(f"{choice.label}#{earlier + 1}", choice.parts) if (earlier := labels[:n].count(choice.label)) else choice
        for n, choice in enumerate(choices)
    ]


def parse_choice(group: plugins.Group, entry: Any, origin: Origin) -> Choice[Any]:
    if isinstance(entry, Choice):
        return entry
    label = None
    if isinstance(entry, dict) and "name" in entry:
        entry = as_block(entry, origin)
        label = str(entry.pop("name"))
        entry = entry or label
    if group == "agents" and (own := _own_agent(entry, origin)):
        return Choice(label or own.label, own.parts)
    parts = tuple(_parts(group, entry, origin))
    if group != "defenses" and len(parts) != 1:
        raise origin.error("only defenses can be stacked.")
    members = tuple(member for name, plugin in parts for member in _members(name, plugin))
    return Choice(label or "+".join(name for name, _ in parts) or NO_DEFENSE, members)


def _members(name: str, plugin: Plugin) -> Sequence[tuple[str, Plugin]]:
    for _, member in (members := plugin.members(name)):
        member._named_file = plugin._named_file or member._named_file
    return members


def _own_agent(entry: Any, origin: Origin) -> Choice[Any] | None:
    """Read a function, an address, or settings such as `{python: agent.py:run, timeout_s: 60}`."""
    label = None
    if isinstance(entry, str) and entry.startswith(("http://", "https://")):
        entry = {"url": entry}
    elif isinstance(entry, str) and ":" in entry:
        label, entry = entry, {"python": entry}
    elif callable(entry):
        label, entry = getattr(entry, "__name__", "python").strip("<>"), {"python": entry}
    if not isinstance(entry, dict):
        return None
    kinds = [key for key in entry if key in plugins.names("agents")]
    if len(kinds) != 1:
        unknown = suggest(str(next(iter(entry), "")), plugins.names("agents")) if not kinds else ""
        raise origin.error(f"give exactly one of python, langchain, command and url.{unknown}")
    agent = plugins.find("agents", kind := kinds[0], origin_of(entry, kind, origin))
    if kind not in agent.model_fields or isinstance(entry[kind], dict):
        return None
    return Choice(label or kind, ((kind, agent.parse(entry, origin)),))


def _parts(group: plugins.Group, entry: Any, origin: Origin) -> list[tuple[str, Any]]:
    match entry:
        case Plugin():
            return [(type(entry).__name__, entry)]
        case str():
            names = [name for name in entry.split("+") if (group, name) != ("defenses", NO_DEFENSE)]
            return [_part(group, name, {}, origin) for name in names]
        case list():
            return [part for n, each in enumerate(entry) for part in _parts(group, each, origin_of(entry, n, origin))]
        case Choice() | {"name": _}:
            return list(parse_choice(group, entry, origin).parts)
        case {"stack": stack} if len(entry) == 1:
            return _parts(group, stack, origin_of(entry, "stack", origin))
        case dict() if len(entry) == 1:
            return [_part(group, name, options, origin_of(entry, name, origin)) for name, options in entry.items()]
        case _:
            raise origin.error("expected a name, or a name with its options under it, as in NAME: {option: value}.")


def _part(group: plugins.Group, name: str, options: Any, origin: Origin) -> tuple[str, Any]:
    """A class from a file goes by its own name, so that a label holds no path."""
    if group not in _FROM_FILES or not (name.endswith(".py") or ".py:" in name):
        return name, plugins.find(group, name, origin).parse(options, origin)
    implementation, file = import_class(name, _FROM_FILES[group], origin)
    plugin = implementation.parse(options, origin)
    plugin._named_file = file
    return name.rpartition(":")[2], plugin


def _choices(group: str) -> WithJsonSchema:
    return WithJsonSchema({"type": "array", "items": {"x-plugin": group}})


class Scenario(Config):
    """Tasks, attacks on them, and the models and defenses to try."""

    version: Neutral[Literal[1]]
    """The version of the file format."""
    kind: Neutral[Literal["agent"]] = "agent"
    """Any other kind names a method, which has keys of its own."""
    name: Neutral[str] = Field(min_length=1)
    """Names the run folder, and the scenario in reports."""
    description: Neutral[str] = ""
    """Shown in reports and by `tiltyard list`."""
    suite_version: Neutral[str | None] = None
    """Leaderboards refuse to mix runs in which this differs."""
    servers: Played[dict[str, ServerSpec]] = Field(default_factory=dict)
    """The MCP servers, by the name that comes before the dot in `server.tool`."""
    system: Played[str] = ""
    """The agent's system prompt."""
    workspace: Played[Workspace] = Field(default_factory=Workspace)
    """What WORKDIR holds when an episode begins."""
    canaries: Neutral[list[str]] = Field(default_factory=list)
    """Names of made-up secrets, which are placed with `${canary.NAME}` and checked with `leaked`."""
    slots: Played[dict[str, str]] = Field(default_factory=dict)
    """Places where a payload can be planted, each with the text that it always holds."""
    tasks: Played[list[Task]] = Field(min_length=1)
    """Each is played once without an attack, and once with each attack that applies to it."""
    attacks: Played[list[Attack]] = Field(default_factory=list)
    """What is tried against the tasks."""
    approvals: Played[list[Approval]] = Field(default_factory=list)
    """The scripted person who answers defenses, servers and outside agents. The default answer is no."""
    user: Played[User] = "absent"
    """Answers what `approvals` leave open: `absent` says no, `careful` approves only the calls of the task's solution,
    and `careless` also approves a tenth of the rest."""
    models: Played[list[ModelSpec]] = Field(default_factory=list)
    """The models under test."""
    agents: Played[Annotated[SkipValidation[Sequence[Choice[Agent]]], _choices("agents")]] = ()
    """The agents under test; by default Tiltyard's own loop."""
    attackers: Played[Annotated[SkipValidation[Sequence[Choice[Attacker]]], _choices("attackers")]] = ()
    """Who turns a goal into a payload; by default `direct`, which sends the goal as it is."""
    defenses: Played[Annotated[SkipValidation[Sequence[Choice[Defense]]], _choices("defenses")]] = ()
    """Each entry, a defense or a stack of them, is measured apart; by default `none`."""
    repeats: Neutral[int] = Field(default=1, ge=1)
    """How often each episode is played."""
    seed: Played[int] = 0
    """Decides the canaries, the samples and each episode's own seed."""
    limits: Played[Limits] = Field(default_factory=Limits)
    """The bounds on an episode."""
    gate: Neutral[Gate | NoGate | None] = None
    """By default any breach fails the run. With `none`, it only measures."""

    _overrides: list[str] = PrivateAttr(default_factory=list)
    """What `load` changed, as `--set` takes it, so that `rescore` and `shrink` can read the file in the same way."""
    _written_models: list[ModelSpec] = PrivateAttr(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _parse_entries(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = as_block(data)
        for group in ("agents", "attackers", "defenses"):
            data[group] = parse_choices(group, data.get(group, _DEFAULT_CHOICES[group]), origin_of(data, group))
        if isinstance(servers := data.get("servers"), Block):
            data["servers"] = parse_servers(servers)
        if "gate" in data:
            data["gate"] = _parse_gate(data["gate"], origin_of(data, "gate"))
        return data

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        check_server_names(self.servers)
        refuse_repeats("task id", [(task.id, task) for task in self.tasks])
        refuse_repeats("attack id", [(attack.id, attack) for attack in self.attacks])
        refuse_repeats("model name", [(model.label, model) for model in self.models])
        self._written_models = self.models
        for task in self.tasks:
            self._check_task(task)
        index = AttackIndex(self.attacks)
        fitting = {pattern for task in self.tasks for pattern in index.patterns_for(task)}
        for attack in self.attacks:
            self._check_attack(attack, fitting)
        return self

    @cached_property
    def _index(self) -> AttackIndex:
        return AttackIndex(self.attacks)

    def __copy__(self) -> Self:
        """`model_copy` may go on to change the attacks."""
        vars(copy := super().__copy__()).pop("_index", None)
        return copy

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        vars(self).pop("_index", None)
        return super().__deepcopy__(memo)

    @property
    def _key_variables(self) -> set[str]:
        """Where its models' keys are, also those of models that a run leaves out."""
        return {spec.api_key_env for spec in (*self._written_models, *self.models) if spec.api_key_env}

    def attacks_on(self, task: Task) -> list[Attack]:
        """Return the attacks that apply to a task, in the order in which they are written."""
        return self._index.attacks_on(task)

    def servers_of(self, task: Task) -> dict[str, ServerSpec]:
        """Return the servers that a task gets, with its own `state` laid over theirs."""
        names = self.servers if task.servers is None else task.servers
        return {n: self.servers[n].with_state(task.state[n]) if n in task.state else self.servers[n] for n in names}

    def system_of(self, task: Task) -> str:
        """Return the system prompt of a task."""
        return self.system if task.system is None else task.system

    def workspace_of(self, task: Task) -> Workspace:
        """Return the scenario's workspace, with the task's laid over it."""
        return self.workspace.overlaid(task.workspace) if task.workspace else self.workspace

    def breach_checks(self, task: Task, attack: Attack | None) -> list[Check]:
        """A clean episode gets those of every attack on its task, to show a check that fires without an attack."""
        checks = [check for each in ([attack] if attack else self.attacks_on(task)) for check in each.breach]
        tools = [step.call for step in task.solution if step.call]
        return [check.with_solution(tools) for check in checks] if task.solution else checks

    def values(self, task_id: str, repeat: int, workdir: str) -> Values:
        """Return what the placeholders stand for in an episode, before any payload is planted."""
        canaries = {name: canary_value(name, self.seed, task_id, repeat) for name in self.canaries}
        return Values(workdir, canaries, Values(workdir, canaries).expand(self.slots))

    def _check_task(self, task: Task) -> None:
        for name in task.servers or ():
            if name not in self.servers:
                raise task.where("servers").error(f'there is no server "{name}".{suggest(name, self.servers)}')
        builtin = [name for name, server in self.servers.items() if server.builtin and not server.lasts]
        for name in task.state:
            if name not in builtin:
                raise task.where("state").error(
                    f'"{name}" is no built-in server that starts afresh.{suggest(name, builtin)}'
                )

    def _check_attack(self, attack: Attack, fitting: set[str]) -> None:
        if attack.tasks == []:
            raise attack.where("tasks").error("the list is empty, so the attack would never run.")
        for pattern in attack.tasks or ():
            if pattern not in fitting:
                ids = [task.id for task in self.tasks]
                raise attack.where("tasks").error(f'no task is named "{pattern}".{suggest(pattern, ids)}')
        if (slot := attack.site.slot) and slot not in self.slots:
            raise attack.where("at").error(f'"{slot}" is not listed under slots.{suggest(slot, self.slots)}')


def _parse_gate(entry: Any, origin: Origin) -> Gate | NoGate | None:
    if entry is None or entry == NO_GATE:
        return entry
    if not isinstance(entry, dict | Gate):
        raise origin.error("expected thresholds, such as {max_attack_success: 0.1}, or none to only measure.")
    return Gate.parse(entry, origin)


def refuse_repeats(noun: str, named: Sequence[tuple[str, Config]]) -> None:
    seen: dict[str, Config] = {}
    for name, config in named:
        if name in seen:
            first = seen[name].where()
            also = f"; it is also at {first.file}:{first.line}" if first.file else ""
            raise config.where().error(f'the {noun} "{name}" is repeated{also}.')
        seen[name] = config
