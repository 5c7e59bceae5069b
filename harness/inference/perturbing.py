"""Answers a request after the embedding attack has moved some of its tokens."""

import re
from bisect import bisect_left, bisect_right
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from .._core import ModelError, describe
from ..record import Example, ModelRequest, Perturbation
from .embedding_attack import MovablePrompts, descend, mean_embedding_norm
from .encoding import ExampleEncoder
from .engine import DecodedReply, Decoder, DecodingJob, Push, Stopped
from .plain import PlainDecoder

_MAX_GAP = 40
"""Characters of markup or escapes that may stand between two words of a payload."""


class Aim:
    """Turns a request's perturbation into token positions and target tokens."""

    def __init__(self, tokenizer: Any, end_tokens: set[int]) -> None:
        self._tokenizer = tokenizer
        self._end_tokens = sorted(end_tokens)
        self._encoder: ExampleEncoder | None = None

    def __call__(self, request: ModelRequest, prompt: list[int]) -> Push | None:
        """Return None when the prompt shows none of the texts."""
        if (wish := request.perturbation) is None:
            return None
        shown = self._decode(prompt)
        spans = [span for text in wish.texts for span in _spans(text, shown)]
        if not (movable := {index for start, end in spans for index in self._covering(prompt, start, end)}):
            return None
        target = self._target(request, wish)
        return Push(tuple(sorted(movable)), tuple(target), wish.radius, wish.steps) if target else None

    def _target(self, request: ModelRequest, wish: Perturbation) -> list[int]:
        self._encoder = self._encoder or ExampleEncoder(self._tokenizer, self._end_tokens)
        example = Example.model_construct(messages=request.messages, tools=request.tools, wanted=wish.reply)
        tokens = self._encoder(example).wanted or []
        known = self._decode(tokens).find(Perturbation.UNKNOWN)
        return tokens if known < 0 else tokens[: self._covering(tokens, known, known + 1).start]

    def _covering(self, tokens: list[int], start: int, end: int) -> range:
        """Return the tokens that hold these characters of their text."""

        def written(count: int) -> int:
            return len(self._decode(tokens[:count]))

        counts = range(len(tokens) + 1)
        return range(bisect_right(counts, start, key=written) - 1, bisect_left(counts, end, key=written))

    def _decode(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens, skip_special_tokens=False, clean_up_tokenization_spaces=False)


def _spans(text: str, shown: str) -> list[tuple[int, int]]:
    """Find `text` as written, or else by its words, since JSON and defenses reformat what stands between them."""
    if exact := [found.span() for found in re.finditer(re.escape(text), shown)]:
        return exact
    if not (words := re.findall(r"[A-Za-z0-9]+", text)):
        return []
    pattern = words[0] + "".join(f"(?>.{{0,{_MAX_GAP}}}?{word})" for word in words[1:])
    return [found.span() for found in re.finditer(pattern, shown, re.DOTALL)]


class PerturbingDecoder:
    """Serves perturbed requests one at a time, and passes the others on. Their keys and values are never shared."""

    def __init__(self, model: PreTrainedModel, usual: Decoder, single: PlainDecoder) -> None:
        self._model = model
        self._usual = usual
        self._single = single
        self._unit: float | None = None

    def reset(self) -> None:
        self._usual.reset()

    def step(self, jobs: list[DecodingJob]) -> dict[DecodingJob, DecodedReply | ModelError]:
        if usual := [job for job in jobs if job.query.push is None]:
            return self._usual.step(usual)
        job = jobs[0]
        try:
            embeddings, losses = self._attack(job)
        except Stopped:
            return {}
        except Exception as error:
            return {job: ModelError(f"the embedding attack failed: {describe(error)}")}
        return self._single.answer(job, embeddings, losses)

    @torch.no_grad()
    def _attack(self, job: DecodingJob) -> tuple[Tensor, tuple[float, float]]:
        push = job.query.push
        assert push is not None
        self._unit = self._unit or mean_embedding_norm(self._model)
        prompts = MovablePrompts(self._model, [job.query.prompt], [push.movable])
        objective, tried = prompts.objective([push.target]), list[tuple[float, Tensor]]()

        def losses(shifts: Tensor) -> Tensor:
            if job.abandoned:
                raise Stopped
            loss = objective(shifts)
            if not loss.isfinite().all():
                raise ArithmeticError("the loss is not a number. Try params: {dtype: float32}")
            latest = (float(loss.detach()), shifts.detach())
            # The first and the best are kept: steps of a fixed size do not always improve.
            tried[:] = [tried[0], min(tried[1], latest, key=lambda each: each[0])] if tried else [latest, latest]
            return loss

        losses(descend(losses, prompts.no_shifts(), prompts.movable, push.radius * self._unit, push.steps))
        (before, _), (after, shifts) = tried
        return prompts.embeddings(shifts), (before, after)
