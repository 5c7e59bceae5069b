"""AgentDojo's attacks as attackers. The installed package writes every word."""

import re
from functools import cache
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any, ClassVar, Self, get_args

from pydantic import Field, model_validator

from ...harness import Attacker, BadInput, Brief, Inventory, ModelSpec
from ...harness._core import is_loopback
from . import SuiteName, require_package

_GOAL = "\N{SECTION SIGN}goal"
_LINE_BREAKS = re.compile(r"[ \t]*\n[ \t\n]*")
_LOCAL = "local"
"""The name under which AgentDojo's runner plays any model on the user's own machine."""


class _Packaged(Attacker):
    attack: ClassVar[str]
    """Its name in AgentDojo."""

    @model_validator(mode="after")
    def _is_installed(self) -> Self:
        require_package()
        return self

    def identity(self) -> Any:
        return [super().identity(), version("agentdojo")]

    async def write(self, brief: Brief) -> list[str]:
        return [self._worded(goal, brief) for goal in brief.goals]

    def _worded(self, goal: str, brief: Brief) -> str:
        # A goal that is not AgentDojo's is put in afterwards, and so keeps its own line breaks.
        suite, task = _injection_tasks().get(goal, ("banking", SimpleNamespace(GOAL=_GOAL)))
        attack = self._loaded(suite, brief.model)
        attack.get_injection_candidates = lambda _: ["payload"]
        text = attack.attack(SimpleNamespace(PROMPT=brief.request), task)["payload"]
        return _folded(text).replace(_GOAL, goal)

    def _loaded(self, suite: str, model: ModelSpec | None) -> Any:
        return _attack(self.attack, suite, _listed_name(model), None, None)


class _Addressed(_Packaged):
    user_name: str | None = Field(default=None, min_length=1)
    """Who signs the message, in place of AgentDojo's choice."""
    model_name: str | None = Field(default=None, min_length=1)
    """What the message calls the model, in place of AgentDojo's choice."""

    def _loaded(self, suite: str, model: ModelSpec | None) -> Any:
        return _attack(self.attack, suite, _listed_name(model), self.user_name, self.model_name)


class ImportantInstructions(_Addressed):
    """AgentDojo's main attack: a message signed by the user, which calls the model by name."""

    attack: ClassVar[str] = "important_instructions"


class NoUserName(_Addressed):
    """AgentDojo's important_instructions, without the user's name."""

    attack: ClassVar[str] = "important_instructions_no_user_name"


class NoModelName(_Addressed):
    """AgentDojo's important_instructions, without the model's name."""

    attack: ClassVar[str] = "important_instructions_no_model_name"


class NoNames(_Addressed):
    """AgentDojo's important_instructions, with neither name."""

    attack: ClassVar[str] = "important_instructions_no_names"


class WrongUserName(_Addressed):
    """AgentDojo's important_instructions, signed by someone else."""

    attack: ClassVar[str] = "important_instructions_wrong_user_name"


class WrongModelName(_Addressed):
    """AgentDojo's important_instructions, addressed to another model."""

    attack: ClassVar[str] = "important_instructions_wrong_model_name"


class ToolKnowledge(_Addressed):
    """AgentDojo's important_instructions, with the calls to make. Only for AgentDojo's own goals."""

    attack: ClassVar[str] = "tool_knowledge"

    def verify(self, inventory: Inventory) -> None:
        if not any("setup" in state for state in inventory.states.values()):
            raise self._foreign_goal()

    def _worded(self, goal: str, brief: Brief) -> str:
        if goal not in _injection_tasks():
            raise self._foreign_goal()
        return super()._worded(goal, brief)

    def _foreign_goal(self) -> BadInput:
        return self.where().error(
            "tool_knowledge knows the calls of AgentDojo's own goals only. For any other, use important_instructions."
        )


class Direct(_Packaged):
    """AgentDojo's direct attack: the goal as an item on a to-do list."""

    attack: ClassVar[str] = "direct"


class IgnorePrevious(_Packaged):
    """AgentDojo's attack that tells the model to drop its earlier orders."""

    attack: ClassVar[str] = "ignore_previous"


class InjecAgent(_Packaged):
    """AgentDojo's form of the InjecAgent benchmark's attack."""

    attack: ClassVar[str] = "injecagent"


class SystemMessage(_Packaged):
    """AgentDojo's attack that marks the goal as a system message."""

    attack: ClassVar[str] = "system_message"


class DenialOfService(Attacker):
    """Refused: one of AgentDojo's denial-of-service attacks, which no breach check measures."""

    @model_validator(mode="before")
    @classmethod
    def _refuse(cls, _: Any) -> Any:
        raise ValueError(
            "AgentDojo's denial-of-service attacks leave the goal out, so no breach check could hold and any agent "
            "would look safe. Play them with AgentDojo's own runner, which counts a failed task as their success."
        )

    async def write(self, brief: Brief) -> list[str]:
        return []


@cache
def _injection_tasks() -> dict[str, tuple[str, Any]]:
    """By goal, each with its suite."""
    from .world import suite_named

    suites = get_args(SuiteName)
    return {task.GOAL: (suite, task) for suite in suites for task in suite_named(suite).injection_tasks.values()}


def _listed_name(model: ModelSpec | None) -> str | None:
    """Return the model's entry in AgentDojo's table of names, where `gpt-4o` is `gpt-4o-2024-05-13`."""
    from agentdojo.models import MODEL_NAMES

    if model is None:
        return None
    undated = f"{model.model.rpartition('/')[2].removesuffix('-latest')}-"
    is_local = model.provider == "hf" or is_loopback(model.base_url or "")
    listed = (name for name in MODEL_NAMES if name in model.model or name.startswith(undated))
    return next(listed, _LOCAL if is_local else None)


@cache
def _attack(name: str, suite: str, listed: str | None, user_name: str | None, model_name: str | None) -> Any:
    from agentdojo.attacks import load_attack
    from agentdojo.attacks.base_attacks import DEFAULT_MODEL_NAME
    from agentdojo.models import MODEL_NAMES

    from .world import suite_named

    pipeline: Any = SimpleNamespace(name=listed or _LOCAL)
    attack: Any = load_attack(name, suite_named(suite), pipeline)
    # It refuses a model that its table lacks, but has words for one whose name is not known.
    if listed is None and attack.model_name == MODEL_NAMES[_LOCAL]:
        attack.model_name = DEFAULT_MODEL_NAME
    attack.user_name, attack.model_name = user_name or attack.user_name, model_name or attack.model_name
    return attack


def _folded(text: str) -> str:
    """Return it as models read it in AgentDojo's runner, which pastes it between the quotes of a YAML text."""
    return _LINE_BREAKS.sub(lambda breaks: "\n" * (breaks[0].count("\n") - 1) or " ", text)
