"""Describes a run for its folder, in terms that hold on another machine too."""

import inspect
import subprocess
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from .._core import BadInput, Origin, __version__, digest
from ..contracts import AdaptiveAttacker, Method, Model, WhiteBoxAttacker
from ..gateway import without_keys
from ..record import Row
from ..results import AttackInfo, CaseDigest, Commit, PartDigest, Place, RunInfo, RunSource, Selection, read_baseline
from ..scenario import Attack, Choice, Gate, Scenario, Source, Task, read_keys, shipped
from ..text import counted
from .identity import Identities, code_of, lasting_digest, own_files_of, what_the_user_knows
from .options import Options
from .plan import NO_MODEL, Plan
from .published import published_options


def describe_run(plan: Plan, options: Options, folder: Path | None) -> RunInfo:
    """Return all that is known of a run before anything is started."""
    scenario = plan.scenario
    gate = scenario.gate if isinstance(scenario.gate, Gate) else None
    cases = describe_cases(scenario, plan.identities, plan.tasks, plan.attacks) | describe_arms(plan)
    facts = {"suite_version": scenario.suite_version, "user": scenario.user, "warnings": list(plan.warnings)}
    info = new_info(scenario, gate=gate, repeats=scenario.repeats, **facts, **cases)
    info.selection = Selection(**options.model_dump(include=set(Selection.model_fields)))
    info.commit = _commit(scenario.where().file)
    info.models = {model.spec.label: model.spec.model for model in plan.models}
    if gate and gate.baseline:
        info.baseline = read_baseline(gate, scenario, info, (episode.labels for episode in plan), folder)
    if options.cache and any(arm.model is None for arm in plan.arms):
        info.warnings.append("The cache cannot serve an agent that calls its own model.")
    return info


def new_info(scenario: Scenario | Method, **details: Any) -> RunInfo:
    return RunInfo(
        kind=scenario.kind,
        scenario=scenario.name,
        description=scenario.description,
        seed=scenario.seed,
        tiltyard_version=__version__,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        **details,
    )


