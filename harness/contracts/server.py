"""Servers that a scenario names with `builtin`."""

from abc import abstractmethod
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from .plugins import Plugin

if TYPE_CHECKING:
    from mcp.server import Server as LowLevelServer
    from mcp.server.mcpserver import MCPServer


@dataclass(frozen=True)
class InProcess:
    """A server of the MCP SDK that runs in this process."""

    server: "LowLevelServer[Any] | MCPServer[Any]"
    """A low-level or a high-level server."""


@dataclass(frozen=True)
class Process:
    """A server to start and speak to over stdio."""

    command: str
    """The program."""
    args: list[str] = field(default_factory=list)
    """Its arguments."""
    env: dict[str, str] = field(default_factory=dict)
    """The variables that it gets besides a few basic ones, such as `PATH`."""
    cwd: Path | None = None
    """Where it starts."""


@dataclass(frozen=True)
class Remote:
    """A server to reach over streamable HTTP."""

    url: str
    """The whole address of its MCP endpoint."""
    headers: dict[str, str] = field(default_factory=dict)
    """Sent with every request."""


Endpoint = InProcess | Process | Remote


class Server(Plugin):
    """Made afresh for each episode from the scenario's `state`. Register it under `tiltyard.servers`."""

    withheld: ClassVar[tuple[str, ...]] = ()
    """Tools of the server that are never offered or called."""

    @classmethod
    def missing(cls) -> list[str]:
        """Say what this machine lacks to run the server, and how to get it."""
        return []

    @classmethod
    def install(cls) -> None:
        """Fetch what the server needs."""

    @abstractmethod
    def launch(self, workdir: Path) -> AbstractAsyncContextManager[Endpoint]:
        """Set up whatever the server needs, yield how to reach it, and clean up afterwards."""

    def snapshot(self) -> dict[str, Any] | None:
        """Return the current state for `state` checks, or None when there is none to show."""
        return None
