"""Where a session does the work that grows with the size of a value."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ..contracts import Defense

T = TypeVar("T")


class Workplace:
    """Does it all on the event loop. A deployment, where other conversations would have to wait, has its own."""

    async def aside(self, work: Callable[..., T], value: object, *args: Any) -> T:
        """Return `work(value, *args)`."""
        return work(value, *args)

    def for_hook(self, defense: Defense, hook: Awaitable[T], value: object) -> Awaitable[T]:
        """`value` is what the hook was given. Some `aside` has seen it before."""
        return hook

    def on_the_loop(self, work: Awaitable[T]) -> Awaitable[T]:
        """For what a hook asks of its session."""
        return work
