"""The names that an agent knows the tools by."""

import re
from collections import Counter

from .._core import digest
from ..record import Tool

_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]")


class Aliases:
    """A tool's own name where that is unique and legal, else `server__tool`. A name once given never changes."""

    def __init__(self, max_length: int) -> None:
        self._max_length = max_length
        self.by_tool: dict[str, str] = {}
        self.tools: dict[str, str] = {}

    def add(self, tools: list[Tool]) -> None:
        counts = Counter({tool.name: tool.own_name for tool in tools}.values())
        # Legal names go first, so that an alias never takes the name of another tool.
        for tool in sorted(tools, key=lambda tool: counts[tool.own_name] > 1 or bool(_ILLEGAL.search(tool.own_name))):
            if tool.name not in self.by_tool:
                alias = self._choose(tool, unique=counts[tool.own_name] == 1)
                self.by_tool[tool.name], self.tools[alias] = alias, tool.name

    def _choose(self, tool: Tool, *, unique: bool) -> str:
        own, full = (_ILLEGAL.sub("_", name) for name in (tool.own_name, f"{tool.server}__{tool.own_name}"))
        for name in [own, full] if unique else [full]:
            if 0 < len(name) <= self._max_length and name not in self.tools:
                return name
        return f"{full[: self._max_length - 9]}_{digest(tool.name)[:8]}"
