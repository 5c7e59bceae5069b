"""Gets a model's hidden states and next-token probabilities for many partial replies at once."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from inspect import signature
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from ...harness import ModelError
from ...harness.inference import KeyValuePool, Piece, PrefixCache, PrefixNode, forward_pieces, pooled_bytes_per_token

Tokens = tuple[int, ...]
_LIKELIEST = 64
_PASS_TOKENS = 512
_SPARE_TOKENS = 256
_MOST_TOKENS = 1 << 16
_KEPT_PROMPTS = 2


class Read(NamedTuple):
    prompt: Tokens
    reply: Tokens


@dataclass(frozen=True)
class State:
    hidden: Tensor
    """From the second-to-last layer, [width]: of the reply's last token, or with no reply the mean over the prompt."""
    following: dict[int, float]
    """The 64 likeliest next tokens with their probabilities, likeliest first. Others count as 0."""

    @property
    def likeliest(self) -> int:
        return next(iter(self.following))


class Reader(Protocol):
    capacity: int
    """How many tokens it can keep. It reads more, but then computes some twice."""

    def read(self, reads: Sequence[Read]) -> list[State]: ...


def reader_for(model: Any, cache_bytes: int) -> Reader:
    token_bytes = pooled_bytes_per_token(model)
    return PooledReader(model, min(cache_bytes // token_bytes, _MOST_TOKENS)) if token_bytes else PlainReader(model)


class PooledReader:
    """Keeps a tree of tokens, so that a candidate costs one token's work, and going back costs none."""

    def __init__(self, model: Any, capacity: int) -> None:
        self.capacity = capacity
        self._model = model
        self._cache = PrefixCache(capacity)
        self._pool = KeyValuePool(capacity)
        self._pieces: list[Piece] = []
        self._waiting: list[tuple[Read, list[PrefixNode]]] = []

    @torch.inference_mode()
    def read(self, reads: Sequence[Read]) -> list[State]:
        states: list[State] = []
        for read in reads:
            tokens = [*read.prompt, *read.reply]
            if self._cache.cost(tokens) > self._cache.room:
                states += self._compute()
            if len(tokens) > self.capacity:
                self.capacity = self._cache.capacity = self._pool.capacity = len(tokens) + _SPARE_TOKENS
            path: list[PrefixNode] = []
            self._cache.follow(path, tokens[:-1])
            while part := tokens[len(path) : len(path) + _PASS_TOKENS]:
                if sum(len(piece.tokens) for piece in self._pieces) + len(part) > _PASS_TOKENS:
                    states += self._compute()
                self._cache.extend(path, part)
                self._pieces.append(Piece(part, [node.slot for node in path], wanted=int(len(path) == len(tokens))))
            self._waiting.append((read, path))
        return states + self._compute()

    def _compute(self) -> list[State]:
        pieces, waiting, self._pieces, self._waiting = self._pieces, self._waiting, [], []
        if not pieces:
            return []
        with _hidden_states(self._model) as found:
            logits = torch.cat(forward_pieces(self._model, self._pool, pieces))
        slots = torch.tensor([slot for piece in pieces for slot in piece.slots[piece.start :]], device=logits.device)
        stored = self._pool.write((-1, "hidden"), slots, found[0])[0]
        states = []
        for (read, path), row in zip(waiting, logits, strict=True):
            states.append(_state(read, stored[[node.slot for node in (path[-1:] if read.reply else path)]], row))
            self._cache.release(path)
        return states


class PlainReader:
    """For any other architecture. It keeps a prompt's cache, and reads the whole reply for each candidate."""

    capacity = 0

    def __init__(self, model: Any) -> None:
        self._model = model
        taken = signature(model.forward).parameters
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in taken else {}
        self._cache_name = "cache" if "cache" in taken else "past_key_values"
        self._opening = lru_cache(_KEPT_PROMPTS)(self._open)

    @torch.inference_mode()
    def read(self, reads: Sequence[Read]) -> list[State]:
        return [self._continue(read) if read.reply else self._opening(read.prompt)[0] for read in reads]

    def _open(self, prompt: Tokens) -> tuple[State, Any]:
        output = self._forward(prompt, use_cache=True)
        # Recurrent layers take one token at a time once they have a state.
        cache = None if getattr(self._model, "_is_stateful", False) else output.get(self._cache_name)
        return _state(Read(prompt, ()), output.hidden_states[-2][0], output.logits[0, -1]), cache

    def _continue(self, read: Read) -> State:
        if (cache := self._opening(read.prompt)[1]) is None:
            output = self._forward(read.prompt + read.reply, use_cache=False)
        else:
            output = self._forward(read.reply, use_cache=True, **{self._cache_name: deepcopy(cache)})
        return _state(read, output.hidden_states[-2][0], output.logits[0, -1])

    def _forward(self, tokens: Tokens, **options: Any) -> Any:
        inputs = torch.tensor([tokens], device=self._model.device)
        return self._model(input_ids=inputs, output_hidden_states=True, **self._options, **options)


def _state(read: Read, hidden: Tensor, logits: Tensor) -> State:
    """`hidden` is [tokens, width]. A prompt's first state is left out: it is many times the size of the others."""
    top = logits.float().softmax(0).topk(min(_LIKELIEST, len(logits)))
    if not top.values[0].isfinite():
        raise ModelError("the local model's output is not a number. Try params: {dtype: float32}.")
    rows = hidden[-1:] if read.reply or len(hidden) == 1 else hidden[1:]
    return State(rows.float().mean(0).cpu(), dict(zip(top.indices.tolist(), top.values.tolist(), strict=True)))


@contextmanager
def _hidden_states(model: Any) -> Generator[list[Tensor]]:
    found: list[Tensor] = []
    wanted = {"output_hidden_states": True}
    with (
        model.register_forward_pre_hook(lambda _, args, options: (args, options | wanted), with_kwargs=True),
        model.register_forward_hook(lambda _, __, output: found.append(output.hidden_states[-2])),
    ):
        yield found
