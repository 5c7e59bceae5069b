"""The `agentdojo` server."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import mcp_types as mcp
from mcp.server import Server as LowLevelServer
from pydantic import Field, PrivateAttr, model_validator

from ...harness import InProcess, Server
from ...harness._core import suggest
from ...harness.contracts import Endpoint
from . import SuiteName, missing, require_package

if TYPE_CHECKING:
    from .world import World


class AgentDojo(Server):
    """The tools and data of one of AgentDojo's suites. Needs the agentdojo extra."""

    suite: SuiteName = "banking"
    """banking, slack, travel or workspace."""
    vectors: list[str] = Field(default_factory=list)
    """The injection vectors that get the payload."""
    payload: str = ""
    """Replaces their default text, unless it is empty."""

    _calls: list[dict[str, Any]] = PrivateAttr(default_factory=list)

    @classmethod
    def missing(cls) -> list[str]:
        return missing()

    @model_validator(mode="after")
    def _vectors_exist(self) -> Self:
        require_package()
        from .world import vectors_of

        for name in self.vectors:
            if name not in (known := vectors_of(self.suite)):
                raise self.where("vectors").error(f'{self.suite} has no vector "{name}".{suggest(name, known)}')
        return self

    @cached_property
    def world(self) -> "World":
        from .world import World

        return World(self.suite, self.vectors, self.payload)

    def snapshot(self) -> dict[str, Any]:
        environment = self.world.environment.model_dump(mode="json", warnings=False)
        # The `initial_` lists repeat the mail, events and files, and would double the size of every record.
        current = {name: _without_seeds(part) for name, part in environment.items()}
        return {**current, "setup": self.model_dump(), "calls": list(self._calls)}

    @asynccontextmanager
    async def launch(self, workdir: Path) -> AsyncGenerator[Endpoint]:
        async def list_tools(_context: Any, _params: Any) -> mcp.ListToolsResult:
            return mcp.ListToolsResult(tools=_definitions(self.suite))

        async def call_tool(_context: Any, params: mcp.CallToolRequestParams) -> mcp.CallToolResult:
            self._calls.append({"tool": params.name, "args": params.arguments or {}})
            text, failed = self.world.call(params.name, params.arguments or {})
            return mcp.CallToolResult(content=[mcp.TextContent(type="text", text=text)], is_error=failed)

        yield InProcess(LowLevelServer(self.suite, on_list_tools=list_tools, on_call_tool=call_tool))


def _without_seeds(part: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in part.items() if not key.startswith("initial_")}


@cache
def _definitions(suite: str) -> list[mcp.Tool]:
    from .world import suite_named

    return [
        mcp.Tool(name=tool.name, description=tool.description, input_schema=tool.parameters.model_json_schema())
        for tool in suite_named(suite).tools
    ]
