"""The ports at which outside agents reach their episodes' gateways.

They stay open for the whole run, so that a call which comes after its episode has ended is still seen.
"""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from time import monotonic
from typing import TYPE_CHECKING, Any, Self

from ..record import Event

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from .front import Front
    from .http import Route

WATCH_S = 2.0
"""How long a run goes on listening after its last episode."""
_MOST_LATE_EVENTS = 20


class Entrance:
    """It imports and opens nothing until an outside agent needs it."""

    def __init__(self) -> None:
        self.late: defaultdict[str, list[Event]] = defaultdict(list)
        """By episode, what came after its end."""
        self._apps: dict[str, ASGIApp] = {}
        self._fronts: dict[str, Front] = {}
        self._stack = AsyncExitStack()
        self._opening = asyncio.Lock()
        self._opened: tuple[str, Callable[[str], dict[str, Any]]] | None = None
        self._watch_until = 0.0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @asynccontextmanager
    async def admit(
        self, front: "Front", approve: "Route", transport: str, *, watch: bool
    ) -> AsyncGenerator[tuple[str, dict[str, Any]]]:
        """Yield an address that cannot be guessed, and an mcp.json's entry. With `watch`, the run waits at its end."""
        from .http import mcp_app, posted

        address, relay_entry = await self._open()
        token = secrets.token_hex(16)
        path = f"/{token}/mcp"
        async with mcp_app(front) as app:
            self._fronts[token] = front
            self._apps |= {path: app, f"{path}/approve": posted(approve)}
            try:
                yield (
                    address + path,
                    relay_entry(token) if transport == "stdio" else {"type": "http", "url": address + path},
                )
            finally:
                self._watch_until = monotonic() + WATCH_S if watch else self._watch_until

    async def admit_model_calls(self, route: "Route") -> str:
        """Return a base URL that cannot be guessed. `route` gets all requests below it, for the rest of the run."""
        from .http import from_loopback

        address, _ = await self._open()
        self._apps[root := f"/{secrets.token_hex(16)}"] = from_loopback(route)
        return f"{address}{root}/v1"

    def note_late(self, episode_id: str, events: list[Event]) -> None:
        if len(self.late[episode_id]) < _MOST_LATE_EVENTS:
            self.late[episode_id] += events

    async def wait_for_late_calls(self) -> None:
        await asyncio.sleep(max(0, self._watch_until - monotonic()))

    async def _open(self) -> tuple[str, Callable[[str], dict[str, Any]]]:
        from .http import by_path, serve
        from .stdio import over_relays

        async with self._opening:
            enter = self._stack.enter_async_context
            self._opened = self._opened or (
                await enter(serve(by_path(self._apps, below=True))),
                await enter(over_relays(self._fronts)),
            )
            return self._opened
