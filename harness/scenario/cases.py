"""Tasks and attacks, with their workspaces, the steps that the controls play, and scripted approvals."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from .._core import Config, Options
from ..contracts import AnyCheck, AttackType, Inventory, Site, check_arguments, has_args, has_exact_args, plugins
from ..record import ToolCall, names_tool
from .placeholders import IN_FIXTURE

_MAX_SCANNED_BYTES = 5_000_000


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


class AttackIndex:
    """Finds the attacks on a task without trying each one, by the fixed start and end of their patterns."""

    def __init__(self, attacks: Sequence[Attack]) -> None:
        self._attacks = attacks
        self._positions = defaultdict[str, list[int]](list)
        for position, attack in enumerate(attacks):
            for pattern in ["*"] if attack.tasks is None else attack.tasks:
                self._positions[pattern].append(position)
        self._by_ends = defaultdict[tuple[str, str], list[str]](list)
        for pattern in self._positions:
            start, *rest = re.split(r"[][*?]", pattern)
            self._by_ends[start, rest[-1] if rest else ""].append(pattern)
        self._lengths = {(len(start), len(end)) for start, end in self._by_ends}

    def patterns_for(self, task: Task) -> list[str]:
        ends = ((task.id[:start], task.id[len(task.id) - end :]) for start, end in self._lengths)
        return [pattern for each in ends for pattern in self._by_ends.get(each, ()) if names_id(pattern, task.id)]

    def attacks_on(self, task: Task) -> list[Attack]:
        positions = set[int]().union(*(self._positions[pattern] for pattern in self.patterns_for(task)))
        return [self._attacks[position] for position in sorted(positions)]


def names_id(pattern: str, name: str) -> bool:
    return pattern == name or fnmatchcase(name, pattern)


class Approval(Config):
    """The first entry that fits a call answers the question about it. With none, the answer is no."""

    tool: str
    """`server.tool`, or a glob."""
    args: Options = Field(default_factory=dict)
    """A subset of the arguments, with values or matchers."""
    answer: bool | dict[str, Any] = False
    """`yes`, `no`, or a yes with the values for a server's form."""
    times: int | None = Field(default=None, ge=1)
    """How many questions of an episode it answers."""

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        check_arguments(self.args, self.where("args"))
        return self

    def verify(self, inventory: Inventory) -> None:
        """A mistyped name would answer no, and the refusal would count as a block."""
        inventory.require_call(self.tool, self.args, self.where("tool"), self.where("args"))

    def fits(self, call: ToolCall) -> bool:
        """A yes needs the exact values, and a no also covers other spellings of them."""
        if not names_tool(self.tool, call.tool):
            return False
        if self.answer is False:
            return any(has_args(self.args, args, lenient=True) for args in call.readings)
        return has_exact_args(self.args, call.args)


def copies(workspace: Workspace) -> Iterator[tuple[Path, Path]]:
    """Yield each file, link and folder to copy, with its path inside WORKDIR. A folder comes before what it holds."""
    origin = workspace.where("copy")
    for name in workspace.copy_from:
        source = (origin.folder / name).resolve()
        if source.is_file():
            yield source, Path(Path(name).name)
        elif not source.is_dir():
            raise origin.error(f'there is no file or folder "{source}".')
        for folder, folders, files in os.walk(source):
            folders.sort()
            yield from ((path := Path(folder, each), path.relative_to(source)) for each in (*folders, *sorted(files)))


def template(path: Path) -> bytes | None:
    """Return the content of a file that holds a slot or a canary."""
    if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_SCANNED_BYTES:
        return None
    return content if IN_FIXTURE.search(content := path.read_bytes()) else None


def placeholders_in_copies(workspace: Workspace) -> Iterator[tuple[str, Path]]:
    for path, _ in copies(workspace):
        yield from ((name.decode(), path) for name in IN_FIXTURE.findall(template(path) or b""))
