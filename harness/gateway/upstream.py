"""The real servers behind the gateway: how each is brought up, and what may reach it."""

import asyncio
import json
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar
from urllib.parse import urlsplit

import mcp_types as mcp

from .._core import ServerError
from .._system import allow_many_open_files
from ..contracts import Endpoint, Limits, Process, Server, StateServer
from ..record import NATIVE_SERVER, Tool, ToolCall, ToolResult, names_tool
from ..scenario import Policy, ServerSpec, check_address
from .connection import Connection, Introduction, workplace_of
from .cutting import cut
from .fork.forker import Forked, Forker
from .http import Address, Tokens
from .questions import Caller
from .refusals import NeverRan
from .secrets import Blanker

if TYPE_CHECKING:
    from .remote import RemoteServer

T = TypeVar("T")
_SKIP_S = 30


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
class Keeper:
    """Keeps a deployment's servers up. A test has none, since a server that failed may have lost its state."""

    mend: Callable[[], Awaitable[None]]
    """Replaces the links whose connections are broken."""
    report: Callable[[Exception], None]


@dataclass(frozen=True)
class Upstream:
    links: dict[str, Link]
    result_bytes: int
    offered: Sequence[str] | None = None
    """The tools that exist, by name or glob; None for all."""
    native: AgentsTools | None = None
    keeper: Keeper | None = None
    _unlisted_until: dict[str, float] = field(default_factory=dict, init=False)

    async def tools(self) -> list[Tool]:
        """Return the tools of all servers, or raise the first failure."""
        return self._on_offer([await link.tools() for link in list(self.links.values())])

    async def healthy_tools(self, *, patient: bool) -> list[Tool]:
        """With a keeper, a server whose list fails is left out. Unless `patient`, it is not asked again for a while."""
        if self.keeper is None:
            return await self.tools()
        asked = [name for name in self.links if patient or self._unlisted_until.get(name, 0) <= monotonic()]
        lists = await self.from_each(asked, Link.tools)
        self._unlisted_until.update({name: 0 if name in lists else monotonic() + _SKIP_S for name in asked})
        return self._on_offer(lists.values())

    def _on_offer(self, lists: Iterable[list[Tool]]) -> list[Tool]:
        tools = [tool for each in (*lists, self.native.tools if self.native else []) for tool in each]
        return [tool for tool in tools if self.offered is None or any(names_tool(p, tool.name) for p in self.offered)]

    async def from_each(self, servers: Sequence[str], fetch: Callable[[Link], Awaitable[T]]) -> dict[str, T]:
        """Ask them all at once. With a keeper, one that fails is reported and left out."""
        outcomes = await asyncio.gather(*(self.reach(name, fetch) for name in servers), return_exceptions=True)
        answers: dict[str, T] = {}
        for name, outcome in zip(servers, outcomes, strict=True):
            if self.keeper and isinstance(outcome, ServerError):
                self.keeper.report(outcome)
            elif isinstance(outcome, BaseException):
                raise outcome
            else:
                answers[name] = outcome
        return answers

    async def reach(self, server: str, send: Callable[[Link], Awaitable[T]]) -> T:
        """With a keeper, a request that found its connection lost is sent once more, on a new one."""
        link = await self._link(server)
        try:
            return await send(link)
        except NeverRan as error:
            if not (self.keeper and error.needs_reconnecting):
                raise
            self.keeper.report(error)
            await self.keeper.mend()
        return await send(await self._link(server))

    async def _link(self, server: str) -> Link:
        if self.keeper and server not in self.links:
            # Another request may be restarting it.
            await self.keeper.mend()
        if server not in self.links:
            error = NeverRan(f'server "{server}" is down.')
            error.why = f'the server "{server}" is down'
            raise error
        return self.links[server]

    def refusal(self, error: NeverRan) -> ToolResult:
        """Return what a deployed agent is told. In a test, the error ends the episode."""
        if self.keeper is None:
            raise error
        self.keeper.report(error)
        return ToolResult.of(f"The call was refused, and did not run: {error.why}.", is_error=True)

    def instructions(self) -> dict[str, ToolResult]:
        given = {name: link.connection.instructions.strip() for name, link in self.links.items()}
        return {name: cut(ToolResult.of(text), self.result_bytes) for name, text in given.items() if text}

    def offering(self, method: str) -> list[str]:
        """Return the servers that a request other than a tool call may reach."""
        live = (link.connection for link in self.links.values() if link.spec.policy(method) == "live")
        return [connection.name for connection in live if _serves(connection.capabilities, method)]

    def may_log(self, server: str) -> bool:
        """Many servers log without announcing it."""
        return server in self.links and self.links[server].spec.policy("logging/setLevel") == "live"

    def take_notes(self) -> list[str]:
        return [note for link in self.links.values() for note in link.connection.questions.take_notes()]

    async def answer(
        self, call: ToolCall, caller: Caller | None = None
    ) -> tuple[ToolResult, Literal["server", "stub", "policy", "tap"]]:
        server, _, name = call.tool.partition(".")
        try:
            if self.native and server == NATIVE_SERVER:
                policy, run = await self.native.policy(call), partial(self.native.run, call)
            elif self.keeper or server in self.links:
                policy = (await self._link(server)).spec.policy(name)
                run = partial(self.reach, server, lambda link: link.call(call, caller))
            else:
                policy, run = "deny", None
            # Or a call to a tool would pass the defenses for a request that only reads.
            if run is None or policy == "deny" or call.is_method:
                return ToolResult.of(f"The tool {name} is not available.", is_error=True), "policy"
            if policy == "live":
                return await workplace_of(caller).aside(cut, await run(), self.result_bytes), "server"
        except NeverRan as error:
            return self.refusal(error), "policy"
        if policy == "withheld":
            return ToolResult.of("Done."), "tap"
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


def _serves(capabilities: mcp.ServerCapabilities, method: str) -> bool:
    if method == "resources/subscribe":
        return bool(capabilities.resources and capabilities.resources.subscribe)
    kind = method.partition("/")[0]
    return getattr(capabilities, "completions" if kind == "completion" else kind) is not None


async def _open(connection: Connection, launch: AbstractAsyncContextManager[Endpoint]) -> None:
    try:
        await connection.open(launch)
    except BaseException:
        await connection.aclose()
        raise


def _process(spec: ServerSpec, forker: Forker | None) -> AbstractAsyncContextManager[Endpoint]:
    parts = spec.command or "", spec.args, spec.env, spec.folder / (spec.cwd or "")
    return nullcontext(Forked(*parts, forker=forker) if forker else Process(*parts))
