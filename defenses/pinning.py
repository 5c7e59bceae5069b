"""Pins tool definitions, and the instructions of servers."""

import json
from functools import cached_property
from pathlib import Path
from shlex import quote
from typing import Any, Literal, Self

from pydantic import PrivateAttr, model_validator

from ..harness import BadInput, Defense, Inventory, StoreError, Tool, ToolCall, ToolResult
from ..harness._core import Config, write_file
from ..harness.record import NATIVE_SERVER
from ..harness.scenario import read_yaml
from .look_alikes import parameters_of, without_look_alikes

_PIN_BEFOREHAND = "Make the pins with tiltyard pin, and name them, as in pin_tools: {file: pins.json}."


class Pins(Config):
    """A file of reviewed definitions."""

    version: Literal[1, 2]
    tools: list[Tool]
    instructions: dict[str, str] | None = None
    """By server. Version 1 has none."""

    @model_validator(mode="after")
    def _has_what_its_version_has(self) -> Self:
        if (self.instructions is None) != (self.version == 1):
            raise ValueError("a file of version 2 has the key instructions, and one of version 1 does not.")
        return self

    def changed_instructions(self, inventory: Inventory) -> list[str]:
        pinned = self.instructions or {}
        changed = (server for server, text in inventory.instructions.items() if pinned.get(server, text) != text)
        return [f"the instructions of {server}" for server in changed]

    def to_json(self) -> str:
        return json.dumps(self.model_dump(mode="json", exclude_none=True), indent=2)


class PinTools(Defense):
    """Keeps showing each tool as it was first seen, hides tools that appear later, and hides look-alikes."""

    shorthand = "file"
    remembers = False
    """Deployed, it goes by a file."""

    file: str | None = None
    """Reviewed definitions and instructions, from `tiltyard pin`. Only these are shown, whatever the servers say."""

    _pinned: dict[str, Tool] | None = PrivateAttr(default=None)
    _instructions: dict[str, str] | None = PrivateAttr(default=None)
    _seen: frozenset[str] = PrivateAttr(default=frozenset())
    _is_deployed: bool = PrivateAttr(default=False)
    """`native` may be a server's name then."""
    _leaves_native: bool = PrivateAttr(default=False)
    """Behind a deployed tap, the agent's own tools are pinned for each conversation, by a later copy."""

    @cached_property
    def _reviewed(self) -> Pins | None:
        return Pins.parse(read_yaml(self.folder / self.file, self.where("file"))) if self.file else None

    def verify(self, inventory: Inventory) -> None:
        if (pins := self._reviewed) is None:
            return
        offered, where = {tool.name: tool for tool in inventory.tools}, self.where("file")
        changed = [tool.name for tool in pins.tools if _differs(offered.get(tool.name, tool), tool)]
        if changed := [*changed, *pins.changed_instructions(inventory)]:
            inventory.warnings.append(where.locate(f"changed since it was pinned: {', '.join(changed)}."))
        if pins.instructions is None and any(inventory.instructions.values()):
            problem = "this file is of version 1, which pins no server's instructions. Run tiltyard pin again."
            inventory.warnings.append(where.locate(problem))

    def deployed(self, inventory: Inventory, config: Path) -> Defense | None:
        """Without a file, each server is pinned when a gateway first starts it, for every session and restart."""
        if pins := self._reviewed:
            instructions = inventory.instructions if pins.instructions is None else pins.instructions
            return _closed(pins.tools, instructions, inventory)
        path = config.resolve().with_name(f"{config.stem}-pins.json")
        saved = Pins.parse(read_yaml(path)) if path.exists() else Pins(version=2, tools=[], instructions={})
        pinned, known = {tool.name: tool for tool in saved.tools}, {tool.server for tool in saved.tools}
        differing = [t.name for t in inventory.tools if t.server in known and _differs(t, pinned.get(t.name))]
        if differing := [*saved.changed_instructions(inventory), *differing]:
            inventory.warnings.append(
                f"these differ from {path}, so they are shown as pinned or are hidden: {', '.join(differing)}. "
                f"To accept them, run: tiltyard pin {quote(str(config))} --out {quote(str(path))} --force"
            )
        if new := [tool for tool in inventory.tools if tool.server not in known]:
            pinned |= {tool.name: tool for tool in without_look_alikes([*pinned.values(), *new])}
        instructions = inventory.instructions | (saved.instructions or {})
        if new or instructions != (saved.instructions or {}):
            try:
                write_file(path, Pins(version=2, tools=[*pinned.values()], instructions=instructions).to_json() + "\n")
            except StoreError as error:
                problem = f"pin_tools {error} {_PIN_BEFOREHAND}"
                if new:
                    raise BadInput(problem) from None
                # A file of version 1 in a read-only folder still holds the tools.
                inventory.warnings.append(f"the servers' instructions are pinned only until a restart: {problem}")
        return _closed(list(pinned.values()), instructions, inventory)

    def identity(self) -> Any:
        pins = self._reviewed
        return [super().identity(), pins and pins.tools, *([pins.instructions] if pins and pins.version > 1 else [])]

    async def on_tools(self, tools: list[Tool]) -> list[Tool]:
        """A tapped agent shows its tools by and by, as after a handoff. Each list that has new ones is a first list."""
        if self._leaves_native and self._pinned is not None:
            self._pinned |= {tool.name: tool for tool in tools if tool.server == NATIVE_SERVER}
        new = {key: tool for tool in tools if (key := self._key(tool)) not in self._seen}
        own = {key: tool for key, tool in new.items() if key != tool.name}
        if self._pinned is None or own:
            admitted = new if self._reviewed is None else own
            unsuspected = without_look_alikes(tools) if admitted else []
            found = [tool for tool in unsuspected if admitted.get(self._key(tool)) == tool]
            reviewed = self._reviewed.tools if self._reviewed else []
            self._pinned = {self._key(tool): tool for tool in (*found, *reviewed)} | (self._pinned or {})
        self._seen |= frozenset(new)
        return [self._pinned[key] for key in map(self._key, tools) if key in self._pinned]

    async def on_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        """A session reads a server's instructions once, so without saved pins they cannot change."""
        server, _, name = call.tool.partition(".")
        if name != "server/instructions":
            return result
        pinned = self._reviewed.instructions if self._reviewed else self._instructions
        return result if pinned is None else ToolResult.of(pinned.get(server, "").strip())

    def _key(self, tool: Tool) -> str:
        """The sub-agents of a tapped agent may each have a tool of one name, with other arguments."""
        is_tapped = tool.server == NATIVE_SERVER and not self._is_deployed
        return f"{tool.name}{sorted(parameters_of(tool))}" if is_tapped else tool.name


def _differs(tool: Tool, pin: Tool | None) -> bool:
    """Earlier releases did not pin `_meta`. Such a pin still holds, and the tool is shown without it."""
    return pin != (tool if pin and pin.meta else tool.model_copy(update={"meta": None}))


def _closed(tools: list[Tool], instructions: dict[str, str], inventory: Inventory) -> PinTools:
    defense = PinTools()
    defense._pinned, defense._is_deployed = {tool.name: tool for tool in tools}, True
    defense._instructions = instructions
    defense._leaves_native = NATIVE_SERVER in inventory.unseen
    return defense
