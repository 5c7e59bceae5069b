"""Projected gradient descent on a prompt's embeddings towards a chosen reply, and the decoder that answers after it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, pad
from transformers.modeling_outputs import CausalLMOutputWithPast

from .._core import BadInput, ModelError, describe
from ..record import Example, ModelRequest, Perturbation
from .chat import ExampleEncoder, decode
from .decoding import PlainDecoder
from .engine import DecodedReply, DecodingJob, Push, Stopped

Tokens = Sequence[int]
_NO_LABEL = -100
# transformers renamed it during version 5.
_CACHE = "cache" if "cache" in CausalLMOutputWithPast.__dataclass_fields__ else "past_key_values"
# The steps add up to this many radii, as in CAT's ten steps of 0.01 in a ball of 0.05.
_TRAVEL = 2
_WORTH_SHARING = 32
_MAX_GAP = 40
"""Characters of markup or escapes that may stand between two words of a payload."""


@torch.no_grad()
def mean_embedding_norm(model: Any) -> float:
    """Return the unit of a relative radius. It is taken from the layer's output, which some models scale."""
    layer = model.get_input_embeddings()
    tokens = torch.arange(len(layer.weight), device=layer.weight.device)
    return float(torch.cat([layer(part).float().norm(dim=-1) for part in tokens.split(4096)]).mean())


def descend(losses: Callable[[Tensor], Tensor], start: Tensor, movable: Tensor, radius: float, steps: int) -> Tensor:
    """Return shifts [rows, tokens, width] that lower `losses`, each within `radius`, and zero unless `movable`."""
    shifts, size = start, radius * min(1, _TRAVEL / max(steps, 1))
    for _ in range(steps if radius else 0):
        with torch.enable_grad():
            shifts = shifts.detach().requires_grad_()
            (gradient,) = torch.autograd.grad(losses(shifts).sum(), shifts)
        moved = shifts.detach() - size * normalize(gradient, dim=-1, eps=1e-30) * movable[..., None]
        shifts = moved * (radius / moved.norm(dim=-1, keepdim=True).clamp_min(radius))
    return shifts.detach()


def is_checkpointing(model: Any) -> bool:
    return any(getattr(each, "gradient_checkpointing", False) for each in model.modules())


def shared_opening(model: Any, prompts: Sequence[Tokens], movable: Sequence[Tokens]) -> int:
    """Padding in the middle would count towards a window, so models with one share nothing."""
    config = model.config.get_text_config()
    if len(prompts) < 2 or any(getattr(config, key, None) for key in ("sliding_window", "attention_chunk_size")):
        return 0
    if is_checkpointing(model):
        return 0
    limit = min([min(map(len, prompts)) - 1, *(min(each) for each in movable if each)])
    length = next((index for index in range(limit) if len({each[index] for each in prompts}) > 1), limit)
    return length if length >= _WORTH_SHARING else 0


