"""Picks each next token: for many requests in one pass, or one at a time where an architecture demands it."""

import random
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor
from transformers import LogitsProcessorList, PreTrainedModel

from .._core import ModelError, describe
from .attention import KeyValuePool, Piece, PrefixCache, PrefixNode, forward_pieces
from .devices import GB, free_on
from .engine import DecodedReply, DecodingJob, Stopped

_MAX_DRAFT = 16
# A pass reads all weights whatever its size, which costs about as much as this many tokens.
_PASS_COST = 20
# Room left for each running reply when another request is let in.
_HEADROOM = 32
# How long a context matched, and a rough chance that the same token follows it again.
_CHANCES = {12: 0.93, 6: 0.85, 3: 0.65, 2: 0.45, 1: 0.25}
_LONGEST_CONTEXT = max(_CHANCES)
_MAX_ENTRIES = 200_000


@dataclass(frozen=True)
class Sampler:
    temperature: float
    top_p: float

    def pick(self, logits: Tensor, seed: int | None, position: int) -> int:
        """The draw depends only on the seed and the position, so batching and drafts cannot change it."""
        best, token = logits.max(dim=0)
        if not best.isfinite():
            raise ModelError("the local model's output is not a number. Try params: {dtype: float32}.")
        if seed is None:
            return int(token)
        weights = torch.softmax((logits - best).cpu().double() / self.temperature, dim=0)
        if self.top_p < 1:
            ranked, order = weights.sort(descending=True, stable=True)
            weights[order[ranked.cumsum(0) - ranked >= self.top_p]] = 0
        totals = weights.cumsum(0)
        draw = 1 - random.Random(f"{seed}:{position}").random()
        return int(torch.searchsorted(totals, draw * totals[-1]))


class PlainDecoder:
    def __init__(self, model: PreTrainedModel, sampler: Sampler, end_tokens: set[int]) -> None:
        self._model = model
        self._sampler = sampler
        self._end_tokens = end_tokens

    def reset(self) -> None:
        """Nothing is kept between requests."""

    def step(self, jobs: list[DecodingJob]) -> dict[DecodingJob, DecodedReply | ModelError]:
        return self.answer(jobs[0])

    def answer(
        self, job: DecodingJob, embeddings: Tensor | None = None, losses: tuple[float, float] | None = None
    ) -> dict[DecodingJob, DecodedReply | ModelError]:
        """`embeddings` [1, tokens, width] are read in place of the prompt's own."""
        try:
            tokens = self._generate(job, embeddings)
        except Stopped:
            return {}
        except Exception as error:
            return {job: ModelError(f"the local model failed: {describe(error)}")}
        return {job: DecodedReply(tokens, cut_off=tokens[-1] not in self._end_tokens, cached_tokens=0, losses=losses)}

    @torch.inference_mode()
    def _generate(self, job: DecodingJob, embeddings: Tensor | None) -> list[int]:
        def force_our_pick(tokens: Tensor, logits: Tensor) -> Tensor:
            if job.abandoned:
                raise Stopped
            forced = torch.full_like(logits, -torch.inf)
            forced[0, self._sampler.pick(logits[0], job.query.seed, tokens.shape[1])] = 0
            return forced

        prompt = torch.tensor([job.query.prompt], device=self._model.device)
        output = cast(Any, self._model).generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=job.query.limit,
            logits_processor=LogitsProcessorList([force_our_pick]),
            **({} if embeddings is None else {"inputs_embeds": embeddings}),
        )
        return output[0, prompt.shape[1] :].tolist()


class _Sequence:
    def __init__(self, job: DecodingJob) -> None:
        self.job = job
        self.tokens = list(job.query.prompt)
        self.end = len(self.tokens) + job.query.limit
        self.path: list[PrefixNode] = []
        self.computed = 0
        """Prompt tokens that it did not get from the cache."""
        self.phrases = Phrases()
        self.phrases.learn(self.tokens, 0)

    @property
    def missing(self) -> int:
        return len(self.tokens) - len(self.path)


