"""Brings up the server that an entry describes."""

import asyncio
import os
from collections import defaultdict
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from .._system import allow_many_open_files
from ..contracts import Endpoint, Limits, Process, Remote, StateServer
from ..scenario import ServerSpec
from .blanking import Blanker
from .connection import Connection, Introduction
from .fork.forker import Forked, Forker
from .tokens import TokenCommand
from .upstream import Link


class Launcher:
    """Lasts for a run, as do the tokens that it fetches. `serial` is as for `Connection`."""

    def __init__(self, limits: Limits, blanker: Blanker, *, serial: bool = False) -> None:
        allow_many_open_files()
        self._limits = limits
        self._blanker = blanker
        self._serial = serial
        self._tokens: dict[str, TokenCommand] = {}
        self._introductions: defaultdict[tuple[str, type], Introduction] = defaultdict(Introduction)
        # Processes that start all at once would each miss their deadline on a small machine.
        self._starts = asyncio.Semaphore(os.cpu_count() or 1)

    async def start(self, name: str, spec: ServerSpec, workdir: Path, forker: Forker | None = None) -> Link:
        """`spec` has its placeholders expanded. The caller closes the link's connection."""
        builtin = spec.build() if spec.builtin else None
        # A built-in server holds only what the scenario planted in it.
        blanker = None if builtin else self._blanker
        connection = Connection(name, self._limits, spec.protocol, self._token(name, spec), self._serial, blanker)
        if builtin and type(builtin).launch is StateServer.launch:
            connection.introduction = self._introductions[name, type(builtin)]
        try:
            async with nullcontext() if spec.url or isinstance(builtin, StateServer) else self._starts:
                await connection.open(builtin.launch(workdir) if builtin else _endpoint(spec, forker))
        except BaseException:
            await connection.aclose()
            raise
        return Link(spec, connection, builtin)

    def _token(self, name: str, spec: ServerSpec) -> TokenCommand | None:
        if spec.auth and name not in self._tokens:
            self._tokens[name] = TokenCommand(spec.auth.token_command, spec.folder, self._limits.start_s, self._blanker)
        return self._tokens.get(name)


def _endpoint(spec: ServerSpec, forker: Forker | None) -> AbstractAsyncContextManager[Endpoint]:
    if spec.command:
        parts = spec.command, spec.args, spec.env, spec.folder / (spec.cwd or "")
        return nullcontext(Forked(*parts, forker=forker) if forker else Process(*parts))
    return nullcontext(Remote(spec.url or "", spec.headers))