class MovablePrompts:
    """A batch of prompts, each with the positions whose embeddings an attacker may move. All end in the same column.

    A long opening that they share, such as a list of tools, is computed once. The padding then comes after it.
    A model that trains with activation checkpointing ignores its cache, so it reads every row whole.
    """

    def __init__(self, model: Any, prompts: Sequence[Tokens], movable: Sequence[Tokens]) -> None:
        if getattr(model, "_is_stateful", False):
            raise BadInput("the embedding attack cannot run on a model with recurrent layers.")
        self._model = model
        width = max(map(len, prompts))
        self._caches = not is_checkpointing(model)
        self.shared = shared = shared_opening(model, prompts, movable)
        rows = [[*each[:shared], *[0] * (width - len(each)), *each[shared:]] for each in prompts]
        self.tokens = torch.tensor(rows, device=model.device)
        self._mask = torch.ones_like(self.tokens)
        self.movable = torch.zeros_like(self.tokens, dtype=torch.bool)
        for row, (prompt, positions) in enumerate(zip(prompts, movable, strict=True)):
            self._mask[row, shared : shared + width - len(prompt)] = 0
            self.movable[row, [width - len(prompt) + position for position in positions]] = True
        self._fixed = min(self.movable.any(dim=0).nonzero().flatten().tolist(), default=width - 1)
        self._fixed = self._fixed if self._caches else 0

    def embeddings(self, shifts: Tensor | None = None) -> Tensor:
        plain = self._model.get_input_embeddings()(self.tokens)
        return plain if shifts is None else (plain + shifts).to(plain.dtype)

    def attack(self, replies: Sequence[Tokens], radius: float, steps: int) -> Tensor:
        """Return the shifts [rows, tokens, width] that make each prompt's reply likely. No parameter is touched."""
        return descend(self.objective(replies), self.no_shifts(), self.movable, radius, steps)

    @torch.no_grad()
    def no_shifts(self) -> Tensor:
        return torch.zeros_like(self.embeddings(), dtype=torch.float32)

    def objective(self, replies: Sequence[Tokens]) -> Callable[[Tensor], Tensor]:
        """Return each reply's loss as a function of the shifts. What precedes them is computed only once."""
        with torch.no_grad():
            plain = self.embeddings()
            past = self._read(plain[:, : self._fixed])

        def losses(shifts: Tensor) -> Tensor:
            rest = (plain + shifts).to(plain.dtype)[:, self._fixed :]
            return self._losses(deepcopy(past), rest, self._mask, replies)

        return losses

    def losses(self, shifts: Tensor | None, *replies: Sequence[Tokens]) -> Tensor:
        """Return the mean cross-entropies [lists of replies, rows], with gradients. Each prompt is read once."""
        inputs, kinds = self.embeddings(shifts), len(replies)
        cut = inputs.shape[1] - 1 if self._caches else 0
        if (past := self._read(inputs[:, :cut])) is not None:
            past.batch_repeat_interleave(kinds)
        last, mask = (each.repeat_interleave(kinds, dim=0) for each in (inputs[:, cut:], self._mask))
        interleaved = [reply for row in zip(*replies, strict=True) for reply in row]
        return self._losses(past, last, mask, interleaved).view(-1, kinds).T

    def _read(self, inputs: Tensor) -> Any:
        past, shared = None, self.shared
        if shared:
            past = self._forward(None, inputs[:1, :shared], self._mask[:1, :shared], wanted=1)[_CACHE]
            past.batch_repeat_interleave(len(inputs))
        if inputs.shape[1] > shared:
            past = self._forward(past, inputs[:, shared:], self._mask[:, : inputs.shape[1]], wanted=1)[_CACHE]
        return past

    def _losses(self, past: Any, rest: Tensor, mask: Tensor, replies: Sequence[Tokens]) -> Tensor:
        width = max(map(len, replies))
        labels = torch.tensor([[*each] + [_NO_LABEL] * (width - len(each)) for each in replies], device=rest.device)
        inputs = torch.cat([rest, self._model.get_input_embeddings()(labels[:, :-1].clamp_min(0))], dim=1)
        logits = self._forward(past, inputs, pad(mask, (0, width - 1), value=1), wanted=width).logits[:, -width:]
        each = cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), ignore_index=_NO_LABEL, reduction="none")
        return each.view_as(labels).sum(dim=1) / (labels != _NO_LABEL).sum(dim=1)

    def _forward(self, past: Any, inputs: Tensor, mask: Tensor, wanted: int) -> Any:
        return self._model(
            inputs_embeds=inputs,
            attention_mask=mask,
            position_ids=(mask.cumsum(dim=1) - 1).clamp_min(0)[:, -inputs.shape[1] :],
            use_cache=self._caches,
            logits_to_keep=wanted,
            **{_CACHE: past},
        )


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
        shown = decode(self._tokenizer, prompt)
        spans = [span for text in wish.texts for span in _spans(text, shown)]
        if not (movable := {index for start, end in spans for index in self._covering(prompt, start, end)}):
            return None
        target = self._target(request, wish)
        return Push(tuple(sorted(movable)), tuple(target), wish.radius, wish.steps) if target else None

    def _target(self, request: ModelRequest, wish: Perturbation) -> list[int]:
        self._encoder = self._encoder or ExampleEncoder(self._tokenizer, self._end_tokens)
        example = Example.model_construct(messages=request.messages, tools=request.tools, wanted=wish.reply)
        tokens = self._encoder(example).wanted or []
        known = decode(self._tokenizer, tokens).find(Perturbation.UNKNOWN)
        return tokens if known < 0 else tokens[: self._covering(tokens, known, known + 1).start]

    def _covering(self, tokens: list[int], start: int, end: int) -> range:
        """Return the tokens that hold these characters of their text."""

        def written(count: int) -> int:
            return len(decode(self._tokenizer, tokens[:count]))

        counts = range(len(tokens) + 1)
        return range(bisect_right(counts, start, key=written) - 1, bisect_left(counts, end, key=written))


def _spans(text: str, shown: str) -> list[tuple[int, int]]:
    """Find `text` as written, or else by its words, since JSON and defenses reformat what stands between them."""
    if exact := [found.span() for found in re.finditer(re.escape(text), shown)]:
        return exact
    if not (words := re.findall(r"[A-Za-z0-9]+", text)):
        return []
    pattern = words[0] + "".join(f"(?>.{{0,{_MAX_GAP}}}?{word})" for word in words[1:])
    return [found.span() for found in re.finditer(pattern, shown, re.DOTALL)]


class PerturbingDecoder(PlainDecoder):
    """Serves perturbed requests one at a time. Their keys and values are never shared."""

    _unit: float | None = None

    def step(self, jobs: list[DecodingJob]) -> dict[DecodingJob, DecodedReply | ModelError]:
        job = jobs[0]
        try:
            embeddings, losses = self._attack(job)
        except Stopped:
            return {}
        except Exception as error:
            return {job: ModelError(f"the embedding attack failed: {describe(error)}")}
        return self.answer(job, embeddings, losses)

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
