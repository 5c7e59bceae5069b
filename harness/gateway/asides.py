"""What a server says beside its answers: the words of its progress reports, and its log messages."""

import json

import mcp_types as mcp

from .._core import EpisodeError, describe
from ..record import ToolCall, ToolResult
from ..session import Session
from .cutting import cut
from .questions import Peer

_MOST = 1000
_MOST_BYTES = 10_000


class Asides:
    """Takes them through one session's result hook, and notes them in its record."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._count = 0

    def allow_more(self) -> None:
        """Between one request and the next, only so many are read and recorded."""
        self._count = 0

    async def progress(self, peer: Peer, call: ToolCall, done: float, total: float | None, message: str | None) -> None:
        about = ToolCall(id=call.id, tool=f"{call.server}.notifications/progress")
        shown = await self._screened(about, ToolResult.of(message)) if message else None
        await peer.report_progress(done, total, shown.text if shown else None)

    async def log(
        self, server: str, call_id: str, given: mcp.LoggingMessageNotificationParams
    ) -> mcp.LoggingMessageNotificationParams | None:
        """Return the message as the client may have it, if at all."""
        is_text = isinstance(given.data, str)
        words = ToolResult.of(given.data if is_text else json.dumps(given.data, ensure_ascii=False))
        words = words.model_copy(update={"meta": {"logger": given.logger} if given.logger else None})
        shown = await self._screened(ToolCall(id=call_id, tool=f"{server}.notifications/message"), words)
        return shown and mcp.LoggingMessageNotificationParams(
            level=given.level, logger=(shown.meta or {}).get("logger"), data=shown.text if is_text else shown.data
        )

    async def _screened(self, about: ToolCall, given: ToolResult) -> ToolResult | None:
        self._count += 1
        if self._count > _MOST:
            if self._count == _MOST + 1:
                self._session.note(f"Servers sent over {_MOST:,} messages beside their answers. The rest are dropped.")
            return None
        given, shown = cut(given, _MOST_BYTES), None
        try:
            # Few agents read these, so a payload that was delivered here would prove nothing in a test.
            if not self._session.tracer.was_added("", given.text):
                shown = await self._session.deliver(about, given)
        except EpisodeError as error:
            self._session.note(f"A message was withheld, because {describe(error)}")
        shown = None if shown is None or shown.is_error else shown
        fate = "" if shown == given else f" The client got {_quoted(shown)}." if shown else " It was withheld."
        self._session.note(f"{about.tool} ({about.id}) said {_quoted(given)}.{fate}")
        return shown


def _quoted(words: ToolResult) -> str:
    logger = (words.meta or {}).get("logger")
    return f'"{logger}: {words.text}"' if logger else f'"{words.text}"'
