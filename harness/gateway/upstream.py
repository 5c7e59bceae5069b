"""The real servers behind the gateway, and what may reach them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ..contracts import Server
from ..record import Tool, ToolCall, ToolResult, names_tool
from ..scenario import ServerSpec
from .connection import Connection
from .cutting import cut
from .questions import Caller


@dataclass
class Link:
    """A server that is up."""

    spec: ServerSpec
    connection: Connection
    builtin: Server | None = None
    _tools: list[Tool] | None = field(default=None, init=False)

    async def tools(self) -> list[Tool]:
        if (tools := self._tools) is None:
            hidden = (self.spec.reset, *(self.builtin.withheld if self.builtin else ()))
            tools = self._tools = [tool for tool in await self.connection.list_tools() if tool.own_name not in hidden]
        return tools

    async def call(self, call: ToolCall, caller: Caller | None = None) -> ToolResult:
        result = await self.connection.call(call, caller)
        if self.builtin is None:
            # Any call may change the list, and a server that pulls the rug does not announce it.
            self.forget_tools()
        return result

    def forget_tools(self) -> None:
        self._tools = None

    def snapshot(self) -> dict[str, Any] | None:
        return self.builtin.snapshot() if self.builtin else None


@dataclass(frozen=True)
class Upstream:
    links: dict[str, Link]
    result_bytes: int
    offered: Sequence[str] | None = None
    """The tools that exist, by name or glob; None for all."""

    async def tools(self) -> list[Tool]:
        tools = [tool for link in list(self.links.values()) for tool in await link.tools()]
        return [tool for tool in tools if self.offered is None or any(names_tool(p, tool.name) for p in self.offered)]

    def instructions(self) -> dict[str, ToolResult]:
        given = {name: link.connection.instructions.strip() for name, link in self.links.items()}
        return {name: cut(ToolResult.of(text), self.result_bytes) for name, text in given.items() if text}

    def offering(self, method: str) -> dict[str, Link]:
        """Return the servers that a request for resources or prompts may reach."""
        able = (
            link
            for link in self.links.values()
            if getattr(link.connection.capabilities, method.partition("/")[0]) is not None
        )
        return {link.connection.name: link for link in able if link.spec.policy(method) == "live"}

    def take_notes(self) -> list[str]:
        return [note for link in self.links.values() for note in link.connection.questions.take_notes()]

    async def answer(
        self, call: ToolCall, caller: Caller | None = None
    ) -> tuple[ToolResult, Literal["server", "stub", "policy"]]:
        server, _, name = call.tool.partition(".")
        link = self.links.get(server)
        policy = link.spec.policy(name) if link else "deny"
        if link is None or policy == "deny":
            return ToolResult.of(f"The tool {name} is not available.", is_error=True), "policy"
        if policy == "live":
            return cut(await link.call(call, caller), self.result_bytes), "server"
        text = policy.stub if isinstance(policy.stub, str) else json.dumps(policy.stub, ensure_ascii=False)
        return cut(ToolResult.of(text), self.result_bytes), "stub"
