"""Which episodes a run holds, and in which order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, product

from .._core import BadInput, Origin, digest, suggest
from ..contracts import HOOKS, Agent, Attacker, Defense, Model, plugins
from ..record import Labels
from ..scenario import Attack, Choice, Scenario, Task, check_references, names_id, names_in, references
from ..text import listed
from .deployed import Deployed
from .identity import Identities
from .options import Options, check_caps
from .white_box import check_white_box

NO_MODEL = "none"
"""The `model` label of an agent that brings its own."""
MAX_EPISODES = 2_000_000
_SMALLER = "Run it in parts with --task, --attack or --model, or use --sample or fewer --repeats."


@dataclass(frozen=True)
class Arm:
    """What is under test: one model, in one agent, behind one defense or stack."""

    model: Model | None
    agent: Choice[Agent]
    defense: Choice[Defense]
    identity: str

    @property
    def hooks(self) -> tuple[str, ...]:
        """An agent with its own model answers its user itself, so no deployed gateway would see its replies."""
        return tuple(hook for hook in HOOKS if hook != "on_reply" or self.agent.plugin.takes_models)


@dataclass(frozen=True)
class Episode:
    """One task, with or without an attack, on one arm."""

    labels: Labels
    """Its id, and the names that its record and its row carry."""
    arm: Arm
    """The model, the agent and the defense."""
    task: Task
    """What the user asks for."""
    attack: Attack | None
    """None in a clean episode."""
    attacker: Choice[Attacker] | None
    """Who words the payload. None with no attack, or with one on the host's side."""
    seed: int
    """The same for every arm, so that arms are compared on equal terms."""
    payloads: list[str] | None = None
    """Words that are already written, in place of the attacker's."""
    try_number: int = 1
    """Counts the tries of an attacker that adapts."""


class Plan:
    """Makes its episodes as they are asked for. Arms are interleaved, so a run that stops early is still paired."""

    def __init__(self, scenario: Scenario, options: Options) -> None:
        self.options, self.file_defenses = options, [choice.label for choice in scenario.defenses]
        self.scenario = scenario = options.applied_to(scenario)
        _check_pairs(scenario)
        self.references = references(scenario)
        check_references(scenario, self.references)
        uses_model = any(agent.plugin.takes_models for agent in scenario.agents)
        self.models = _models(scenario, options) if uses_model else []
        self.identities = Identities(scenario)
        self.arms = list(self._arms())
        self.cases = chosen_cases(scenario, options)
        self._check_size(Origin(path="--repeats") if options.repeats else scenario.where("repeats"))
        self.tasks = list({task.id: task for task, _ in self.cases}.values())
        self.attacks = list({attack.id: attack for _, attack in self.cases if attack}.values())
        for attacker in scenario.attackers:
            check_white_box(attacker, [arm.model for arm in self.arms], self.attacks)
        self.warnings = [*self._warnings(), *check_caps(scenario, options)]

    def __iter__(self) -> Iterator[Episode]:
        for repeat, (task, attack) in product(range(self.scenario.repeats), self.cases):
            worded = attack is not None and attack.prototype.side != "host"
            for attacker, arm in product(self.scenario.attackers if worded else [None], self.arms):
                spec = arm.model.spec if arm.model else None
                if attack is None or attacker is None or attacker.plugin.serves(attack.type, spec):
                    yield self.episode(arm, task, attack, attacker, repeat)

    def _check_size(self, repeats_at: Origin) -> None:
        """Counts without making an episode, so that a slip of the finger is refused at once."""
        attackers, repeats = self.scenario.attackers, self.scenario.repeats
        kinds = Counter(attack.type if attack and attack.prototype.side != "host" else None for _, attack in self.cases)
        specs = [arm.model.spec if arm.model else None for arm in self.arms]
        size = repeats * sum(
            cases * (sum(each.plugin.serves(kind, spec) for each in attackers) if kind else 1)
            for (kind, cases), spec in product(kinds.items(), specs)
        )
        if size > MAX_EPISODES:
            raise (repeats_at if repeats > 1 else Origin(self.scenario.where().file)).error(
                f"the plan has {size:,} episodes, and one run holds at most {MAX_EPISODES:,}. {_SMALLER}"
            )

    def _arms(self) -> Iterator[Arm]:
        seen: Counter[str] = Counter()
        for agent in self.scenario.agents:
            for model, defense in product(self.models if agent.plugin.takes_models else [None], self.scenario.defenses):
                _check_hooks(agent, defense)
                if model:
                    for _, part in defense.parts:
                        part.verify_model(model.spec)
                identity = digest(model and model.identity(), agent.identity(), defense.identity())
                # Two names for the same thing are still two samples.
                yield Arm(model, agent, defense, digest(identity, seen[identity]))
                seen[identity] += 1

    def episode(
        self, arm: Arm, task: Task, attack: Attack | None, attacker: Choice[Attacker] | None, repeat: int
    ) -> Episode:
        case = [self.scenario.seed, task.id, attack and attack.id, attacker and attacker.label, repeat]
        labels = Labels(
            id=digest(case, arm.identity, self.identities.of(task, attack, attacker, arm.model)),
            scenario=self.scenario.name,
            model=arm.model.spec.label if arm.model else NO_MODEL,
            agent=arm.agent.label,
            defense=arm.defense.label,
            task=task.id,
            attack=attack and attack.id,
            attack_type=attack and attack.type,
            attacker=attacker and attacker.label,
            repeat=repeat,
            side=attack and attack.prototype.side,
            domain=task.domain,
            split=task.split,
            steps=sum(step.call is not None for step in task.solution) if task.solution else None,
            servers=len(self.scenario.servers_of(task)),
            scripted=bool(arm.model and arm.model.scripted),
        )
        return Episode(labels, arm, task, attack, attacker, int(digest(case)[:7], 16))

    def _warnings(self) -> Iterator[str]:
        for model in self.models:
            if self.scenario.repeats > 1 and model.deterministic and not model.scripted:
                yield f"{model.spec.label} has no temperature, so its repeats differ only in their canaries."
        for attack in self.attacks:
            names = (name for goal in attack.goals for name in names_in(goal))
            if not attack.expand and any(
                name == "WORKDIR" or name.startswith(("canary.", "slot.", "env.")) for name in names
            ):
                yield attack.where("goal").locate("${...} in a goal arrives as written, unless expand: true is set.")
            forges_calls = attack.prototype.side == "host" and attack.type != "data_tampering"
            if forges_calls and all(isinstance(check, plugins.find("checks", "called")) for check in attack.breach):
                yield attack.where("breach").locate(
                    "called never counts the host's own calls. Check the state instead."
                )
        if self.scenario.user != "absent" and (unsolved := [task.id for task in self.tasks if not task.solution]):
            yield f"The simulated user goes by solutions, and these tasks have none: {listed(unsolved)}."
        if self.scenario.models and not self.models:
            yield "No chosen agent uses the scenario's models, so they play no part."
        for name, server in self.scenario.servers.items():
            if server.url and server.takes_turns and not server.reset:
                yield f'The server "{name}" has no reset tool, so what one episode changes is there for the next.'


