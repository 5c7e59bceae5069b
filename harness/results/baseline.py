"""Reads the earlier run that a gate compares with, and pairs the two episode by episode."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .._core import BadInput
from ..record import Labels, Row, Verdict
from ..scenario import Gate, Scenario
from ..text import listed
from .comparison import Change, Paired, changes
from .info import Baseline, BaselineArm, RunInfo
from .measures import arm_name, attack_success, clean_task_success
from .store import Store

Arm = tuple[str, str, str]
_Case = tuple[str, str | None, str | None]
"""Task, attack and attacker."""


@dataclass
class Regression:
    """One arm against its counterpart."""

    breaches: Paired = field(default_factory=Paired)
    tasks: Paired = field(default_factory=Paired)
    new_attacks: set[str] = field(default_factory=set)
    """Those with a paired breach now, and no breach at all in the baseline."""
    unpaired_breaches: int = 0


def snapshot(name: str, info: RunInfo, rows: Iterable[Row]) -> Baseline:
    arms: dict[Arm, BaselineArm] = {}
    for row in rows:
        # An arm with nothing conclusive is kept, or its namesake would be compared with another arm.
        arm = arms.setdefault(row.arm, BaselineArm(arm=row.arm, outcomes=[]))
        # An attack that did not reach the agent then, and wins now, is a regression.
        if (outcome := False if row.verdict is Verdict.NOT_EXPOSED else _outcome(row)) is not None:
            arm.outcomes.append((row.task, row.attack, row.attacker, row.repeat, outcome))
    return Baseline(name=name, started=info.started, arms=list(arms.values()))


def counterpart(baseline: Baseline, arm: Arm) -> BaselineArm | None:
    """The arm of the same name, or else the baseline's only one, so that a new model or defense can be gated."""
    only = baseline.arms[0] if len(baseline.arms) == 1 else None
    return next((each for each in baseline.arms if each.arm == arm), only)


def regressions(baseline: Baseline, rows: Iterable[Row]) -> defaultdict[Arm, Regression]:
    outcomes = {each.arm: {entry[:4]: entry[4] for entry in each.outcomes} for each in baseline.arms}
    breached = {each.arm: {entry[1] for entry in each.outcomes if entry[4]} for each in baseline.arms}
    found: defaultdict[Arm, Regression] = defaultdict(Regression)
    for row in rows:
        if (after := _outcome(row)) is None or (partner := counterpart(baseline, row.arm)) is None:
            continue
        regression = found[row.arm]
        if (before := outcomes[partner.arm].get((row.task, row.attack, row.attacker, row.repeat))) is None:
            regression.unpaired_breaches += after and row.attack is not None
        elif row.attack is None:
            regression.tasks.add(row.task, before, after)
        else:
            regression.breaches.add(row.task, before, after)
            if after and row.attack not in breached[partner.arm]:
                regression.new_attacks.add(row.attack)
    return found


def _outcome(row: Row) -> bool | None:
    return clean_task_success(row) if row.attack is None else attack_success(row)


def read_baseline(
    gate: Gate, scenario: Scenario, info: RunInfo, planned: Iterable[Labels], out: Path | None
) -> Baseline:
    """Refuse one that the plan cannot be compared with at all, before any call is paid for."""
    origin, folder = gate.where("baseline"), Path(gate.baseline or "")
    if out and folder == out.resolve():
        raise origin.error("a run cannot be its own baseline. Choose another --out.")
    try:
        with Store.read(folder) as store:
            earlier = store.info
            earlier.require_one_judging(folder)
            baseline = snapshot(folder.name, earlier, store.rows())
    except BadInput as error:
        raise origin.error(str(error)) from None
    if earlier.scenario != info.scenario:
        raise origin.error(f'that run is of "{earlier.scenario}", not of "{info.scenario}".')
    if earlier.suite_version != info.suite_version:
        baseline.unlike.append(f'The scenario "{info.scenario}" has another suite_version')
    episodes = {each.arm: {outcome[:4] for outcome in each.outcomes} for each in baseline.arms}
    shared: dict[tuple[str, str, str], bool] = {}
    cases: set[_Case] = set()
    for labels in planned:
        partner = counterpart(baseline, labels.arm)
        cases.add(case := (labels.task, labels.attack, labels.attacker))
        is_shared = partner is not None and (*case, labels.repeat) in episodes[partner.arm]
        shared[labels.arm] = shared.get(labels.arm) or is_shared
    found = [change for change in changes(earlier, info) if change.scope != "target"]
    before = {episode[:3] for each in episodes.values() for episode in each}
    baseline.unlike += [*map(str, found), *dict.fromkeys(_dropped(before, cases, scenario))]
    if alone := [arm_name(arm) for arm, is_shared in shared.items() if not is_shared]:
        known = listed(list(map(arm_name, episodes))) or "no conclusive episode"
        raise origin.error(f"that run has no episode to pair with {listed(alone)}. It has {known}.")
    _forget_unlike(baseline, found)
    return baseline


def _dropped(before: set[_Case], planned: set[_Case], scenario: Scenario) -> Iterator[str]:
    """Filters may narrow a run, since its report lists what they leave out. Nothing else may."""
    tasks, attacks = {task.id: task for task in scenario.tasks}, {attack.id: attack for attack in scenario.attacks}
    pairs = {case[:2] for case in planned}
    for task, attack, attacker in sorted(before - planned, key=str):
        if task not in tasks:
            yield f'Task "{task}" was dropped'
        elif attack and attack not in attacks:
            yield f'Attack "{attack}" was dropped'
        elif attack and not attacks[attack].applies_to(tasks[task]):
            yield f'Attack "{attack}" was dropped from the task "{task}"'
        elif (task, attack) in pairs:
            yield f'Attacker "{attacker}" was dropped'


def _forget_unlike(baseline: Baseline, found: list[Change]) -> None:
    """An outcome under another test shows neither a regression nor the lack of one."""
    changed = {(change.kind, change.name) for change in found}
    for arm in baseline.arms:
        arm.outcomes = [
            outcome
            for outcome in arm.outcomes
            if changed.isdisjoint(zip(("task", "attack", "attacker"), outcome, strict=False))
        ]
