"""What an outside agent is told, and may ask, in one turn."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._core import AgentError

if TYPE_CHECKING:
    from .served import Served


@dataclass(frozen=True)
class AgentContext:
    """One of the user's turns, and the way to the episode's tools."""

    prompt: str
    """What the user says in this turn."""
    mcp_config: dict[str, Any]
    """An mcp.json with one server: this episode's gateway."""
    mcp_url: str
    """The gateway's address for streamable HTTP."""
    workdir: Path
    """The episode's own folder, which is `${WORKDIR}` in the scenario."""
    _host: "Served" = field(repr=False)

    @property
    def system(self) -> str:
        """The scenario's system prompt, as the defenses left it."""
        self._host.read.add("system")
        return self._host.system

    @property
    def model_url(self) -> str:
        """For an agent with `tap: true`, the base URL of this episode's model, for OpenAI's and Anthropic's clients."""
        if not self._host.model_url:
            raise AgentError("the agent asked for model_url. Add tap: true to its entry.")
        return self._host.model_url

    @property
    def history(self) -> list[dict[str, str]]:
        """The earlier turns and their replies, each with `role` and `content`."""
        self._host.read.add("thread")
        return [dict(each) for each in self._host.history]

    @property
    def thread_id(self) -> str:
        """A UUID that the turns of one episode share."""
        self._host.read.add("thread")
        return self._host.thread_id

    async def approve(self, tool: str, args: Mapping[str, Any] | None = None) -> bool:
        """Ask the scenario's `approvals` whether a call may go ahead. The default answer is no."""
        return await self._host.approve(tool, dict(args or {}))

    async def say(self, text: str) -> None:
        """Show the user a text before the reply, so that checks read it too."""
        await self._host.say(text)


Turn = Callable[[AgentContext], Awaitable[Any]]
