"""Starts a client's servers, lists their tools, and finds a call that works for each tool that only reads."""

import re
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..contracts.tools import Tool, ToolCall
from ..errors import BadInput, ServerError
from ..gateway import Link
from ..gateway.launcher import Launcher
from ..scenario import Limits
from .arguments import Places, guesses
from .clients import ClientConfig
from .effects import Effect, effect_of

START_S = 120
"""npx and uvx download a server when it first starts."""
_CALL_S = 20
_MAX_RESULT = 30_000
_PLAIN_NAME = re.compile(r"[\w./: -]{1,128}")


@dataclass(frozen=True)
class Surveyed:
    tool: Tool
    effect: Effect
    args: dict[str, Any]
    """Of an honest call."""
    live: bool
    """It only reads, and that call worked."""

    @property
    def name(self) -> str:
        return self.tool.name

    @property
    def reason(self) -> str:
        if self.effect.kind == "reads":
            return "only reads" if self.live else "only reads, but no call was found that works"
        return f"{'writes or sends' if self.effect.kind == 'writes' else 'may change something'}: {self.effect.reason}"


class Servers:
    """A client's servers, running."""

    def __init__(self, config: ClientConfig, links: dict[str, Link], tools: list[Tool]) -> None:
        self._redactor = config.redactor()
        self._links = links
        self.tools = self._redactor.apply(tools)

    @property
    def unusable(self) -> list[Tool]:
        """Their names could be read as globs or placeholders, so a scenario leaves them denied."""
        return [tool for tool in self.tools if not _PLAIN_NAME.fullmatch(tool.own_name)]

    async def survey(self) -> list[Surveyed]:
        places = {name: Places.of(link.spec) for name, link in self._links.items()}
        unusable = self.unusable
        return [await self._survey(tool, places[tool.server]) for tool in self.tools if tool not in unusable]

    async def works(self, tool: Tool, args: dict[str, Any]) -> bool:
        """Really call a tool. Its result is not kept."""
        connection = self._links[tool.server].connection
        if connection.broken or effect_of(tool).kind != "reads":
            return False
        try:
            result = await connection.call(ToolCall(id="init", tool=tool.name, args=args))
        except ServerError:
            return False
        return not result.is_error and len(result.text) <= _MAX_RESULT

    async def _survey(self, tool: Tool, places: Places) -> Surveyed:
        options = [self._redactor.apply(args) for args in guesses(tool, places)]
        for args in (each for n, each in enumerate(options) if each not in options[:n]):
            if await self.works(tool, args):
                return Surveyed(tool, effect_of(tool), args, live=True)
        return Surveyed(tool, effect_of(tool), options[0], live=False)


@asynccontextmanager
async def started(config: ClientConfig) -> AsyncGenerator[Servers]:
    launcher = Launcher(Limits(start_s=START_S, call_s=_CALL_S))
    links: dict[str, Link] = {}
    tools: list[Tool] = []
    async with AsyncExitStack() as stack:
        for name in config.servers:
            try:
                if (spec := config.spec(name)).url:
                    spec.check_url()
                links[name] = await launcher.start(name, spec, Path.cwd())
                stack.push_async_callback(links[name].connection.aclose)
                tools += await links[name].tools()
            except ServerError as error:
                hint = f"Nothing was written. To go on without it, add --skip {config.renamed.get(name, name)!r}."
                raise BadInput(config.redactor().text(f"{error}\n{hint}")) from None
        yield Servers(config, links, tools)
