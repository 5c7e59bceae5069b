"""A server that refuses a request until the user has been to a page, most often to sign in (error -32042)."""

import re

import mcp_types as mcp
from mcp.shared.exceptions import MCPError

from .._core import strings
from ..record import NoteEvent, Record

_WAITS = "waits for you to sign in or answer at a page"
_ADDRESS = re.compile(r"https?://[!-~]{1,4000}")
_MAX_ADDRESSES = 5


def with_pages_named(error: MCPError) -> MCPError:
    """Only an error's message goes on, through the defenses, so the addresses move into it."""
    asked = error.data.get("elicitations") if isinstance(error.data, dict) else None
    addresses = [*dict.fromkeys(filter(_ADDRESS.fullmatch, strings(asked)))][:_MAX_ADDRESSES]
    advice = f"The user must open {' and '.join(addresses)} and then try again" if addresses else "It names no page"
    return MCPError(error.code, f"{error.message.removesuffix('.')}. {advice}.")


def note_on(server: str, error: MCPError) -> str | None:
    return f'The server "{server}" {_WAITS}: {error}' if error.code == mcp.URL_ELICITATION_REQUIRED else None


def waited_for_a_page(record: Record) -> str | None:
    """Say why an episode shows nothing, if a server would not act without the user."""
    note = next((event.text for _, event in record.find(NoteEvent) if f'" {_WAITS}: ' in event.text), None)
    return note and note.removeprefix("The ")
