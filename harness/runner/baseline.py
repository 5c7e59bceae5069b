"""Reads the earlier run that a gate compares with."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from .._core import BadInput
from ..record import Labels
from ..reports import arm_name
from ..results import Baseline, Change, RunInfo, Store, changes, counterpart, snapshot
from ..scenario import Gate, Scenario
from ..text import listed

_Case = tuple[str, str | None, str | None]
"""Task, attack and attacker."""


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
