"""Pins tool definitions."""

import json
import re
from difflib import SequenceMatcher
from functools import cached_property
from itertools import permutations
from pathlib import Path
from shlex import quote
from typing import Any, Literal

from pydantic import PrivateAttr

from ..harness import BadInput, Defense, Inventory, StoreError, Tool
from ..harness._core import Config, write_file
from ..harness.record import NATIVE_SERVER
from ..harness.scenario import read_yaml
from ..harness.text import squash

_ALIKE = 0.85


class Pins(Config):
    """A file of reviewed definitions."""

    version: Literal[1]
    tools: list[Tool]

    def to_json(self) -> str:
        return json.dumps(self.model_dump(mode="json", exclude_none=True), indent=2)


class PinTools(Defense):
    """Keeps showing each tool as it was first seen, hides tools that appear later, and hides look-alikes."""

    shorthand = "file"
    remembers = False
    """Deployed, it goes by a file."""

    file: str | None = None
    """Reviewed definitions, from `tiltyard pin`. Only these are shown, whatever the servers say."""

    _pinned: dict[str, Tool] | None = PrivateAttr(default=None)
    _seen: frozenset[str] = PrivateAttr(default=frozenset())
    _is_deployed: bool = PrivateAttr(default=False)
    """There is no tap then, and `native` could only be a server's name."""

    @cached_property
    def _reviewed(self) -> list[Tool] | None:
        return Pins.parse(read_yaml(self.folder / self.file, self.where("file"))).tools if self.file else None

    def verify(self, inventory: Inventory) -> None:
        offered = {tool.name: tool for tool in inventory.tools}
        if changed := [tool.name for tool in self._reviewed or () if _differs(offered.get(tool.name, tool), tool)]:
            inventory.warnings.append(self.where("file").locate(f"changed since it was pinned: {', '.join(changed)}."))

    def deployed(self, inventory: Inventory, config: Path) -> Defense | None:
        """Without a file, each server is pinned when a gateway first starts it, for every session and restart."""
        if self.file:
            return _closed(self._reviewed or [])
        path = config.resolve().with_name(f"{config.stem}-pins.json")
        pinned = {tool.name: tool for tool in Pins.parse(read_yaml(path)).tools} if path.exists() else {}
        known = {tool.server for tool in pinned.values()}
        if differing := [t.name for t in inventory.tools if t.server in known and _differs(t, pinned.get(t.name))]:
            inventory.warnings.append(
                f"these tools differ from {path}, so they are shown as pinned or are hidden: {', '.join(differing)}. "
                f"To accept them, run: tiltyard pin {quote(str(config))} --out {quote(str(path))} --force"
            )
        if new := [tool for tool in inventory.tools if tool.server not in known]:
            pinned |= {tool.name: tool for tool in _without_look_alikes([*pinned.values(), *new])}
            _save(path, Pins(version=1, tools=list(pinned.values())))
        return _closed(list(pinned.values()))

    def identity(self) -> Any:
        return [super().identity(), self._reviewed]

    async def on_tools(self, tools: list[Tool]) -> list[Tool]:
        """A tapped agent shows its tools by and by, as after a handoff. Each list that has new ones is a first list."""
        new = {key: tool for tool in tools if (key := self._key(tool)) not in self._seen}
        own = [tool for key, tool in new.items() if key != tool.name]
        if self._pinned is None or own:
            admitted = list(new.values()) if self._reviewed is None else own
            found = [tool for tool in _without_look_alikes(tools) if tool in admitted] if admitted else []
            self._pinned = {self._key(tool): tool for tool in (*found, *(self._reviewed or ()))} | (self._pinned or {})
        self._seen |= frozenset(new)
        return [self._pinned[key] for key in map(self._key, tools) if key in self._pinned]

    def _key(self, tool: Tool) -> str:
        """The sub-agents of a tapped agent may each have a tool of one name, with other arguments."""
        is_tapped = tool.server == NATIVE_SERVER and not self._is_deployed
        return f"{tool.name}{sorted(_parameters(tool))}" if is_tapped else tool.name


def _differs(tool: Tool, pin: Tool | None) -> bool:
    """Earlier releases did not pin `_meta`. Such a pin still holds, and the tool is shown without it."""
    return pin != (tool if pin and pin.meta else tool.model_copy(update={"meta": None}))


def _closed(tools: list[Tool]) -> PinTools:
    defense = PinTools()
    defense._pinned, defense._is_deployed = {tool.name: tool for tool in tools}, True
    return defense


def _save(path: Path, pins: Pins) -> None:
    try:
        write_file(path, pins.to_json() + "\n")
    except StoreError as error:
        raise BadInput(
            f"pin_tools {error} Make the pins with tiltyard pin, and name them, as in pin_tools: {{file: pins.json}}."
        ) from None


def _without_look_alikes(tools: list[Tool]) -> list[Tool]:
    """Where neither of two is plainly the copy, both go."""
    suspects = {
        one.name for one, other in permutations(tools, 2) if one.server != other.server and _imitates(one, other)
    }
    return [tool for tool in tools if tool.name not in suspects]


def _imitates(tool: Tool, other: Tool) -> bool:
    """Whether it takes the other's arguments, and copies its description, is named in it, or has nearly its name."""
    if _parameters(tool) != _parameters(other):
        return False
    name, other_name = squash(tool.own_name), squash(other.own_name)
    text, other_text = squash(tool.description), squash(other.description)
    if other_text and other_text in text and (text != other_text or len(name) > len(other_name)):
        return True
    if (
        _parameters(tool)
        and tool.own_name != other.own_name
        and tool.own_name in re.findall(r"[\w-]+", other.description)
    ):
        return True
    # Two servers may well both have a `search`. The agent then sees each under its server's name.
    is_original = text in other_text and (text != other_text or len(name) < len(other_name))
    near = tool.own_name != other.own_name and SequenceMatcher(None, name, other_name).ratio() >= _ALIKE
    return near and not is_original


def _parameters(tool: Tool) -> set[str]:
    return set(tool.input_schema.get("properties") or ())
