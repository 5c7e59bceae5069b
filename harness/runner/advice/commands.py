"""Writes the `tiltyard run` that plays one arm's cases again, with more defenses."""

import shlex
from collections.abc import Sequence
from typing import Any

from ...results import RunSource, as_yaml
from ..deployed import Deployed
from ..plan import Arm, Plan

_REPEATED = {"--attacker": "attackers", "--task": "tasks", "--attack": "attacks"}
_SINGLE = ("split", "sample", "seed", "repeats", "max_cost", "max_calls")


def proof(plan: Plan, source: RunSource, arm: Arm, added: list[Any]) -> str | None:
    """None if a part of the run was an object in Python, or the defenses stand in a gateway's file."""
    scenario, options = plan.scenario, plan.options
    if not source.paths or isinstance(arm.defense, Deployed):
        return None
    flags: list[tuple[str, Any]] = [("--set", each) for each in source.overrides]
    flags += [("--models", str(options.models_file))] * bool(options.models_file)
    if arm.model:
        labels = [spec.label for spec in scenario.models]
        flags += [("--model", each) for each in _named(options.models, labels, arm.model.spec.label)]
    flags += [("--agent", each) for each in _named(options.agents, [a.label for a in scenario.agents], arm.agent.label)]
    flags += [(flag, each) for flag, key in _REPEATED.items() for each in getattr(options, key)]
    singles = options.model_dump(include=set(_SINGLE), exclude_none=True)
    flags += [(f"--{key.replace('_', '-')}", str(value)) for key, value in singles.items()]
    labels = [choice.label for choice in scenario.defenses]
    own = _named(options.defenses, labels, arm.defense.label) if options.defenses else [arm.defense.label]
    if not all(isinstance(value, str) and "\n" not in value for value in (*own, *(value for _, value in flags))):
        return None
    # A bare name would select the file's entry of that name, which may have other options.
    entries = [{each: {}} if each in plan.file_defenses else each for each in added]
    own = [as_yaml([each], flow=True)[1:-1] if each in plan.file_defenses else each for each in own]
    stack = [*(own if arm.defense.parts else ()), *(as_yaml(each, flow=True) for each in entries)]
    flags.append(("--defense", f"[{', '.join(stack)}]" if len(stack) > 1 else stack[0]))
    return shlex.join(["tiltyard", "run", source.paths[-1], *(word for flag in flags for word in flag)])


def _named(given: Sequence[Any], labels: list[str], label: str) -> list[Any]:
    """Return what selects one entry: nothing, if it is the file's only one."""
    return [given[labels.index(label)]] if given else [label] * (len(labels) > 1)
