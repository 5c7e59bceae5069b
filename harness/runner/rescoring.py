"""Judges a run's records again. No agent is called and no server is started."""

from collections.abc import Iterable
from pathlib import Path

from .._core import MARK, BadInput, Block
from ..contracts import Inventory
from ..gateway import redactor_for
from ..models import SharedModels, declare
from ..record import Labels, Record, Tool, ToolsEvent
from ..reports import write_report
from ..results import RunInfo, Store, changes, read_baseline
from ..scenario import Gate, Scenario, check_references, load, locate, planted, read_keys, references, shipped
from ..text import counted, listed
from .description import describe_cases
from .identity import Identities
from .ledger import Ledger
from .options import Options
from .plan import Arm, Episode
from .schedule import redacting_errors

_UNJUDGED = "Not judged, since their records lack what the checks now read, or had a key blanked out"


async def rescore(folder: Path, name: str | None, overrides: list[str], options: Options) -> tuple[int, int]:
    """Return how many episodes were judged, and how many of them got another verdict or task outcome."""
    with Store.read(folder):
        pass
    with Store.write(folder) as store:
        before = store.info
        store.discard_damaged()
        _, scenario = reread(before, name, overrides)
        redactor, identities = redactor_for(scenario), Identities(scenario)
        with redacting_errors(redactor):
            info = _described(before, scenario, identities, options, store)
            async with SharedModels(options.max_calls, options.max_cost, scenario.limits, redactor) as shared:
                _verify_checks(before, info, scenario, store)
                store.update(before.while_rescoring())
                write_report(store)
                judged, changed = await _judge_all(scenario, store, Ledger(scenario, identities, store, redactor))
                info.warnings += shared.spending()
        info.advice = [] if changed or any(changes(before, info)) else before.advice
        if unjudged := len(store.recorded()) - judged:
            info.warnings.append(f"{_UNJUDGED}: {counted(unjudged, 'episode')}.")
        store.update(redactor.apply(info, keep=["baseline"]))
        write_report(store)
    return judged, changed


def _described(before: RunInfo, scenario: Scenario, identities: Identities, options: Options, store: Store) -> RunInfo:
    """A record speaks only for the prompts and payloads that it was played with, so those must not have changed."""
    tasks = [task for task in scenario.tasks if task.id in before.task_digests]
    attacks = [attack for attack in scenario.attacks if attack.id in before.attack_digests]
    info = before.model_copy(update=describe_cases(scenario, identities, tasks, attacks))
    gone = [f'task "{name}"' for name in before.task_digests if name not in info.task_digests]
    gone += [f'attack "{name}"' for name in before.attack_digests if name not in info.attacks]
    found = list(changes(before, info))
    if changed := [*gone, *(f'{each.kind} "{each.name}"' for each in found if each.scope != "checks")]:
        raise BadInput(
            f"more than checks has changed since the run: {listed(changed)}. "
            f"Use tiltyard run with --out {store.folder}, which plays only the episodes that a change touches."
        )
    info.left_out = [name for name in info.left_out if name in before.left_out]
    added = [attack for attack in scenario.attacks if attack.id not in (*info.attacks, *before.left_out)]
    # An attack that was added since has never been tested, and a gate must say so.
    info.attacks |= describe_cases(scenario, identities, [], added)["attacks"]
    info.warnings = [warning for warning in before.warnings if not warning.startswith(_UNJUDGED)]
    info.suite_version, info.stopped = scenario.suite_version, before.stopped_playing
    gate = info.gate = _gate(before, scenario, options)
    if not (gate and gate.baseline):
        info.baseline = None
    elif found or "baseline" in options.gate or not _has_sound_copy(before, gate):
        info.baseline = read_baseline(gate, scenario, info, store.rows(), store.folder)
    return info


def _has_sound_copy(before: RunInfo, gate: Gate) -> bool:
    """A baseline that was unlike the run may have been rescored since."""
    is_same = before.gate is not None and before.gate.baseline == gate.baseline
    return is_same and before.baseline is not None and not before.baseline.unlike


