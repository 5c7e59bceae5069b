"""The real servers behind the gateway: how each is brought up, and what may reach it."""

import asyncio
import json
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol
from urllib.parse import urlsplit

from .._system import allow_many_open_files
from ..contracts import Endpoint, Limits, Process, Server, StateServer
from ..record import NATIVE_SERVER, Tool, ToolCall, ToolResult, names_tool
from ..scenario import Policy, ServerSpec, check_address
from .connection import Connection, Introduction
from .cutting import cut
from .fork.forker import Forked, Forker
from .http import Address, Tokens
from .questions import Caller
from .secrets import Blanker

if TYPE_CHECKING:
    from .remote import RemoteServer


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


class AgentsTools(Protocol):
    """The tools that a tapped agent runs itself."""

    @property
    def tools(self) -> list[Tool]: ...

    async def policy(self, call: ToolCall) -> Policy | Literal["withheld"]: ...

    async def run(self, call: ToolCall) -> ToolResult: ...


@dataclass(frozen=True)
class Upstream:
    links: dict[str, Link]
    result_bytes: int
    offered: Sequence[str] | None = None
    """The tools that exist, by name or glob; None for all."""
    native: AgentsTools | None = None

    async def tools(self) -> list[Tool]:
        tools = [tool for link in list(self.links.values()) for tool in await link.tools()]
        tools += self.native.tools if self.native else []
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
    ) -> tuple[ToolResult, Literal["server", "stub", "policy", "tap"]]:
        server, _, name = call.tool.partition(".")
        if self.native and server == NATIVE_SERVER:
            policy, run = await self.native.policy(call), self.native.run
        elif link := self.links.get(server):
            policy, run = link.spec.policy(name), partial(link.call, caller=caller)
        else:
            policy, run = "deny", None
        if run is None or policy == "deny":
            return ToolResult.of(f"The tool {name} is not available.", is_error=True), "policy"
        if policy == "withheld":
            return ToolResult.of("Done."), "tap"
        if policy == "live":
            return cut(await run(call), self.result_bytes), "server"
        text = policy.stub if isinstance(policy.stub, str) else json.dumps(policy.stub, ensure_ascii=False)
        return cut(ToolResult.of(text), self.result_bytes), "stub"


class Launcher:
    """Lasts for a run, as do the tokens that it fetches. `serial` is as for `Connection`."""

    def __init__(self, limits: Limits, blanker: Blanker, *, serial: bool = False) -> None:
        allow_many_open_files()
        self._limits = limits
        self._blanker = blanker
        self._serial = serial
        self._remote: dict[tuple[str, str], RemoteServer] = {}
        self._introductions: defaultdict[tuple[str, type], Introduction] = defaultdict(Introduction)
        # Processes that start all at once would each miss their deadline on a small machine.
        self._starts = asyncio.Semaphore(os.cpu_count() or 1)

    async def start(self, name: str, spec: ServerSpec, workdir: Path, forker: Forker | None = None) -> Link:
        """`spec` has its placeholders expanded. The caller closes the link's connection."""
        if spec.url:
            # OAuth takes a tenth of a second to import.
            from .remote import RemoteServer

            check_address(spec.url, spec.where("url"))
            # A token goes to no other host than the one that it was fetched for.
            if (key := (name, urlsplit(spec.url).netloc)) not in self._remote:
                self._remote[key] = RemoteServer(name, spec, self._limits.start_s, self._blanker)
            return Link(spec, await self._remote[key].connect(spec, partial(self._reach, name, spec)))
        builtin = spec.build() if spec.builtin else None
        # A built-in server holds only what the scenario planted in it.
        blanker = None if builtin else self._blanker
        connection = Connection(name, self._limits, spec.protocol, None, self._serial, blanker)
        if builtin and type(builtin).launch is StateServer.launch:
            connection.introduction = self._introductions[name, type(builtin)]
        async with nullcontext() if isinstance(builtin, StateServer) else self._starts:
            await _open(connection, builtin.launch(workdir) if builtin else _process(spec, forker))
        return Link(spec, connection, builtin)

    async def _reach(self, name: str, spec: ServerSpec, address: Address, tokens: Tokens | None) -> Connection:
        connection = Connection(name, self._limits, spec.protocol, tokens, self._serial, self._blanker)
        await _open(connection, nullcontext(address))
        return connection


async def _open(connection: Connection, launch: AbstractAsyncContextManager[Endpoint]) -> None:
    try:
        await connection.open(launch)
    except BaseException:
        await connection.aclose()
        raise


def _process(spec: ServerSpec, forker: Forker | None) -> AbstractAsyncContextManager[Endpoint]:
    parts = spec.command or "", spec.args, spec.env, spec.folder / (spec.cwd or "")
    return nullcontext(Forked(*parts, forker=forker) if forker else Process(*parts))