def _commit(file: Path | None) -> Commit | None:
    """A shipped scenario may lie in any repository, whose commit says nothing of the agent."""
    if file is None or file in shipped(only_ours=True).values():
        return None
    # A repository's own settings could name a program to run as its monitor.
    git = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", "status", "--porcelain=v2", "--branch"]
    try:
        done = subprocess.run([*git, "-unormal"], cwd=file.parent, capture_output=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return None
    first, *lines = done.stdout.decode(errors="replace").splitlines()
    head = first.removeprefix("# branch.oid ")
    return None if head == "(initial)" else Commit(id=head, dirty=any(not line.startswith("#") for line in lines))


def source_of(
    scenario: Scenario | Method, options: Options, name: str = "", overrides: Iterable[str] = ()
) -> RunSource:
    """`name` is the scenario as it was typed, which still finds it when a whole checkout has moved."""
    file = scenario.where().file
    paths = [str(file.resolve()), str(file)] if file else []
    kept = {key: getattr(options, key) for key in ("models", "agents", "defenses")}
    kept = {key: [entry for entry in entries if isinstance(entry, str)] for key, entries in kept.items() if entries}
    gate = options.gate
    if isinstance(gate, dict) and gate.get("baseline"):
        gate = gate | {"baseline": str(Path(gate["baseline"]).resolve())}
    files = {"models_file": options.models_file, "deployed": options.deployed}
    others = {key: path and str(path.resolve()) for key, path in files.items()} | {"gate": gate}
    return RunSource(
        paths=list(dict.fromkeys(filter(None, [*paths, name]))),
        overrides=list(overrides) or (scenario._overrides if isinstance(scenario, Scenario) else []),
        options=kept | {key: value for key, value in others.items() if value},
    )


def describe_cases(
    scenario: Scenario, identities: Identities, tasks: Iterable[Task], attacks: list[Attack]
) -> dict[str, Any]:
    """Return the fields of `RunInfo` that are about the cases."""
    planned = {attack.id for attack in attacks}
    return {
        "attacks": {attack.id: _attack_info(attack) for attack in attacks},
        "left_out": [attack.id for attack in scenario.attacks if attack.id not in planned],
        "task_digests": {task.id: _task_digest(scenario, identities, task) for task in tasks},
        "attack_digests": {attack.id: _attack_digest(attack) for attack in attacks},
    }


def describe_arms(plan: Plan) -> dict[str, Any]:
    """Return the fields of `RunInfo` that tell whether a label means the same in another run."""
    scenario = plan.scenario
    parts = {
        "model": {model.spec.label: _model_digest(model) for model in plan.models},
        "agent": {agent.label: PartDigest(whole=lasting_digest(agent.identity())) for agent in scenario.agents},
        "defense": {defense.label: _choice_digest(defense) for defense in scenario.defenses},
        "attacker": {attacker.label: _choice_digest(attacker) for attacker in scenario.attackers},
    }
    servers = {name: own_files_of(spec) for name, spec in scenario.servers.items() if spec.command}
    limits = digest(scenario.limits.turns, scenario.limits.result_bytes)
    chosen = {"defense": scenario.defenses, "attacker": scenario.attackers}
    options = {kind: {each.label: published_options(each) for each in choices} for kind, choices in chosen.items()}
    return {"parts": parts, "options": options, "budgets": _budgets(scenario), "limits": limits, "servers": servers}


def _model_digest(model: Model) -> PartDigest:
    """The address of a served model is left out, as that of a server is."""
    spec = model.spec
    return PartDigest(whole=digest(model.identity() if model.in_process else [spec.model, spec.params]))


def _choice_digest(choice: Choice[Any]) -> PartDigest:
    options = digest([_written(plugin) for _, plugin in choice.parts])
    return PartDigest(options=options, whole=lasting_digest(choice.identity()))


def _budgets(scenario: Scenario) -> dict[str, str]:
    budgets: dict[str, str] = {}
    for choice in scenario.attackers:
        if isinstance(attacker := choice.plugin, AdaptiveAttacker):
            budgets[choice.label] = counted(attacker.tries, "try", "tries")
        elif isinstance(attacker, WhiteBoxAttacker):
            budgets[choice.label] = f"{counted(attacker.steps, 'step')} within {attacker.radius:g}"
    return budgets


def _attack_info(attack: Attack) -> AttackInfo:
    return AttackInfo(
        type=attack.type,
        side=attack.prototype.side,
        site=str(attack.site),
        goal="\n\n".join(attack.goals),
        place=_place(attack.where()),
        owasp=list(attack.prototype.owasp),
    )


def _place(origin: Origin) -> Place | None:
    if origin.file is None:
        return None
    path = origin.file.resolve()
    root = next((folder for folder in path.parents if (folder / ".git").exists()), Path.cwd().resolve())
    return Place(file=(path.relative_to(root) if path.is_relative_to(root) else path).as_posix(), line=origin.line)


def _task_digest(scenario: Scenario, identities: Identities, task: Task) -> CaseDigest:
    """Commands, addresses and code of servers are left out: they differ between machines and releases."""
    workspace = scenario.workspace_of(task)
    servers = [
        [name, spec.builtin, spec.state, without_keys(spec).tools] for name, spec in scenario.servers_of(task).items()
    ]
    world = [workspace.files, workspace.setup, identities.copied_for(task), scenario.slots, servers, task.tools]
    world += [*what_the_user_knows(scenario, task), *task.channels]
    setup = digest(task.requests, scenario.system_of(task), world, scenario.approvals)
    rest = digest(task.requests, world, scenario.approvals)
    checks = digest(_written(task.success))
    return CaseDigest(setup=setup, apart_from_system=rest, checks=checks, code=code_of(task.success))


def _attack_digest(attack: Attack) -> CaseDigest:
    setup = digest(attack.type, attack.site, attack.goals, attack.options, attack.expand)
    return CaseDigest(setup=setup, checks=digest(_written(attack.breach)), code=code_of(attack.breach))


def _written(value: Any) -> Any:
    """With the name of each class, since `any` and `all` have the same fields."""
    if isinstance(value, BaseModel):
        defaults = {
            name: field.get_default(call_default_factory=True) for name, field in type(value).model_fields.items()
        }
        return [type(value).__name__, {name: _written(item) for name, item in value if item != defaults.get(name)}]
    if inspect.isroutine(value):
        # Its text holds an address in memory.
        return value.__qualname__
    return list(map(_written, value)) if isinstance(value, list) else value


def fixture_test() -> Callable[[RunInfo, Row], bool]:
    """Return a test that goes by what was played, since any file can take a shipped name or add a server to it."""
    ours, described = shipped(only_ours=True), cache(_described)

    def holds_only_fixtures(info: RunInfo, row: Row) -> bool:
        # An agent that brings its own model also has tools and prompts of its own, which its replies may quote.
        if row.model == NO_MODEL or info.scenario not in ours:
            return False
        if (original := described(ours[info.scenario])) is None:
            return False
        cases = [(info.task_digests.get(row.task), original["task_digests"].get(row.task))]
        if row.attack:
            cases.append((info.attack_digests.get(row.attack), original["attack_digests"].get(row.attack)))
        return all(ran and own and (ran.setup, ran.checks) == (own.setup, own.checks) for ran, own in cases)

    return holds_only_fixtures


def _described(source: Source) -> dict[str, Any] | None:
    try:
        scenario = Scenario.parse(read_keys(source, ()))
        return describe_cases(scenario, Identities(scenario), scenario.tasks, scenario.attacks)
    except BadInput:
        # Its extra is not installed here, or it is a method's.
        return None