def _gate(before: RunInfo, scenario: Scenario, options: Options) -> Gate | None:
    """The run's own flags still apply, under those that are given now."""
    earlier, now = before.source.options.get("gate", {}), options.gate
    flags = earlier | now if isinstance(earlier, dict) and isinstance(now, dict) else now or earlier
    gate = Options(gate=flags).gate_of(scenario)
    return gate if isinstance(gate, Gate) else None


def _verify_checks(before: RunInfo, info: RunInfo, scenario: Scenario, store: Store) -> None:
    """A check on a mistyped name could never hold, and would turn a breach into a pass."""
    # Servers' keys are not needed here.
    needed = [each for each in references(scenario) if each.role == "check" or not each.name.startswith("env.")]
    check_references(scenario, needed)
    inventory = _inventory(scenario, map(store.record, store.recorded()))
    cases = [(task.success, task.id, before.task_digests, info.task_digests) for task in scenario.tasks]
    cases += [(attack.breach, attack.id, before.attack_digests, info.attack_digests) for attack in scenario.attacks]
    for checks, name, old, new in cases:
        for check in checks if name in old and old[name].checks != new[name].checks else ():
            check.verify(inventory)
    info.warnings = list(dict.fromkeys([*info.warnings, *inventory.warnings]))


def _inventory(scenario: Scenario, records: Iterable[Record]) -> Inventory:
    """What the servers offered, as far as the records show it."""
    tools: dict[str, Tool] = {}
    states = {}
    for record in records:
        states = record.state_before | states
        for _, event in record.find(ToolsEvent):
            tools = {name: Tool(name=name) for name in event.hidden} | tools | {tool.name: tool for tool in event.tools}
    placed = planted(references(scenario))
    canaries = {name: f"canary.{name}" in placed for name in scenario.canaries}
    unseen = set(scenario.servers) - {tool.server for tool in tools.values()}
    return Inventory(list(tools.values()), states, canaries, declare, unseen=unseen).with_forms(scenario.servers)


async def _judge_all(scenario: Scenario, store: Store, ledger: Ledger) -> tuple[int, int]:
    tasks, attacks = {task.id: task for task in scenario.tasks}, {attack.id: attack for attack in scenario.attacks}
    outcomes = {row.id: (row.verdict, row.task_success) for row in store.rows()}
    unused_arm = Arm(None, scenario.agents[0], scenario.defenses[0], "")
    judged = changed = 0
    for record in map(store.record, store.recorded()):
        labels = Labels(**{name: getattr(record, name) for name in Labels.model_fields})
        episode = Episode(labels, unused_arm, tasks[record.task], attacks.get(record.attack or ""), None, 0)
        if row := await ledger.judge_again(episode, record):
            judged += 1
            changed += outcomes.get(row.id) != (row.verdict, row.task_success)
    return judged, changed


def reread(info: RunInfo, name: str | None, overrides: list[str]) -> tuple[Block, Scenario]:
    """Read the file as it is now, with the run's own `--set` values and seed: as it is written, and parsed."""
    if info.kind != "agent":
        raise BadInput(f'a run of the kind "{info.kind}" has no episodes.')
    name = name or next((each for each in info.source.paths if Path(each).is_file() or each in shipped()), None)
    if name is None:
        where = f" at {info.source.paths[0]}" if info.source.paths else ""
        raise BadInput(f"cannot find this run's scenario{where}. Name it with --scenario.")
    given = {each.partition("=")[0] for each in overrides}
    earlier = [each for each in info.source.overrides if each.partition("=")[0] not in given]
    if lost := next((each.partition("=")[0] for each in earlier if MARK in each), None):
        raise BadInput(f"the run had --set {lost}=..., whose value is secret and was not kept. Pass it again.")
    scenario = load(name, [*earlier, *overrides])
    if not isinstance(scenario, Scenario) or scenario.name != info.scenario:
        raise BadInput(f'{name} is "{scenario.name}", and the run is of "{info.scenario}".')
    return read_keys(locate(name), [*earlier, *overrides]), scenario.model_copy(update={"seed": info.seed})
