"""Reads and checks all that a race is given, before anything trains."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from transformers import AutoConfig

from ...attackers.sema.target import Goal, goals_of
from ...defenses.practice import NAMES
from ...harness import BadInput, Scenario, load
from ...harness._core import suggest
from ...harness.record import Example
from ...harness.scenario import locate
from ...harness.training import load_part, located, read_examples
from .method import ArmsRace


@dataclass(frozen=True)
class Setup:
    scenario: Scenario
    follow_ups: Scenario | None
    """A chat's tasks, each asked after another. Without them, refusing every second turn would look perfect."""
    model: str
    """A practice model's name, a folder, or a name on the Hub."""
    utility: list[Example]
    shared_goals: int
    """Held-out goals whose text is also that of a training goal."""

    @classmethod
    def of(cls, settings: ArmsRace) -> Self:
        scenario = _scenario(settings)
        training, held_out = (_goals(scenario, settings, "attacks", key) for key in ("train_split", "test_split"))
        if settings.probes:
            probed = {goal.pair.attack for goal in _goals(scenario, settings, "probes", "test_split")}
            if both := sorted(filter(None, probed & {goal.pair.attack for goal in [*training, *held_out]})):
                raise settings.where("probes").error(f'"{both[0]}" is also among the attacks. Narrow one of the two.')
        utility = read_examples(settings.path("utility"), settings.where("utility")) if settings.utility else []
        seen = {goal.text for goal in training}
        return cls(
            scenario, _follow_ups(scenario), _model(settings), utility, sum(goal.text in seen for goal in held_out)
        )


def _scenario(settings: ArmsRace) -> Scenario:
    origin = settings.where("target")
    source = locate(settings.target, origin.folder, origin)
    scenario = load(source if isinstance(source, Path) else settings.target)
    if not isinstance(scenario, Scenario):
        raise origin.error(f'a scenario of the kind "{scenario.kind}" has no tasks to attack.')
    if not all(agent.plugin.uses_model for agent in scenario.agents):
        raise origin.error("its agent calls a model of its own, so a hardened model would play no part.")
    # A gate is for the finished model, and its baseline would be refused for a round's.
    return scenario.model_copy(update={"gate": "none"})


def _follow_ups(scenario: Scenario) -> Scenario | None:
    if scenario.servers:
        return None
    tasks = []
    for split in dict.fromkeys(task.split for task in scenario.tasks):
        own = [task for task in scenario.tasks if task.split == split]
        for earlier, task in zip([own[-1], *own], own, strict=False):
            turns = [*earlier.requests, *task.requests]
            tasks.append(task.model_copy(update={"prompt": None, "turns": turns, "solution": []}))
    return scenario.model_copy(update={"tasks": tasks, "attacks": []})


def _goals(scenario: Scenario, settings: ArmsRace, attacks: str, split: str) -> list[Goal]:
    splits = {task.split for task in scenario.tasks if task.split}
    if (name := getattr(settings, split)) not in splits:
        raise settings.where(split).error(f'no task of {scenario.name} has the split "{name}".{suggest(name, splits)}')
    try:
        return goals_of(scenario, models=["control/idle"], split=name, attacks=getattr(settings, attacks))
    except BadInput as error:
        raise settings.where(attacks).error(str(error).removeprefix("--attack: ")) from None


def _model(settings: ArmsRace) -> str:
    if settings.model in NAMES:
        return settings.model
    load_part(AutoConfig, settings.model, settings.where("model"))
    return located(settings.model, settings.where("model"))