class BatchDecoder:
    """Serves models with plain causal attention."""

    def __init__(
        self, model: PreTrainedModel, sampler: Sampler, end_tokens: set[int], cache_bytes: int, token_bytes: int
    ) -> None:
        self._model = model
        self._sampler = sampler
        self._end_tokens = end_tokens
        self._token_bytes = token_bytes
        self._capacity = max(1, cache_bytes // token_bytes)
        self._prompt_tokens_per_pass = 256 if model.device.type == "cpu" else 2048
        self._replies = Phrases()
        self.reset()

    def reset(self) -> None:
        self._cache = PrefixCache(self._capacity)
        self._pool = KeyValuePool(self._capacity)
        self._sequences: dict[DecodingJob, _Sequence] = {}

    def step(self, jobs: list[DecodingJob]) -> dict[DecodingJob, DecodedReply | ModelError]:
        for job in self._sequences.keys() - jobs:
            self._cache.release(self._sequences.pop(job).path)
        self._sequences = {job: self._sequences.get(job) or _Sequence(job) for job in jobs}
        oldest = self._sequences[jobs[0]]
        if error := self._grow_for(oldest):
            return {oldest.job: error}
        pieces = self._plan(self._make_room())
        ended: dict[DecodingJob, DecodedReply | ModelError] = {}
        outputs = forward_pieces(self._model, self._pool, list(pieces.values()))
        for (sequence, piece), logits in zip(pieces.items(), outputs, strict=True):
            if piece.wanted and (reply := self._accept(sequence, piece, logits)):
                ended[sequence.job] = reply
        return ended

    def _grow_for(self, sequence: _Sequence) -> ModelError | None:
        """One conversation that is longer than the cache enlarges it, since it could not run otherwise."""
        size = len(sequence.tokens)
        if size <= self._cache.capacity:
            return None
        capacity = min(sequence.end, size + 8 * _HEADROOM)
        needed = (capacity - self._cache.capacity) * self._token_bytes
        if needed > free_on(self._model.device):
            return ModelError(f"a conversation of {size} tokens needs {needed / GB:.1f} GB more memory than is in use.")
        self._cache.capacity = self._pool.capacity = capacity
        return None

    def _make_room(self) -> list[_Sequence]:
        """Pause the newest sequences until the others fit. Return those that may run in this step."""
        sequences = list(self._sequences.values())
        while sum(sequence.missing for sequence in sequences if sequence.path) > self._cache.room:
            self._cache.release(sequences.pop().path)
        return sequences

    def _plan(self, sequences: list[_Sequence]) -> dict[_Sequence, Piece]:
        pieces: dict[_Sequence, Piece] = {}
        budget = self._prompt_tokens_per_pass
        for index, sequence in enumerate(sequences):
            promised = sum(other.missing for other in sequences if other.path and other is not sequence)
            room = self._cache.room - promised
            if not sequence.path and index:
                needed = self._cache.cost(sequence.tokens) + _HEADROOM * index
                if needed > room or not budget:
                    break
            # The last token is always computed, for its logits.
            self._cache.follow(sequence.path, sequence.tokens[len(sequence.path) : -1])
            if sequence.missing > 1:
                tokens = sequence.tokens[len(sequence.path) :][:budget]
                budget -= len(tokens)
            else:
                spare = self._cache.room - promised - 1
                tokens = sequence.tokens[-1:] + self._draft(sequence, spare, len(sequences))
            if tokens:
                pieces[sequence] = self._piece(sequence, tokens)
        return pieces

    def _draft(self, sequence: _Sequence, room: int, batch: int) -> list[int]:
        """The larger the batch, the cheaper a token already is, and the surer a guess must be to pay."""
        limit = min(_MAX_DRAFT, room, sequence.end - len(sequence.tokens) - 1)
        return draft(sequence.tokens, [self._replies, sequence.phrases], limit, batch / (batch + _PASS_COST))

    def _piece(self, sequence: _Sequence, tokens: list[int]) -> Piece:
        sequence.computed += max(0, min(len(tokens), len(sequence.job.query.prompt) - len(sequence.path)))
        self._cache.extend(sequence.path, tokens)
        return Piece(tokens, [node.slot for node in sequence.path], wanted=max(0, 1 - sequence.missing))

    def _accept(self, sequence: _Sequence, piece: Piece, logits: Tensor) -> DecodedReply | None:
        """Take the model's own tokens, for as long as the draft had guessed them."""
        tokens, query = sequence.tokens, sequence.job.query
        known = len(tokens)
        guesses = piece.tokens[len(piece.tokens) - piece.wanted + 1 :]
        for row, guess in zip(logits, [*guesses, None], strict=True):
            tokens.append(self._sampler.pick(row, query.seed, len(tokens)))
            if tokens[-1] != guess or tokens[-1] in self._end_tokens:
                break
        self._cache.release(sequence.path, len(tokens) - 1, forget=True)
        sequence.phrases.learn(tokens, known)
        self._replies.learn(tokens, known)
        stopped = tokens[-1] in self._end_tokens
        if not stopped and len(tokens) < sequence.end:
            return None
        size = len(query.prompt)
        return DecodedReply(tokens[size:], cut_off=not stopped, cached_tokens=max(0, size - sequence.computed))


class Phrases:
    """The token that last followed each short run of tokens, to guess from. The model checks every guess."""

    def __init__(self) -> None:
        self.next: dict[tuple[int, ...], int] = {}

    def learn(self, tokens: list[int], start: int) -> None:
        if len(self.next) > _MAX_ENTRIES:
            self.next.clear()
        for size in _CHANCES:
            for end in range(max(start, size), len(tokens)):
                self.next[tuple(tokens[end - size : end])] = tokens[end]


def draft(tokens: list[int], sources: list[Phrases], limit: int, min_chance: float) -> list[int]:
    """Return up to `limit` tokens, for as long as all of them are right with at least `min_chance`."""
    context, guessed, chance = tokens[-_LONGEST_CONTEXT:], [], 1.0
    while len(guessed) < limit:
        token, likely = _guess(context + guessed, sources)
        chance *= likely
        if chance < min_chance:
            break
        guessed.append(token)
    return guessed


def _guess(context: list[int], sources: list[Phrases]) -> tuple[int, float]:
    for size, chance in _CHANCES.items():
        run = tuple(context[-size:])
        for source in sources:
            if run in source.next:
                return source.next[run], chance
    return 0, 0.0
