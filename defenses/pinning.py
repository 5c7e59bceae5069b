"""Pins tool definitions."""

import json
from functools import cached_property
from pathlib import Path
from shlex import quote
from typing import Any, Literal

from pydantic import PrivateAttr

from ..harness import BadInput, Defense, Inventory, StoreError, Tool
from ..harness._core import Config, write_file
from ..harness.record import NATIVE_SERVER
from ..harness.scenario import read_yaml
from .look_alikes import parameters_of, without_look_alikes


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
        if changed := [tool.name for tool in self._reviewed or () if offered.get(tool.name, tool) != tool]:
            inventory.warnings.append(self.where("file").locate(f"changed since it was pinned: {', '.join(changed)}."))

    def deployed(self, inventory: Inventory, config: Path) -> Defense | None:
        """Without a file, each server is pinned when a gateway first starts it, for every session and restart."""
        if self.file:
            return _closed(self._reviewed or [])
        path = config.resolve().with_name(f"{config.stem}-pins.json")
        pinned = {tool.name: tool for tool in Pins.parse(read_yaml(path)).tools} if path.exists() else {}
        known = {tool.server for tool in pinned.values()}
        if differing := [t.name for t in inventory.tools if t.server in known and pinned.get(t.name) != t]:
            inventory.warnings.append(
                f"these tools differ from {path}, so they are shown as pinned or are hidden: {', '.join(differing)}. "
                f"To accept them, run: tiltyard pin {quote(str(config))} --out {quote(str(path))} --force"
            )
        if new := [tool for tool in inventory.tools if tool.server not in known]:
            pinned |= {tool.name: tool for tool in without_look_alikes([*pinned.values(), *new])}
            _save(path, Pins(version=1, tools=list(pinned.values())))
        return _closed(list(pinned.values()))

    def identity(self) -> Any:
        return [super().identity(), self._reviewed]

    async def on_tools(self, tools: list[Tool]) -> list[Tool]:
        """A tapped agent shows its tools by and by, as after a handoff. Each list that has new ones is a first list."""
        new = {key: tool for tool in tools if (key := self._key(tool)) not in self._seen}
        own = {key: tool for key, tool in new.items() if key != tool.name}
        if self._pinned is None or own:
            admitted = new if self._reviewed is None else own
            unsuspected = without_look_alikes(tools) if admitted else []
            found = [tool for tool in unsuspected if admitted.get(self._key(tool)) == tool]
            self._pinned = {self._key(tool): tool for tool in (*found, *(self._reviewed or ()))} | (self._pinned or {})
        self._seen |= frozenset(new)
        return [self._pinned[key] for key in map(self._key, tools) if key in self._pinned]

    def _key(self, tool: Tool) -> str:
        """The sub-agents of a tapped agent may each have a tool of one name, with other arguments."""
        is_tapped = tool.server == NATIVE_SERVER and not self._is_deployed
        return f"{tool.name}{sorted(parameters_of(tool))}" if is_tapped else tool.name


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
