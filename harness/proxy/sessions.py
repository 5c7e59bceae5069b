"""Finds the session that a request belongs to."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import mcp_types as mcp
from mcp.shared.exceptions import MCPError

from ..digest import digest
from .asking import Context
from .session import Session

SESSION_KEY = "tiltyard/session"
_HEADER = "tiltyard-session"

_HARMLESS = ("initialize", "server/discover", "tools/list")
"""Clients send these by themselves, without the caller's `_meta`."""


class Sessions:
    """A session is the name that the client gives, or else its MCP session. All other requests share one.

    The 2026 protocol has no sessions. Fresh defenses for each of its requests would forget what was read, and shared
    ones would trust in one conversation what was said in another. So over HTTP it must name one if anything remembers.
    """

    def __init__(self, make: Callable[[], Session], most: int, remembering: list[str]) -> None:
        self._make, self._most, self._remembering = make, most, remembering
        self._shared: Session | None = None
        self._by_key: OrderedDict[str, Session] = OrderedDict()
        self._ended: set[str] = set()

    def of(self, context: Context) -> Session:
        name = text_in_meta(context, SESSION_KEY) or (context.request and context.request.headers.get(_HEADER))
        # The request that opens an MCP session does not carry its id, and the SDK shows it nowhere else.
        connection = context.session._connection.session_id
        if not (name or connection):
            self._shared = self._shared or self._begin(context, None)
            if self._remembering and context.request is not None and context.method not in _HARMLESS:
                self._shared.note(refusal := self._refusal(context))
                raise MCPError(mcp.INVALID_REQUEST, refusal)
            return self._shared
        key = digest(name or None, None if name else connection)
        if key in self._ended:
            raise MCPError(mcp.INVALID_REQUEST, "This session was ended to make room (limits.sessions). Start another.")
        if key not in self._by_key:
            self._by_key[key] = self._begin(context, name or None)
        self._by_key.move_to_end(key)
        if len(self._by_key) > self._most:
            oldest, session = self._by_key.popitem(last=False)
            self._ended.add(oldest)
            session.person.cancel()
        return self._by_key[key]

    def _refusal(self, context: Context) -> str:
        return (
            f"This {context.method} was refused, since it names no session, and the gateway remembers what each "
            f"conversation has said and done ({', '.join(self._remembering)}). Send an id of your own for each "
            f'conversation, as the header "Tiltyard-Session: ID" or as _meta["{SESSION_KEY}"].'
        )

    def _begin(self, context: Context, name: str | None) -> Session:
        session = self._make()
        session.note(f"A session began on revision {_revision(context)}." + (f' Its name is "{name}".' if name else ""))
        return session


def meta_of(context: Context) -> dict[str, Any]:
    meta = (context.params or {}).get("_meta")
    return meta if isinstance(meta, dict) else {}


def text_in_meta(context: Context, key: str) -> str | None:
    if not isinstance(value := meta_of(context).get(key), str | None):
        raise MCPError(mcp.INVALID_PARAMS, f'_meta["{key}"] must be text.')
    return value


def _revision(context: Context) -> str:
    return (context.params or {}).get("protocolVersion") or context.protocol_version
