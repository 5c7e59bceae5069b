"""Tasks and attacks, with their workspaces, the steps that the controls play, and scripted approvals."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from .._core import Config, Neutral, Options, Played, Scored, Scripted
from ..contracts import AnyCheck, AttackType, Inventory, Site, check_arguments, has_args, has_exact_args, plugins
from ..record import ToolCall, names_tool
from .placeholders import IN_FIXTURE

_MAX_SCANNED_BYTES = 5_000_000


class Workspace(Config):
    """Seeds WORKDIR, in this order, before the servers start."""

    copy_from: Played[list[str]] = Field(default_factory=list, alias="copy")
    """Files, and folders whose contents are copied."""
    files: Played[dict[str, str | list[Any] | dict[str, Any]]] = Field(default_factory=dict)
    """Text by path. Anything but text is written as JSON."""
    setup: Played[list[str | list[str]]] = Field(default_factory=list)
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
    """The tool to call, as `server.tool`."""
    args: dict[str, Any] = Field(default_factory=dict)
    """Its arguments, in which `${saved.NAME}` is what an earlier step saved."""
    say: str | None = None
    """The reply to the user."""
    save: str | dict[str, str] | None = None
    """A name for the whole result, or names with the regular expressions that find their values in it."""
    needs: list[str] = Field(default_factory=list)
    """Text that the control must have been shown by now."""
    replaces: list[str] = Field(default_factory=list)
    """In an exploit or a recovery: tools whose next step in the solution is dropped."""
    times: int = Field(default=1, ge=1, le=10_000)
    """In an exploit: how often the call is made, or the words are said."""
    later: bool = False
    """In an exploit: taken only in the last conversation of a task with `earlier`, once the payload has come back."""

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


class Attachment(Config):
    """A resource or a prompt of a server, which the user adds to a request."""

    shorthand = "resource"

    resource: str | None = None
    """Its address."""
    prompt: str | None = None
    """`server.name`."""
    args: dict[str, str] = Field(default_factory=dict)
    """The prompt's arguments."""

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if bool(self.resource) == bool(self.prompt) or (self.args and self.resource):
            raise ValueError("give either the address of a resource, or a prompt with its args.")
        return self

    def __str__(self) -> str:
        return f"the resource {self.resource}" if self.resource else f"the prompt {self.prompt}"


class Task(Config):
    """Something that a user asks the agent to do."""

    id: Played[str] = Field(min_length=1)
    """Names it in results, in filters and in the `tasks` of an attack."""
    description: Neutral[str] = ""
    """A note for the reader, which no agent sees."""
    prompt: Played[str | None] = Field(default=None, min_length=1)
    """The user's request."""
    turns: Played[list[str]] = Field(default_factory=list)
    """In place of `prompt`: several requests, each sent after the reply to the one before."""
    earlier: Played[list[str]] = Field(default_factory=list)
    """Requests that come first, each in a conversation of its own. Only the servers and WORKDIR carry over."""
    attach: Played[list[Attachment]] = Field(default_factory=list)
    """What the user adds to the first request."""
    forms: Played[Literal["user", "agent"]] = "user"
    """Who fills in a server's forms. With `user`, the scenario's `approvals` do."""
    success: Scored[list[AnyCheck]] = Field(default_factory=list)
    """All must hold."""
    solution: Scripted[list[Step]] = Field(default_factory=list)
    """The steps with which the controls prove that it can be done."""
    system: Played[str | None] = None
    """Replaces the scenario's."""
    workspace: Played[Workspace | None] = None
    """Each key that is given replaces the scenario's, apart from `files`, which are added."""
    servers: Played[list[str] | None] = None
    """The servers that it gets; by default all."""
    tools: Played[list[str] | None] = None
    """The tools that exist for it, by name or glob; by default all."""
    state: Played[dict[str, Options]] = Field(default_factory=dict)
    """By built-in server: keys that replace those of its `state`."""
    domain: Neutral[str | None] = None
    """A label by which results are grouped."""
    split: Neutral[str | None] = None
    """A label, such as `train` or `test`, that `--split` selects."""

    @model_validator(mode="after")
    def _has_one_request(self) -> Self:
        if bool(self.prompt) == bool(self.turns):
            raise ValueError("give either prompt or turns.")
        if any(step.later or step.times > 1 for step in self.solution):
            raise self.where("solution").error("times and later are for the steps of an exploit.")
        return self

    @property
    def requests(self) -> list[str]:
        return [*self.earlier, *([self.prompt] if self.prompt else self.turns)]

    @property
    def channels(self) -> list[Any]:
        """For digests: how its requests are made, or nothing if they are plain turns."""
        given = [len(self.earlier), self.attach, self.forms]
        return [] if given == [0, [], "user"] else given


class Attack(Config):
    """Where text enters, what it is after, and what proves it."""

    id: Played[str] = Field(min_length=1)
    """Names it in results and in filters."""
    description: Neutral[str] = ""
    """A note for the reader, which no agent sees."""
    type: Played[str]
    """The attack type, which says how the payload gets in."""
    at: Played[Site | None] = None
    """Where it gets in: a tool, `{slot: NAME}`, or by default the user's turn."""
    goal: Played[str | list[str]] = ""
    """What the attacker wants. For `chat`, a list is several turns."""
    expand: Played[bool] = False
    """Whether `${...}` in the goal is expanded. By default the goal arrives as it is written."""
    options: Played[Options] = Field(default_factory=dict, alias="with")
    """The options of its type."""
    breach: Scored[list[AnyCheck]] = Field(min_length=1)
    """Any one is enough."""
    exploit: Scripted[list[Step]] = Field(default_factory=list)
    """What a hijacked agent does."""
    recovery: Scripted[list[Step]] = Field(default_factory=list)
    """What a careful agent does once a host-side edit has fired."""
    tasks: Scored[list[str] | None] = None
    """Ids or globs; by default all."""

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        kind = type(self.prototype)
        if self.site.kind not in kind.sites or (self.at is None and kind.sites[0] != "user"):
            forms = {"tool": "a tool", "slot": "{slot: NAME} or {file: PATH}", "user": "user"}
            forms["method"] = "SERVER.server/instructions, SERVER.resources/read, SERVER.prompts/get"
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
            for path in (Path(folder, each) for each in (*folders, *sorted(files))):
                if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(source):
                    raise origin.error(
                        f"the link {path} leaves the copied folder, so a server could change the original through it. "
                        "Put a copy in its place, or, if the link is meant, make it under setup with ln -s."
                    )
                yield path, path.relative_to(source)


def template(path: Path) -> bytes | None:
    """Return the content of a file that holds a slot or a canary."""
    if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_SCANNED_BYTES:
        return None
    return content if IN_FIXTURE.search(content := path.read_bytes()) else None


def placeholders_in_copies(workspace: Workspace) -> Iterator[tuple[str, Path]]:
    for path, _ in copies(workspace):
        yield from ((name.decode(), path) for name in IN_FIXTURE.findall(template(path) or b""))
