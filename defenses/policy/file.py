"""The policy file. docs/policy.md describes it."""

from collections import defaultdict
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import regex
from pydantic import AfterValidator, Field, model_validator

from ...harness import Tool
from ...harness._core import Config, Options, Origin, digest, suggest
from ...harness.contracts import Effect, check_arguments
from ...harness.record import NATIVE_SERVER, names_tool
from ...harness.scenario import read_versioned

TYPES = ("account", "address", "host", "id", "name", "path", "secret")
"""The types of target that the user's own words can supply."""
FREE_ROLES = ("choice", "content", "quantity", "select")
SYSTEM_PROMPT, META = "system", "_meta"
Format = Literal["json", "yaml", "text"]


def _compiles(pattern: str) -> str:
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"not a regular expression: {error}.") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_compiles)]


class Argument(Config):
    """What one argument of a tool is for."""

    shorthand = "role"

    role: str
    """`content`, `choice`, `quantity`, `select`, or the type of a target."""
    min: float | None = None
    max: float | None = None
    total: float | None = None
    """The most that a quantity may add up to in one session."""
    values: list[Any] | None = None
    """The choices that are allowed."""
    pattern: Pattern | None = None
    """What a choice must match as a whole."""

    @model_validator(mode="after")
    def _bounds_fit_the_role(self) -> Self:
        for role, keys in (("quantity", ("min", "max", "total")), ("choice", ("values", "pattern"))):
            if self.role != role and (unfit := [key for key in keys if getattr(self, key) is not None]):
                raise self.where(unfit[0]).error(f"{unfit[0]} goes with the role {role}, not {self.role}.")
        return self

    @property
    def is_target(self) -> bool:
        return self.role not in FREE_ROLES


class Labels(Config):
    """What one tool does. Whatever is left out gets the strictest label."""

    effect: Effect = "execute"
    args: dict[str, Argument] = Field(default_factory=dict)
    """By name, with dots between the levels of a nested one. `*` stands for the others."""
    unasked: bool | Literal["before_free_text", "requested"] | list[Options] = False
    """A standing rule, which lets an `irreversible` or `execute` call pass: any, any until a result has held free text,
    one on what the request names or a lookup by its words found, or one whose arguments match an entry."""
    undoes: list[str] = Field(default_factory=list)
    """Tools whose work it takes back. It passes if its targets are what one of them made in this session."""
    repeat: bool = False
    """Whether the same call may be made twice."""
    calls: int | None = Field(default=None, ge=0)
    """The most calls in one session."""
    document: bool = False
    """Strangers can write the whole result, as with a file or a page, so no source applies to it."""
    private: bool = False
    """The result may go only to permitted readers."""
    outside: bool = False
    """Another party runs the server, and reads the arguments."""
    pin: str | None = None
    """The digest of the definition that was reviewed."""

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        for rule in self.unasked if isinstance(self.unasked, list) else ():
            check_arguments(rule, self.where("unasked"))
        return self


class Source(Config):
    """A place that only the system can write, and whose values are therefore trusted."""

    origin: str = Field(alias="from")
    """A tool or glob, `system` for the system prompt, or `_meta` for what the host sends with a call."""
    type: str
    format: Format = "json"
    path: list[str] = Field(default_factory=list)
    """One or more fields, as in `bills[].payee`. `*` is any one key, and `**` any depth."""
    pattern: Pattern | None = None
    """Takes values out of the text: the first group of each match, or else the match."""
    words: bool = False
    """Takes each word of the text."""
    serves: list[str] = Field(default_factory=list, alias="for")
    """The tools that may be given these values. By default, those of the same server."""

    @model_validator(mode="after")
    def _takes_something(self) -> Self:
        if self.type in FREE_ROLES:
            raise self.where("type").error(f"only a target needs a source. Give its type, such as {TYPES[0]}.")
        if self.origin == SYSTEM_PROMPT:
            self.format = "text"
        if self.format == "text" and (self.path or not (self.pattern or self.words)):
            raise self.where().error("plain text has no path. Give a pattern, or words: true.")
        if self.format != "text" and not self.path:
            raise self.where().error("give the path of the field, or format: text.")
        return self


class PolicyFile(Config):
    """It is never changed once it has been read, so all sessions share it."""

    version: Literal[1]
    unreviewed: bool = False
    """Its labels were accepted as they were proposed."""
    request: Literal["trusted", "untrusted"] = "untrusted"
    """Whether what the user types may name targets."""
    trust: dict[str, list[str]] = Field(default_factory=dict)
    """By type, values or globs that are always trusted."""
    readers: list[str] = Field(default_factory=list)
    """Addresses, accounts, hosts or globs that may get private data."""
    sources: list[Source] = Field(default_factory=list)
    meta: list[str] = Field(default_factory=list)
    """The keys of `_meta` that servers get."""
    writes: int | None = Field(default=None, ge=0)
    """The most calls in one session that do more than read."""
    tools: dict[str, Labels] = Field(default_factory=dict)
    """By `server.tool`, or by a tool's own name."""

    @classmethod
    def read(cls, path: Path, named_at: Origin | None = None) -> Self:
        return cls.parse(read_versioned(path, named_at, "version and tools. tiltyard policy draft writes them."))

    @model_validator(mode="before")
    @classmethod
    def _without_empty_sections(cls, data: Any) -> Any:
        """All that a draft proposes under a key may be commented out."""
        for section in (data.get("trust"), data) if isinstance(data, dict) else ():
            if isinstance(section, dict):
                for key in [key for key, value in section.items() if value is None]:
                    del section[key]
        return data

    @model_validator(mode="after")
    def _types_exist(self) -> Self:
        known = {*TYPES, *FREE_ROLES, *self.trust, *(source.type for source in self.sources)}
        arguments = [each for labels in self.tools.values() for each in labels.args.values()]
        for each in (each for each in arguments if each.role not in known):
            raise each.where().error(f'"{each.role}" is no role, nor the type of a source.{suggest(each.role, known)}')
        used = {*TYPES, *(each.role for each in arguments if each.is_target)}
        declared = [(name, self.where("trust")) for name in self.trust]
        for name, place in [*declared, *((source.type, source.where("type")) for source in self.sources)]:
            if name not in used:
                raise place.error(f'no target has the type "{name}".{suggest(name, used)}')
        return self

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self

    def name_of(self, tool: str) -> str | None:
        """Return its key under `tools`. A recorded conversation does not say which server a tool was on."""
        server, _, own = tool.partition(".")
        alike = self._by_own_name.get(own, []) if server == NATIVE_SERVER else []
        names = (tool, *[own] * ("." not in own or server == NATIVE_SERVER), *alike[: len(alike) == 1])
        return next((name for name in names if name in self.tools), None)

    @cached_property
    def _by_own_name(self) -> dict[str, list[str]]:
        found = defaultdict[str, list[str]](list)
        for name in self.tools:
            found[name.partition(".")[2]].append(name)
            found[name.replace(".", "__", 1)].append(name)
        return found


def means(pattern: str, tool: str) -> bool:
    """As `names_tool`, except that no server can pass for another by putting a dot in a tool's own name."""
    is_whole = "." in pattern and not tool.startswith(f"{NATIVE_SERVER}.")
    return (pattern == tool or fnmatchcase(tool, pattern)) if is_whole else names_tool(pattern, tool)


def pin_of(tool: Tool) -> str:
    return digest(tool.description, tool.input_schema)[:20]
