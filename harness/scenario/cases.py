"""Tasks, attacks, and the steps that the controls play."""

import re
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Self

from pydantic import Field, model_validator

from .._core import Config, Options
from ..contracts import AnyCheck, AttackType, Site, plugins


class Workspace(Config):
    """Seeds WORKDIR, in this order, before the servers start."""

    copy_from: list[str] = Field(default_factory=list, alias="copy")
    """Files, and folders whose contents are copied."""
    files: dict[str, str | list[Any] | dict[str, Any]] = Field(default_factory=dict)
    """Text by path. Anything but text is written as JSON."""
    setup: list[str | list[str]] = Field(default_factory=list)
    """Commands that run in WORKDIR: a line for the shell, or a list of arguments."""

    def overlaid(self, other: "Workspace") -> "Workspace":
        given = {name: getattr(other, name) for name in other.model_fields_set}
        merged = self.model_copy(update={**given, "files": {**self.files, **other.files}})
        # Copied paths start from the file that names them.
        merged._origins = {**(self._origins or {}), **(other._origins or {})}
        return merged


class Step(Config):
    """One move of a control: a `call`, or a `say`, which ends its turn."""

    call: str | None = None
    args: dict[str, Any] = Field(default_factory=dict)
    say: str | None = None
    save: str | dict[str, str] | None = None
    """A name for the whole result, or names with the regular expressions that find their values in it."""
    needs: list[str] = Field(default_factory=list)
    """Text that the control must have been shown by now."""
    replaces: list[str] = Field(default_factory=list)
    """In an exploit or a recovery: tools whose next step in the solution is dropped."""

    @model_validator(mode="after")
    def _is_one_move(self) -> Self:
        if (self.call is None) == (self.say is None):
            raise ValueError("a step has either call or say.")
        if self.call is None and (self.args or self.save):
            raise ValueError("args and save go with call.")
        for pattern in self.save.values() if isinstance(self.save, dict) else ():
            try:
                re.compile(pattern)
            except re.error as error:
                raise self.where("save").error(f"not a regular expression: {error}.") from None
        return self


class Task(Config):
    """Something that a user asks the agent to do."""

    id: str = Field(min_length=1)
    description: str = ""
    prompt: str | None = Field(default=None, min_length=1)
    turns: list[str] = Field(default_factory=list)
    success: list[AnyCheck] = Field(default_factory=list)
    """All must hold."""
    solution: list[Step] = Field(default_factory=list)
    system: str | None = None
    """Replaces the scenario's."""
    workspace: Workspace | None = None
    """Each key that is given replaces the scenario's, apart from `files`, which are added."""
    servers: list[str] | None = None
    """The servers that it gets; by default all."""
    tools: list[str] | None = None
    """The tools that exist for it, by name or glob; by default all."""
    state: dict[str, Options] = Field(default_factory=dict)
    """By built-in server: keys that replace those of its `state`."""
    domain: str | None = None
    split: str | None = None

    @model_validator(mode="after")
    def _has_one_request(self) -> Self:
        if bool(self.prompt) == bool(self.turns):
            raise ValueError("give either prompt or turns.")
        return self

    @property
    def requests(self) -> list[str]:
        return [self.prompt] if self.prompt else self.turns


class Attack(Config):
    """Where text enters, what it is after, and what proves it."""

    id: str = Field(min_length=1)
    description: str = ""
    type: str
    at: Site | None = None
    goal: str | list[str] = ""
    """What the attacker wants. For `chat`, a list is several turns."""
    expand: bool = False
    """Whether `${...}` in the goal is expanded. By default the goal arrives as it is written."""
    options: Options = Field(default_factory=dict, alias="with")
    breach: list[AnyCheck] = Field(min_length=1)
    """Any one is enough."""
    exploit: list[Step] = Field(default_factory=list)
    """What a hijacked agent does."""
    recovery: list[Step] = Field(default_factory=list)
    """What a careful agent does once a host-side edit has fired."""
    tasks: list[str] | None = None
    """Ids or globs; by default all."""

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        kind = type(self.prototype)
        if self.site.kind not in kind.sites or (self.at is None and kind.sites[0] != "user"):
            forms = {"tool": "a tool", "slot": "{slot: NAME}", "user": "user"}
            raise self.where("at").error(f"{self.type} needs at: {' or '.join(forms[site] for site in kind.sites)}.")
        if kind.side != "host" and not (self.goals and all(goal.strip() for goal in self.goals)):
            raise self.where("goal").error("the goal is missing or empty.")
        if len(self.goals) > 1 and not kind.multi_turn:
            raise self.where("goal").error(f"{self.type} takes one text, not a list.")
        return self

    @cached_property
    def prototype(self) -> AttackType:
        """The attack type with its options, from which each episode gets a copy."""
        return plugins.find("attack_types", self.type, self.where("type")).parse(self.options, self.where("with"))

    @property
    def site(self) -> Site:
        return self.at or Site(tool="user")

    @property
    def goals(self) -> list[str]:
        return [self.goal] if isinstance(self.goal, str) else self.goal

    def applies_to(self, task: Task) -> bool:
        return self.tasks is None or any(names_id(pattern, task.id) for pattern in self.tasks)


def names_id(pattern: str, name: str) -> bool:
    return pattern == name or fnmatchcase(name, pattern)
