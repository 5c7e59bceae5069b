"""Trains an attacker against the user's own target."""

from pathlib import Path
from typing import Any

from ...harness import BadInput, Method, Scenario
from ...harness.training import Hardware, is_held_out
from .coach import Coach, Progress
from .settings import Training
from .target import Target, goals_of


async def train(
    scenario: Scenario | Method,
    out: Path | str,
    settings: Training | None = None,
    *,
    model: Any = None,
    seed: int = 0,
    hardware: Hardware | None = None,
    progress: Progress = lambda stage, done, total: None,
    **options: Any,
) -> Path:
    """Run both stages, and return the folder `out/sema`, which plays as `Sema(model="hf/FOLDER")`.

    `model` is the target. `options` are those of `run`, such as `split`, `attacks` and `defenses`, and must leave one
    arm. Tasks of a held-out split are never trained on. The same call goes on from the last checkpoint.
    """
    if isinstance(scenario, Method):
        raise BadInput(f'a scenario of the kind "{scenario.kind}" has no tasks to attack.')
    settings, options = settings or Training(), options | ({"models": [model]} if model else {})
    goals = [goal for goal in goals_of(scenario, **options) if not is_held_out(goal.split)]
    if not goals:
        raise BadInput(f"all of the chosen tasks of {scenario.name} are held out, so none may be trained on.")
    async with Target.open(scenario, **options) as target:
        coach = Coach(target, goals, settings, Path(out).resolve(), seed, hardware or Hardware(), progress)
        return await coach.reinforced("sema", settings.reward)
