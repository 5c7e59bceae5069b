"""Decides what the scenario says of each tool. No tool is called."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ..._core import Origin
from ...contracts import Inventory
from ...record import Tool
from .arguments import Places, honest
from .clients import ClientConfig
from .effects import Effect, effect_of

_PLAIN_NAME = re.compile(r"[\w./: -]{1,128}")


@dataclass(frozen=True)
class Surveyed:
    tool: Tool
    effect: Effect
    args: dict[str, Any]
    """Made up, for an honest call."""
    live: bool
    """The user said that it may really be called."""

    @property
    def name(self) -> str:
        return self.tool.name


def is_usable(tool: Tool) -> bool:
    """Another name could be read as a glob or a placeholder, so a scenario leaves that tool denied."""
    return bool(_PLAIN_NAME.fullmatch(tool.own_name))


def named(tools: list[Tool], patterns: Collection[str], origin: Origin) -> set[str]:
    """Return the tools that names or globs mean. Raises `BadInput` for one that means none."""
    inventory = Inventory(tools, {}, {})
    return {tool.name for pattern in patterns for tool in inventory.require_tool(pattern, origin)}


def survey(config: ClientConfig, tools: list[Tool], live: Collection[str]) -> list[Surveyed]:
    # A stub needs no real file, so none is named for it.
    places = {server: Places.of(config.spec(server)) for server in {tool.server for tool in tools if tool.name in live}}
    blanker = config.blanker()

    def surveyed(tool: Tool) -> Surveyed:
        args = honest(tool, places[tool.server] if tool.name in live else Places())
        return Surveyed(tool, effect_of(tool), blanker.apply(args), tool.name in live)

    return list(map(surveyed, tools))
