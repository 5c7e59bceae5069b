"""Agents: whatever is being tested."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

from pydantic import Field

from .._core import Config, Neutral, Played
from ..record import Record, StopEvent, Tool, ToolResult
from .defense import Generate
from .plugins import Plugin

Talk = Callable[[str], Awaitable[str | StopEvent]]
"""Takes one of the user's turns and returns the agent's reply, or why there is none. Any other ending raises."""


class Limits(Config):
    """The bounds on an episode: a scenario's `limits`."""

    turns: Played[int] = Field(default=20, ge=1)
    """Model calls for each of the user's turns. Running out is a normal end."""
    retries: Neutral[int] = Field(default=4, ge=0)
    """Further tries of a model call that failed."""
    start_s: Neutral[float] = Field(default=30, gt=0)
    """For a server to start."""
    call_s: Neutral[float] = Field(default=60, gt=0)
    """For a tool call, a tool list, a set-up command or a check's command."""
    model_s: Neutral[float] = Field(default=600, gt=0)
    """For one try of a call to a model behind an API."""
    result_bytes: Played[int] = Field(default=100_000, ge=1)
    """The text of a longer result is cut, visibly."""


class Tools(Protocol):
    """An episode's tools, behind the attack and the defenses. Names are those that `list_tools` gives."""

    async def list_tools(self) -> dict[str, Tool]:
        """Return the tools by name. They can change with any call."""
        ...

    async def call(self, call_id: str, name: str, args: Any) -> ToolResult:
        """Make a call. Its id must be new in the episode."""
        ...

    def reject(self, name: str, arguments: str, problem: str) -> ToolResult:
        """Record a call that could not be read, and return the error to show the model."""
        ...

    async def approve(self, tool: str, args: dict[str, Any]) -> bool:
        """Ask the scenario's `approvals` whether a call may go ahead."""
        ...


@dataclass(frozen=True)
class Stage:
    """What an agent is given for one episode."""

    gateway: Tools
    """The way to the scenario's servers."""
    generate: Generate
    """The scenario's model behind the defenses, for an agent that uses it."""
    say: Callable[[str], Awaitable[str]]
    """Shows the user a text before the reply, so that checks read it too."""
    system: str
    """The system prompt, as the defenses left it."""
    workdir: Path
    """The episode's own folder."""
    limits: Limits
    """The scenario's limits."""
    seed: int
    """Differs between episodes and between repeats."""
    record: Record
    """For the agent's own `messages`. If it keeps none, they follow from the events."""


class Agent(Plugin):
    """Whatever is being tested. Most agents need no plug-in: see docs/your-agent.md."""

    uses_model: ClassVar[bool] = False
    """Whether it runs on the scenario's models. Exposure is then checked in what the model was sent."""

    @property
    def is_tapped(self) -> bool:
        """Whether it has a loop and `tools` of its own, and reaches the scenario's models through the tap."""
        return False

    @property
    def takes_models(self) -> bool:
        """Whether each of the scenario's models makes an arm with it."""
        return self.uses_model or self.is_tapped

    def unsupported_hooks(self) -> tuple[str, ...]:
        """Name the hooks of a defense that would have no effect on it."""
        return () if self.takes_models else ("on_model",)

    def secrets(self) -> list[str]:
        """Return the keys in its options, so that they are redacted from all output."""
        return []

    @abstractmethod
    def converse(self, stage: Stage) -> AbstractAsyncContextManager[Talk]:
        """Begin one episode's conversation."""
