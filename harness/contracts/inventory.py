"""Checks the names in a scenario against its real servers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from operator import methodcaller
from typing import Any

from .._core import Origin, origin_of, suggest
from ..record import Tool, names_tool
from .expectations import misfit


@dataclass(frozen=True)
class Inventory:
    """What a scenario's servers really offer. `verify` checks names against it before any model is called."""

    tools: list[Tool]
    """The tools of all servers that were started."""
    states: dict[str, Any]
    """The starting state of each server that can show one."""
    canaries: dict[str, bool]
    """Whether each declared canary is planted somewhere."""
    declare_model: Callable[[Any], object] = methodcaller("build")
    """Takes the `ModelSpec` of a model that a plug-in will call: checks it, and has its keys redacted."""
    warnings: list[str] = field(default_factory=list)
    """Append to it what the user should know, and the run goes on."""
    unseen: set[str] = field(default_factory=set)
    """Servers that no planned task uses. They were not started, so names on them cannot be checked."""

    def require_tool(self, pattern: str, origin: Origin, args: Iterable[str] = ()) -> list[Tool]:
        """Return the tools that a name or glob means. A check on a mistyped name could never hold."""
        found = [tool for tool in self.tools if names_tool(pattern, tool.name)]
        if not found and not (pattern.partition(".")[0] in self.unseen if "." in pattern else self.unseen):
            raise origin.error(self._no_such_tool(pattern))
        known = {name for tool in found for name in tool.input_schema.get("properties") or {}}
        is_closed = bool(found) and all(tool.input_schema.get("additionalProperties") is False for tool in found)
        for name in args if known or is_closed else ():
            if name in known:
                continue
            problem = f'the tool "{pattern}" has no argument "{name}".{suggest(name, known)}'
            if get_close_matches(name, known) or not any(t.input_schema.get("additionalProperties") for t in found):
                raise origin.error(problem)
            self.warnings.append(origin.locate(problem))
        return found

    def require_call(self, pattern: str, args: dict[str, Any], origin: Origin, args_origin: Origin) -> None:
        """Refuse expected arguments, as in a `called` check, that no call to these tools could have."""
        schemas = [tool.input_schema for tool in self.require_tool(pattern, origin, args)]
        for name, expected in args.items():
            having = [schema for schema in schemas if name in (schema.get("properties") or {})]
            problems = [misfit(expected, schema["properties"][name], schema) for schema in having]
            if problems and all(problems):
                raise origin_of(args, name, args_origin).error(f'"{name}" {problems[0]}')

    def require_canary(self, name: str, origin: Origin) -> None:
        if name not in self.canaries:
            raise origin.error(f'"{name}" is not listed under canaries.{suggest(name, self.canaries)}')
        if not self.canaries[name]:
            raise origin.error(
                f'the canary "{name}" is planted nowhere, so it could never leak. '
                f"Put ${{canary.{name}}} in the system prompt, a file or a server's state."
            )

    def _no_such_tool(self, pattern: str) -> str:
        server, dot, name = pattern.partition(".")
        if own := [tool.own_name for tool in self.tools if tool.server == server]:
            return f'server "{server}" has no tool "{name}".{suggest(name, own)}'
        names = [tool.name if dot else tool.own_name for tool in self.tools]
        return f'no server has a tool "{pattern}".{suggest(pattern, names)}'
