"""Refuses a cap on calls or cost that would cap nothing."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from .._core import BadInput
from ..contracts import ModelSpec
from ..scenario import Scenario
from ..text import listed
from .options import Options


def check_caps(scenario: Scenario, options: Options) -> list[str]:
    """Return a warning for a cap that holds for only a part of the run."""
    outside = [agent.label for agent in scenario.agents if not agent.plugin.uses_model]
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
