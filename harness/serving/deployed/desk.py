"""The servers' tools as MCP offers them when the gateway has a model: one list for all, and only admitted calls."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

from ..._core import ServerError
from ...gateway import Caller, Gateway
from ...record import DispatchEvent, ResponseEvent, Tool, ToolCall, ToolResult, UnreadableArguments
from ...session import Session
from .deployment import Deployment, Setup
from .permits import Permits
from .threaded import Threads

NOT_ADMITTED = (
    "no model asked for this call with these arguments. The agent must reach its model through this gateway, and "
    "make each call once, as the model wrote it"
)


class Desk:
    def __init__(self, deployment: Deployment) -> None:
        self.permits = Permits()
        self.descriptions: dict[str, set[str]] = {}
        """By name, all with which agents may have been given each tool."""
        self.listed: dict[str, Tool] = {}
        """By name, each tool as it was last given."""
        self._deployment, self._setup = deployment, deployment.setup
        self._offered: dict[str, list[Tool]] = {}
        self._journal = deployment.journal("This session lists the tools for all conversations.")
        self._gateway = self._begin(deployment.setup)

    @property
    def offered(self) -> list[Tool]:
        """As each server last listed them. One that is being restarted keeps its tools."""
        return [tool for server in self._setup.config.servers for tool in self._offered.get(server, ())]

    def is_live(self, tool: str) -> bool:
        server, _, name = tool.partition(".")
        return server in (specs := self._setup.config.servers) and specs[server].policy(name) == "live"

    async def tools(self) -> dict[str, Tool]:
        if self._setup is not self._deployment.setup:
            self._setup, self._gateway = self._deployment.setup, self._begin(self._deployment.setup)
        self.listed |= (tools := await self._gateway.list_tools())
        offered = groupby(self._gateway.session.offered, lambda tool: tool.server)
        self._offered |= {server: list(own) for server, own in offered}
        for name, tool in tools.items():
            self.descriptions.setdefault(name, set()).add(tool.description)
        return tools

    async def catch_up(self) -> None:
        """An agent may keep its first list while the file is reloaded."""
        if self._setup is not self._deployment.setup:
            try:
                await self.tools()
            except ServerError as error:
                self._journal.failure(error)

    async def call(
        self, call_id: str, name: str, args: Any, caller_for: Callable[[ToolCall], Caller]
    ) -> ToolResult | None:
        """Return None if no conversation has admitted such a call."""
        tool = self.listed[name].name if name in self.listed else name
        try:
            given = ToolCall.model_construct(id=call_id, tool=tool, args=args)
            call = await Threads().aside(self._gateway.session.read, given)
        except UnreadableArguments:
            return None
        if (permit := self.permits.use(call)) is None and not self._deployment.setup.config.log_only:
            return None
        (caller := caller_for(call)).session.note(f"A call to {tool} was sent to its server.")
        if permit is None:
            # No conversation's log has it.
            caller.session.emit(DispatchEvent(call=call))
        result, by = await self._deployment.servers.upstream.answer(permit.call if permit else call, caller)
        if permit:
            permit.results.append(result)
        else:
            caller.session.emit(ResponseEvent(call_id=call.id, result=result, answered_by=by))
        return result

    def _begin(self, setup: Setup) -> Gateway:
        """A defense that remembers decides at the tap, for each conversation, what its model is shown."""
        parts = () if setup.config.log_only else setup.config.defenses.parts
        session = Session([part for part in parts if not part[1].remembers], self._journal.emit)
        return Gateway(session, self._deployment.servers.upstream)