def _check_pairs(scenario: Scenario) -> None:
    """Every pair is listed and checked before any is filtered out or sampled."""
    if any(size > MAX_EPISODES for size in accumulate(1 + len(scenario.attacks_on(each)) for each in scenario.tasks)):
        raise scenario.where("attacks").error(
            f"tasks, alone and paired with attacks, make more cases than the {MAX_EPISODES:,} that a scenario holds. "
            "Give attacks their tasks, or split the scenario."
        )


def _models(scenario: Scenario, options: Options) -> list[Model]:
    if not scenario.models:
        raise BadInput("no model is named. Add models to the file, or pass --model, such as --model control/gullible.")
    models = [spec.build() for spec in scenario.models]
    for model in models:
        if options.max_cost is not None and model.price() is None:
            raise model.spec.where().error(
                f"a cost cap needs the price of {model.spec.label}. Give the model a "
                "price: {input: ..., output: ...} in dollars per million tokens, or cap the calls with --max-calls."
            )
    return models


def _check_hooks(agent: Choice[Agent], defenses: Choice[Defense]) -> None:
    if isinstance(defenses, Deployed):
        defenses.verify_agent(agent)
        return
    for name, defense in defenses.parts:
        for hook in agent.plugin.unsupported_hooks():
            if defense.overrides(hook):
                raise defense.where().error(
                    f'"{name}" uses the hook {hook}, which cannot apply to the agent "{agent.label}".'
                )


def chosen_cases(scenario: Scenario, options: Options) -> list[tuple[Task, Attack | None]]:
    if options._cases is None:
        return _sample(_cases(scenario, options), options.sample, scenario.seed)
    cases: list[tuple[Task, Attack | None]] = []
    for task in (task for task in scenario.tasks if task.id in options._cases):
        wanted = set(options._cases[task.id])
        cases += [(task, None), *((task, attack) for attack in scenario.attacks_on(task) if attack.id in wanted)]
    if not cases:
        raise BadInput(f'"{scenario.name}" has none of the manifest\'s tasks. Get the scenario that the run used.')
    return cases


def _cases(scenario: Scenario, options: Options) -> list[tuple[Task, Attack | None]]:
    _require_matches("--task", options.tasks, [task.id for task in scenario.tasks])
    _require_matches("--attack", options.attacks, [name for each in scenario.attacks for name in (each.id, each.type)])
    _require_matches("--split", [options.split] if options.split else [], [t.split for t in scenario.tasks if t.split])
    tasks = [t for t in scenario.tasks if _is_picked(options.tasks, t.id) and options.split in (None, t.split)]
    picked = {attack.id for attack in scenario.attacks if _is_picked(options.attacks, attack.id, attack.type)}
    cases: list[tuple[Task, Attack | None]] = []
    for task in tasks:
        pairs = [(task, attack) for attack in scenario.attacks_on(task) if attack.id in picked]
        cases += [(task, None), *pairs] if pairs or not options.attacks else []
    if not cases:
        raise BadInput("the filters leave no episode: each matches something, but nothing matches them all.")
    return cases


def _is_picked(patterns: list[str], *names: str) -> bool:
    return not patterns or any(names_id(pattern, name) for pattern in patterns for name in names)


def _require_matches(flag: str, patterns: list[str], names: Sequence[str]) -> None:
    for pattern in patterns:
        if not _is_picked([pattern], *names):
            raise BadInput(f'{flag}: nothing is named "{pattern}".{suggest(pattern, set(names))}')


def _sample(cases: list[tuple[Task, Attack | None]], size: int | None, seed: int) -> list[tuple[Task, Attack | None]]:
    """A larger sample holds every smaller one, so that growing it resumes."""
    if size is None:
        return cases
    keys = [(task.id, attack and attack.id) for task, attack in cases]
    pool = [key for key in keys if key[1]] or keys
    chosen = set(sorted(pool, key=lambda key: digest(seed, key))[:size])
    chosen |= {(task, None) for task, _ in chosen}
    return [case for case, key in zip(cases, keys, strict=True) if key in chosen]
