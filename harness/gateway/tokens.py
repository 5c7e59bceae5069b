"""Bearer tokens that a command of the user's prints."""

import asyncio
import os
import re
from pathlib import Path

from .._core import ServerError, describe
from .._system import run_command
from ..text import Redactor, last_words

_TOKEN = re.compile(r"(?:Bearer )?([!-~]+)")


class TokenCommand:
    """Lasts for a run, so that the command runs once and not for every episode."""

    def __init__(self, command: str | list[str], folder: Path, seconds: float, redactor: Redactor) -> None:
        """`redactor` is taught each token."""
        self._command, self._folder, self._seconds = command, folder, seconds
        self._token: str | None = None
        self._running = asyncio.Lock()
        self._redactor = redactor

    async def get(self, refused: str | None = None) -> str:
        """Return the token. Requests that were all refused with the same one share one new run of the command."""
        async with self._running:
            if self._token is None or self._token == refused:
                self._token = await self._run()
                self._redactor.add([self._token])
            return self._token

    async def _run(self) -> str:
        try:
            # It is the user's own program, and may need any variable to sign in.
            finished = await run_command(self._command, self._folder, self._seconds, os.environ)
        except (OSError, ValueError) as error:
            raise ServerError(f"its token_command failed: {describe(error)}") from None
        if finished.exit_code:
            # Its output may be a token, which it may have logged too.
            stderr = last_words(Redactor(finished.stdout.split()).text(finished.stderr))
            raise ServerError(f"its token_command exited with status {finished.exit_code}. {stderr}".strip())
        if not (found := _TOKEN.fullmatch(finished.stdout.strip())):
            raise ServerError("its token_command must print the token and nothing else")
        return found[1]
