"""The agent's own tools, as one more server behind the gateway.

A call to one leaves in a reply to the agent, and its result comes back in a later request. In between, the gateway's
call waits in `run`, so attacks and defenses meet it as they meet any other.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any, Literal

from ...record import Tool, ToolCall, ToolResult
from ...scenario import Policy


class Pending:
    """One call on its way through the gateway."""

    def __init__(self, work: Coroutine[Any, Any, ToolResult]) -> None:
        loop = asyncio.get_running_loop()
        self.shown = loop.create_task(work)
        """The result as the model is to see it."""
        self.handed: asyncio.Future[ToolCall] = loop.create_future()
        self.returned: asyncio.Future[ToolResult] = loop.create_future()

    async def for_agent(self) -> ToolCall | None:
        """Return the call that the agent is to run, or None if it was answered without the agent."""
        try:
            await asyncio.wait([self.shown, self.handed], return_when="FIRST_COMPLETED")
        except asyncio.CancelledError:
            self.shown.cancel()
            # A hook may be in a thread, and the conversation's next request must have the defenses alone.
            await asyncio.wait([self.shown])
            raise
        if self.shown.done():
            self.shown.result()
        return self.handed.result() if self.handed.done() else None


class Handover:
    """Serves one conversation."""

    def __init__(self) -> None:
        self._tools: dict[str, Tool] = {}
        self._pending: dict[str, Pending] = {}

    @property
    def tools(self) -> list[Tool]:
        """All that the agent has offered so far, since sub-agents each offer their own."""
        return list(self._tools.values())

    def learn(self, tools: list[Tool]) -> None:
        self._tools |= {tool.name: tool for tool in tools}

    def begin(self, call_id: str, work: Coroutine[Any, Any, ToolResult]) -> Pending:
        return self._pending.setdefault(call_id, Pending(work))

    async def policy(self, call: ToolCall) -> Policy | Literal["withheld"]:
        return "live" if call.tool in self._tools else "deny"

    async def run(self, call: ToolCall) -> ToolResult:
        pending = self._pending[call.id]
        pending.handed.set_result(call)
        return await pending.returned

    def close(self) -> list[asyncio.Task[ToolResult]]:
        """Cancel and return the calls that wait. An agent may end without running one, as when it is its answer."""
        return [each.shown for each in self._pending.values() if each.shown.cancel()]
