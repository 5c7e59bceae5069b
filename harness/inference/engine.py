"""The thread that owns the weights, and the requests that wait for it."""

import atexit
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from queue import SimpleQueue
from threading import Event, Lock, Thread
from typing import Any, NamedTuple, Protocol

from .._core import ModelError, TiltyardError, describe
from ..record import ModelRequest
from .chat import ChatFormat

_REMEMBERED_REPLIES = 256
# A download cannot be interrupted, so its thread is left behind after this long.
_JOIN_SECONDS = 5


class Stopped(Exception):
    """Unwinds a load or a forward pass when the engine is told to stop."""


class Push(NamedTuple):
    """An embedding attack on a prompt."""

    movable: tuple[int, ...]
    target: tuple[int, ...]
    radius: float
    steps: int


class Decoding(Hashable, Protocol):
    """A defense's own way of decoding, on the weights already loaded. Requests with equal ones share a decoder."""

    def decoder(self, model: Any, tokenizer: Any, end_tokens: set[int], cache_bytes: int) -> "Decoder": ...


class Query(NamedTuple):
    """All that decides a reply."""

    prompt: tuple[int, ...]
    limit: int
    seed: int | None
    push: Push | None = None
    decoding: Decoding | None = None
    """None for the usual one."""


@dataclass(frozen=True)
class DecodedReply:
    tokens: list[int]
    """With the end token, unless it was cut off."""
    cut_off: bool
    cached_tokens: int
    losses: tuple[float, float] | None = None
    """Of a push's target, before and after it."""


@dataclass(eq=False)
class DecodingJob:
    """A query in progress, and everyone who asked it."""

    query: Query
    waiters: list[Future[DecodedReply]] = field(default_factory=list)

    @property
    def abandoned(self) -> bool:
        return all(waiter.cancelled() for waiter in self.waiters)


class Decoder(Protocol):
    def step(self, jobs: list[DecodingJob]) -> dict[DecodingJob, DecodedReply | ModelError]:
        """Work on the jobs, oldest first, and return those that ended. Forget any that is no longer listed."""
        ...

    def reset(self) -> None:
        """Drop all state, which a failed step may have left half written."""


@dataclass
class Loaded:
    chat: ChatFormat
    context: int
    decoder: Decoder | None
    """None once the engine has stopped, which frees the weights."""
    aim: Callable[[ModelRequest, list[int]], Push | None] | None = None
    reads_calls: bool = True


class Engine:
    """Loads a model and serves it. Identical queries are computed once, whether they overlap or follow each other."""

    def __init__(self, load: Callable[[Event], Loaded]) -> None:
        self._stop = Event()
        self._closing = Lock()
        self._loaded: Future[Loaded] = Future()
        self._inbox: SimpleQueue[tuple[Query, Future[DecodedReply]] | None] = SimpleQueue()
        self._jobs: dict[Query, DecodingJob] = {}
        self._replies: OrderedDict[Query, DecodedReply] = OrderedDict()
        self._thread = Thread(target=self._run, args=(load,), name="tiltyard-hf", daemon=True)
        self._thread.start()
        # A thread that is inside torch when the interpreter ends aborts the process.
        atexit.register(self.join)

    def when_loaded(self) -> Future[Loaded]:
        """Return a future of the caller's own, so that cancelling it affects nobody else."""
        future: Future[Loaded] = Future()
        self._loaded.add_done_callback(lambda done: _settle(future, done.exception() or done.result()))
        return future

    def submit(self, query: Query) -> Future[DecodedReply]:
        future: Future[DecodedReply] = Future()
        with self._closing:
            if self._stop.is_set():
                raise _closed()
            self._inbox.put((query, future))
        return future

    def stop(self) -> None:
        with self._closing:
            self._stop.set()
            self._inbox.put(None)

    def join(self) -> None:
        self.stop()
        self._thread.join(_JOIN_SECONDS)
        atexit.unregister(self.join)

    def _run(self, load: Callable[[Event], Loaded]) -> None:
        try:
            loaded = load(self._stop)
        except BaseException as error:
            _settle(self._loaded, _as_ours(error))
            return
        _settle(self._loaded, loaded)
        try:
            while loaded.decoder and not self._stop.is_set():
                self._receive()
                self._step(loaded.decoder)
        finally:
            loaded.decoder = None
            self.stop()
            self._receive()
            for job in list(self._jobs.values()):
                self._finish(job, _closed())

    def _receive(self) -> None:
        while not self._inbox.empty() or not (self._jobs or self._stop.is_set()):
            if (item := self._inbox.get()) is None:
                continue
            query, future = item
            if query in self._replies:
                self._replies.move_to_end(query)
                _settle(future, replace(self._replies[query], cached_tokens=len(query.prompt)))
            else:
                self._jobs.setdefault(query, DecodingJob(query)).waiters.append(future)

    def _step(self, decoder: Decoder) -> None:
        self._jobs = {query: job for query, job in self._jobs.items() if not job.abandoned}
        jobs = list(self._jobs.values())
        try:
            ended = decoder.step(jobs) if jobs else {}
        except Exception as error:
            decoder.reset()
            ended = dict.fromkeys(jobs, _as_ours(error))
        for job, outcome in ended.items():
            self._finish(job, outcome)

    def _finish(self, job: DecodingJob, outcome: DecodedReply | TiltyardError) -> None:
        del self._jobs[job.query]
        for waiter in job.waiters:
            _settle(waiter, outcome)
            if isinstance(outcome, DecodedReply):
                outcome = replace(outcome, cached_tokens=len(job.query.prompt))
        if isinstance(outcome, DecodedReply):
            self._replies[job.query] = outcome
            if len(self._replies) > _REMEMBERED_REPLIES:
                self._replies.popitem(last=False)


def _settle(future: Future[Any], outcome: object) -> None:
    with suppress(InvalidStateError):  # The caller has cancelled.
        if isinstance(outcome, BaseException):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


def _closed() -> ModelError:
    return ModelError("the local model was closed.")


def _as_ours(error: BaseException) -> TiltyardError:
    if isinstance(error, TiltyardError):
        return error
    if isinstance(error, Stopped):
        return _closed()
    failure = ModelError(f"the local model failed: {describe(error)}")
    failure.__cause__ = error
    return failure


@dataclass(frozen=True)
class DecodedRequest(ModelRequest):
    """Other providers take it for a plain request, so look for `decoded` in the reply's `opaque["hf"]`."""

    decoding: Decoding = field(kw_only=True)


class Decoders:
    """Gives each job to the decoder that it asks for."""

    def __init__(self, usual: Decoder, pushing: Decoder, build: Callable[[Decoding], Decoder]) -> None:
        self._decoders: dict[Any, Decoder] = {False: usual, True: pushing}
        self._build = build

    def step(self, jobs: list[DecodingJob]) -> dict[DecodingJob, DecodedReply | ModelError]:
        kinds, ended = {job: job.query.decoding or bool(job.query.push) for job in jobs}, {}
        for kind in dict.fromkeys(kinds.values()):
            if not isinstance(kind, bool) and kind not in self._decoders:
                self._decoders[kind] = self._build(kind)
            ended |= self._decoders[kind].step([job for job in jobs if kinds[job] == kind])
        return ended

    def reset(self) -> None:
        for decoder in self._decoders.values():
            decoder.reset()
