"""The one layer that retries model calls, limits their concurrency, prices them and keeps the caps."""

import asyncio
import random
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from time import monotonic

from .._core import ContextOverflow, FatalModelError, Forbidden, ModelError, RunStopped, TransientModelError
from ..contracts import Model
from ..record import Completion, Message, ModelRequest
from .cache import episode_cache
from .concessions import conceding
from .trimming import TokenCounts
from .wire.failures import FILTERED

_GUESSED_CALLS = 5
_Send = Callable[[ModelRequest], Awaitable[Completion]]
_Bound = Callable[[], Awaitable[Completion]]
_HARMLESS = ModelRequest([Message(role="user", content="Reply with the word OK.")])
_FIRST_WAIT_S = 0.5
_LONGEST_BACKOFF_S = 30
_LONGEST_WAIT_S = 300
_FAILURES_IN_A_ROW = 15
"""Three calls with the default retries."""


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


class ModelClient:
    def __init__(self, model: Model, budget: Budget, *, retries: int, timeout_s: float, concurrency: int) -> None:
        self.model = model
        self._budget = budget
        self._retries = retries
        self._timeout_s = None if model.in_process else timeout_s
        self._price = model.price()
        self._throttle = _Throttle(concurrency, budget)
        self._health = _Health(patience_s=2 * sum(map(_backoff, range(retries))))
        self._counts = TokenCounts(model.spec.label)
        self.warnings: set[str] = set()

    async def generate(self, request: ModelRequest, player: _Send | None = None) -> Completion:
        """`player` answers in the model's place, for a control."""
        if player:
            return await self._paid_for(player, request)
        send, cache = partial(self._read_whole, request), episode_cache.get()
        completion = await (cache.answer(self.model, request, send) if cache else send())
        return completion.with_reasoning_apart()

    async def _read_whole(self, request: ModelRequest) -> Completion:
        completion = await self._ask(request)
        await self._counts.check(request, completion, self._ask)
        return completion

    async def _ask(self, request: ModelRequest) -> Completion:
        completion = await self._paid_for(self.model.generate, request)
        if completion.dropped:
            self.warnings.add(f"{self.model.spec.label} took some requests only without {completion.dropped}.")
        return completion

    async def _paid_for(self, send: _Send, request: ModelRequest) -> Completion:
        try:
            try:
                completion = await conceding(lambda sent: self._with_retries(partial(send, sent)), request)
            except Forbidden as refusal:
                completion = await self._unless_the_key_is_refused(refusal)
        except ModelError as error:
            if self._health.is_hopeless(error):
                self._budget.stop_for(self.model.spec.label, error)
            raise
        return self._charged(completion)

    async def _unless_the_key_is_refused(self, refusal: Forbidden) -> Completion:
        """Asked each time, since a provider may also close a key that it accepted before."""
        self._charged(await self._with_retries(partial(self.model.generate, _HARMLESS)))
        if refusal.names_filter:
            return FILTERED
        raise ModelError(
            f"{self.model.spec.label}: this request was refused, though a harmless one is accepted. "
            f"A content filter or a firewall may stand before the model. {refusal.said}"
        ) from None

    def _charged(self, completion: Completion) -> Completion:
        if completion.cost is None and self._price and completion.usage:
            completion = replace(completion, cost=self._price.of(completion.usage))
        # A filter's refusal has no token counts, and is no reason to give up on the cap.
        self._budget.spend(completion.cost or 0 if completion.finish == "filtered" else completion.cost)
        return completion

    async def _with_retries(self, send: _Bound) -> Completion:
        for attempt in range(self._retries):
            try:
                return await self._attempt(send)
            except TransientModelError as error:
                if self._health.has_only_ever_failed:
                    raise
                # The throttle waits as the provider asked. If that did not help the first time, the wait grows too.
                if attempt or error.retry_after is None:
                    await self._budget.wait(_backoff(attempt) * random.uniform(0.75, 1))
        return await self._attempt(send)

    async def _attempt(self, send: _Bound) -> Completion:
        async with self._throttle.slot():
            self._budget.take_call()
            began = monotonic()
            try:
                completion = await self._in_time(send)
            except ModelError as error:
                self._health.failed(error)
                if isinstance(error, TransientModelError):
                    if (wait := error.retry_after or 0) > _LONGEST_WAIT_S:
                        raise FatalModelError(f"{error} The provider asks for a wait of {wait:,.0f} s.") from error
                    self._throttle.back_off(began, wait)
                raise
            self._health.answered()
            self._throttle.grow()
            return completion

    async def _in_time(self, send: _Bound) -> Completion:
        try:
            async with asyncio.timeout(self._timeout_s):
                return await send()
        except TimeoutError:
            raise TransientModelError(f"no reply within {self._timeout_s} s (limits.model_s).") from None


def _backoff(attempt: int) -> float:
    return min(_FIRST_WAIT_S * 2 ** min(attempt, 30), _LONGEST_BACKOFF_S)


class _Health:
    """Tells a call that failed from a provider that is not worth another."""

    def __init__(self, patience_s: float) -> None:
        self._patience_s = patience_s
        self._failures = 0
        self._has_answered = False
        self._first_failure: float | None = None

    def answered(self) -> None:
        self._failures, self._has_answered = 0, True

    def failed(self, error: ModelError) -> None:
        if not isinstance(error, ContextOverflow):
            self._failures += 1
            self._first_failure = self._first_failure or monotonic()

    @property
    def has_only_ever_failed(self) -> bool:
        """Calls that queue behind a provider's waits would take minutes to use up their retries."""
        waited = monotonic() - (self._first_failure or monotonic())
        return not self._has_answered and self._failures >= _FAILURES_IN_A_ROW and waited > self._patience_s

    def is_hopeless(self, error: ModelError) -> bool:
        # Once the model has answered, a refused request says something about that request alone.
        general = isinstance(error, TransientModelError) or not self._has_answered
        return isinstance(error, FatalModelError) or (general and self._failures >= _FAILURES_IN_A_ROW)


class _Throttle:
    """Halves the calls in flight when the provider struggles, and adds one for each round that goes well."""

    def __init__(self, ceiling: int, budget: Budget) -> None:
        self._budget = budget
        self._ceiling = ceiling
        self._limit = float(ceiling)
        self._in_flight = 0
        self._halved_at = 0.0
        self._paused_until = 0.0
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def slot(self) -> AsyncGenerator[None]:
        while self._in_flight >= int(self._limit):
            self._freed.clear()
            await self._freed.wait()
        self._in_flight += 1
        try:
            while (pause := self._paused_until - monotonic()) > 0 and not self._budget.stopped:
                await self._budget.wait(pause)
            yield
        finally:
            self._in_flight -= 1
            self._freed.set()

    def back_off(self, began: float, pause: float) -> None:
        self._paused_until = max(self._paused_until, monotonic() + pause)
        # Calls that were already on their way report the same trouble.
        if began > self._halved_at:
            self._limit, self._halved_at = max(1, self._limit / 2), monotonic()

    def grow(self) -> None:
        self._limit = min(self._ceiling, self._limit + 1 / self._limit)
