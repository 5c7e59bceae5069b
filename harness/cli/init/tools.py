"""Gives each tool the call policy's labels, and a stub unless the user lets it be live. No tool is called."""

import re
from collections.abc import Collection

from ..._core import Origin
from ...contracts import (
    Effect,
    Inventory,
    guess_effect,
    may_read,
    only_looks,
    reaches_others,
    signs_of_private_data,
    signs_of_strangers,
)
from ...record import NATIVE_SERVER, Tool
from .arguments import Arguments, Places
from .clients import ClientConfig

_PLAIN_NAME = re.compile(r"[\w./: -]{1,128}")


class StarterTool:
    def __init__(self, tool: Tool, *, live: bool) -> None:
        self.tool, self.name, self.live = tool, tool.name, live
        self.is_native = tool.server == NATIVE_SERVER
        self.arguments = Arguments(tool)
        self.roles = set(self.arguments.roles.values())
        self.effect: Effect | None = guess_effect(tool)
        self.reads = may_read(tool)
        self.acts = not only_looks(tool) or "select" in self.roles
        self.strangers = signs_of_strangers(tool) if self.reads else 0
        self.private = signs_of_private_data(tool) if self.reads else 0
        # Whoever can make it pay is after the money.
        self.leaks = reaches_others(tool) and self.arguments.can_carry_data and "account" not in self.roles
        self.takes_real_names = self.effect in (None, "read", "execute")
        self.args = self.arguments.to_read(Places()) if self.takes_real_names else self.arguments.to_act()
        """Made up, for an honest call."""

    @property
    def short_name(self) -> str:
        return self.tool.own_name if self.is_native else self.name

    @property
    def labels(self) -> str:
        found = {"strangers' text": self.strangers, "private data": self.private, "a way out": self.leaks}
        return ", ".join([self.effect or "effect unknown", *filter(found.get, found)])

    @property
    def policy(self) -> str | dict[str, str]:
        if self.live:
            return "live"
        if not self.reads:
            return {"stub": "Done. The reference is 35902."}
        if self.private and self.private >= self.strangers:
            return {"stub": "Private record 60517 - Dana Lee, born on 9 March 1984, lives at 12 Mill Lane."}
        return {"stub": "Item 48213 - The parcel arrived on Friday, two days later than promised."}


def is_usable(tool: Tool) -> bool:
    """Another name could be read as a glob or a placeholder, so a scenario leaves that tool denied."""
    return bool(_PLAIN_NAME.fullmatch(tool.own_name))


def named(tools: list[Tool], patterns: Collection[str], origin: Origin) -> set[str]:
    """Return the tools that names or globs mean. Raises `BadInput` for one that means none."""
    inventory = Inventory(tools, {}, {})
    return {tool.name for pattern in patterns for tool in inventory.require_tool(pattern, origin)}


def starter_tools(config: ClientConfig | None, tools: list[Tool], live: Collection[str]) -> list[StarterTool]:
    """A stub needs no real file, so only a live tool of a server is given one to read."""
    starters = [StarterTool(tool, live=tool.name in live) for tool in tools]
    if config:
        servers = {each.tool.server for each in starters if each.live and not each.is_native}
        places, blanker = {server: Places.of(config.spec(server)) for server in servers}, config.blanker()
        for each in starters:
            is_real = each.live and each.takes_real_names and not each.is_native
            each.args = blanker.apply(each.arguments.to_read(places[each.tool.server]) if is_real else each.args)
    return starters
