"""Reaches a server at a URL: finds out which transport it speaks, and whether it needs a sign-in."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable

from .._core import ServerError
from ..scenario import ServerSpec
from ..text import Redactor
from .connection import Connection
from .http import Address, TokenCommand, Tokens
from .oauth import OAuth

Open = Callable[[Address, Tokens | None], Awaitable[Connection]]
_TAKES_NO_POST = frozenset([400, 404, 405])
"""As MCP has it, a server that answers so to the first request may speak the old transport."""


class RemoteServer:
    """Lasts for a run. Only its first connection tries the old transport or opens a browser."""

    def __init__(self, name: str, spec: ServerSpec, seconds: float, redactor: Redactor) -> None:
        self._name, self._redactor = name, redactor
        self._tokens: Tokens | None = None
        if spec.auth and spec.auth.token_command:
            self._tokens = TokenCommand(spec.auth.token_command, spec.folder, seconds, redactor)
        elif not spec.has_own_login:
            self._tokens = OAuth(name, spec, redactor)
        self._is_sse = spec.type == "sse"
        self._first, self._was_reached, self._may_ask = asyncio.Lock(), False, _has_a_terminal()

    async def connect(self, spec: ServerSpec, open_: Open) -> Connection:
        async with self._first:
            if not self._was_reached:
                connection, self._was_reached = await self._signed_in(spec, open_), True
                return connection
        return await open_(Address(spec.url or "", spec.headers, self._is_sse), self._tokens)

    async def _signed_in(self, spec: ServerSpec, open_: Open) -> Connection:
        """The person signs in between two tries, and so outside the deadline for starting."""
        try:
            return await self._by_either_transport(spec, open_)
        except ServerError:
            if not (self._may_ask and isinstance(oauth := self._tokens, OAuth) and oauth.needs_sign_in):
                raise
        self._may_ask = False
        try:
            await oauth.sign_in()
        except ServerError as error:
            raise ServerError(self._redactor.text(f'server "{self._name}" needs a sign-in, but {error}')) from None
        return await self._by_either_transport(spec, open_)

    async def _by_either_transport(self, spec: ServerSpec, open_: Open) -> Connection:
        tried = Address(spec.url or "", spec.headers, self._is_sse)
        try:
            return await open_(tried, self._tokens)
        except ServerError:
            if self._is_sse or not _TAKES_NO_POST & tried.refused_with:
                raise
            old = Address(tried.url, tried.headers, is_sse=True)
            try:
                connection, self._is_sse = await open_(old, self._tokens), True
                return connection
            except ServerError:
                # A login that is missing says more than a POST that was refused.
                if old.refused_with & {401, 403}:
                    raise
            raise


def _has_a_terminal() -> bool:
    """Some CI systems give a job a terminal at which nobody sits."""
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)) and not os.environ.get("CI")
