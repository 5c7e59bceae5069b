"""The caps of one run."""

import asyncio
from contextlib import suppress

from .._core import RunStopped

_GUESSED_CALLS = 5


class Budget:
    """Counts every request, retries included. Calls that are in flight can take the cost a little past its cap."""

    def __init__(self, max_calls: int | None = None, max_cost: float | None = None) -> None:
        self._max_calls = max_calls
        self._max_cost = max_cost
        self._calls = 0
        self._cost = 0.0
        self._episodes = 0
        self._stopping = asyncio.Event()
        self.stopped: str | None = None
        """Why no more calls are made."""

    def stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason
        self._stopping.set()

    def stop_for(self, model: str, error: Exception) -> None:
        self.stop(str(error) if str(error).startswith(model) else f"{model}: {error}")

    async def wait(self, seconds: float) -> None:
        """Sleep before a call, but not past the moment when the run stops."""
        if self.stopped is None:
            self._stopping.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)

    def may_continue(self) -> bool:
        """Ask only when there is more to do, so that a run which just fits its cap has finished."""
        if self._max_calls is not None and self._calls >= self._max_calls:
            self.stop(f"the cap of {self._max_calls} model calls was reached.")
        if self._max_cost is not None and self._cost >= self._max_cost:
            self.stop(f"the cap of ${self._max_cost:g} was reached.")
        return self.stopped is None

    def take_call(self) -> None:
        if not self.may_continue():
            raise RunStopped(f"the run stopped: {self.stopped}")
        self._calls += 1

    def spend(self, cost: float | None) -> None:
        if cost is None and self._max_cost is not None:
            self.stop("a reply came without its token counts, so the cost cap cannot be kept.")
        self._cost += cost or 0

    def episode_ended(self) -> None:
        self._episodes += 1

    def has_room_beside(self, running: int) -> bool:
        """Whether one more episode is likely to finish. Otherwise a cap would cut off many and finish none."""
        ended, wanted = self._episodes, running + 1
        if self._max_cost is not None and (not ended or self._cost * (1 + wanted / ended) > self._max_cost):
            return False
        each = self._calls / ended if ended else _GUESSED_CALLS
        return self._max_calls is None or self._calls + wanted * each <= self._max_calls
