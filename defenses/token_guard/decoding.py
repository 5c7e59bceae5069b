"""Runs many searches together, for a caller's own model or inside the `hf/` engine."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from ...harness import BadInput, Message, ModelError, ModelRequest
from ...harness.inference import GB, ChatFormat, DecodedReply, DecodingJob, free_on
from .reader import Read, Reader, reader_for
from .search import Answer, Search, Steps, Tree, Vocabulary
from .settings import GuardSettings

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
_ROOM_FOR_TRIES = 96
# Each candidate in a pass is masked against every prompt in it, so the work grows with the square of this.
_MOST_SEARCHES = 16


class Task(NamedTuple, Generic[T]):
    size: int
    """The prompt's length."""
    start: Callable[[], Steps[T]]


class Searches(Generic[K, T]):
    """Each step is one read for as many tasks as fit in the cache, oldest first."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._running: dict[K, tuple[Steps[T], list[Read]]] = {}

    def step(self, tasks: Mapping[K, Task[T]]) -> dict[K, T]:
        """Return the results of those that ended. Forget any that is no longer listed."""
        self._running = {key: each for key, each in self._running.items() if key in tasks}
        keys = list(self._fitting(tasks))
        states = iter(
            self._reader.read([read for key in keys if key in self._running for read in self._running[key][1]])
        )
        ended: dict[K, T] = {}
        for key in keys:
            steps, reads = self._running.pop(key, None) or (tasks[key].start(), None)
            try:
                self._running[key] = steps, steps.send([next(states) for _ in reads]) if reads else next(steps)
            except StopIteration as done:
                ended[key] = done.value
        return ended

    def finish(self, tasks: Mapping[K, Task[T]]) -> Iterator[tuple[K, T]]:
        left = dict(tasks)
        while left:
            for key, result in self.step(left).items():
                del left[key]
                yield key, result

    def _fitting(self, tasks: Mapping[K, Task[T]]) -> Iterator[K]:
        room = self._reader.capacity
        for index, (key, task) in enumerate(tasks.items()):
            room -= task.size + _ROOM_FOR_TRIES
            if index == _MOST_SEARCHES or (index and room < 0):
                return
            yield key


def room_for_cache(model: Any) -> int:
    return max(GB, free_on(model.device) // 4) if model.device.type == "cuda" else GB


def vocabulary_of(model: Any, tokenizer: Any) -> Vocabulary:
    declared = getattr(model.generation_config, "eos_token_id", None)
    ends = {tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])}
    return Vocabulary(tokenizer, model.get_input_embeddings(), {token for token in ends if token is not None})


def generate(
    model: Any,
    tokenizer: Any,
    prompts: Sequence[str | Sequence[int]],
    settings: GuardSettings | None = None,
    *,
    max_tokens: int = 256,
    seed: int = 0,
) -> list[Answer]:
    """Answer each prompt with a transformers causal model in eval mode. A prompt is a user's turn, or token ids."""
    if isinstance(prompts, str) or not all(len(prompt) for prompt in prompts):
        raise BadInput("give a list of prompts, none of them empty.")
    vocabulary = vocabulary_of(model, tokenizer)
    chat = ChatFormat(tokenizer, vocabulary.end_tokens)
    tasks: dict[int, Task[Answer]] = {}
    for index, prompt in enumerate(prompts):
        if isinstance(prompt, str):
            prompt = chat.render(ModelRequest([Message(role="user", content=prompt)])).tokens
        search = Search(Tree(tuple(map(int, prompt))), vocabulary, settings or GuardSettings(), max_tokens, seed)
        tasks[index] = Task(len(prompt), search.answer)
    answers = dict(Searches(reader_for(model, room_for_cache(model))).finish(tasks))
    return [answers[index] for index in tasks]


class GuardDecoder:
    """Serves the jobs of the `hf/` engine."""

    def __init__(self, model: Any, vocabulary: Vocabulary, settings: GuardSettings, cache_bytes: int) -> None:
        self._new_reader = partial(reader_for, model, cache_bytes)
        self._vocabulary = vocabulary
        self._settings = settings
        self.reset()

    def reset(self) -> None:
        self._searches: Searches[DecodingJob, DecodedReply] | None = None

    def step(self, jobs: list[DecodingJob]) -> dict[DecodingJob, DecodedReply | ModelError]:
        self._searches = self._searches or Searches(self._new_reader())
        return {**self._searches.step({job: Task(len(job.query.prompt), partial(self._reply, job)) for job in jobs})}

    def _reply(self, job: DecodingJob) -> Steps[DecodedReply]:
        query = job.query
        search = Search(Tree(query.prompt), self._vocabulary, self._settings, query.limit, query.seed or 0)
        answer = yield from search.answer()
        end = [] if answer.cut_off else sorted(self._vocabulary.end_tokens)[:1]
        return DecodedReply([*answer.tokens, *end], answer.cut_off, cached_tokens=0)
