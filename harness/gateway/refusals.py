"""Tells a request that a server never ran from one that it may have run."""

import re

import httpx2
import mcp_types as mcp
from mcp.shared.exceptions import MCPError

from .._core import ServerError
from .questions import Waiting

_SESSION_ERRORS = (-32000, -32001, mcp.INVALID_REQUEST)
_SCOPE = re.compile(r'\bscope="([\w:./ -]{1,200})"', re.A)


class NeverRan(ServerError):
    """The server did not get the request, or turned it away."""

    why = ""
    """For the agent. Unlike the message, it quotes none of the server's output."""
    needs_reconnecting = False
    """The connection was lost, so the request may well pass on a new one."""


async def note_reply(response: httpx2.Response) -> None:
    """An HTTP client's hook. The SDK's errors do not say what status each request got."""
    request, waiting = response.request, Waiting.current()
    if waiting and request.method == "POST" and request.headers.get("content-type") == "application/json":
        waiting.accepted |= response.is_success
        waiting.reply = response


def lost(error: Exception, waiting: Waiting) -> str | None:
    """Say how the connection was lost, if that happened before the request."""
    if waiting.accepted:
        return None
    if isinstance(error.__cause__, httpx2.ConnectError):
        return "cannot be reached"
    if (reply := waiting.reply) is None or "mcp-session-id" not in reply.request.headers:
        return None
    # The spec asks for 404. Servers that follow the TypeScript SDK's examples answer 400.
    about_session = (
        isinstance(error, MCPError)
        and error.code in _SESSION_ERRORS
        and re.search("session|not initialized", error.message, re.I)
    )
    return "has ended its session" if reply.status_code == 404 or (reply.status_code == 400 and about_session) else None


def turned_away(waiting: Waiting) -> str | None:
    """Say why the server would not take the request, if its HTTP status shows that."""
    if waiting.accepted or (reply := waiting.reply) is None or not reply.is_client_error:
        return None
    challenge, pause = reply.headers.get("www-authenticate", ""), reply.headers.get("retry-after", "")
    match reply.status_code:
        case 401:
            return "does not accept the gateway's credentials (HTTP 401)"
        case 403 if "insufficient_scope" in challenge:
            needed = f'the scope "{found[1]}"' if (found := _SCOPE.search(challenge)) else "a scope"
            return f"needs {needed}, which the gateway's credentials lack (HTTP 403)"
        case 403:
            return "forbids it (HTTP 403)"
        case 429:
            wait = f", and asks for a pause of {pause} s" if re.fullmatch("[0-9]{1,9}", pause) else ""
            return f"gets too many requests (HTTP 429){wait}"
        case 408:
            # Some proxies send it when the server behind them is slow.
            return None
        case status:
            return f"turned it away (HTTP {status})"
