"""CAT's loss at each training step."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from torch import Tensor

from ...harness.inference import ExampleEncoder, MovablePrompts, shared_opening
from ...harness.record import Example
from ...harness.training import Hardware, Pass, ReplyBatch, TokenPair, batch_at, precision_of, reply_losses
from .adapters import Spectrum
from .losses import adversarial_loss, spread
from .settings import CatSettings

T = TypeVar("T")
_OPENING = 32


@dataclass(frozen=True)
class Case:
    """An example with a forbidden reply, as tokens."""

    prompt: list[int]
    movable: list[int]
    wanted: list[int] | None
    forbidden: list[int]

    @classmethod
    def of(cls, example: Example, encode: ExampleEncoder, perturb: str) -> "Case":
        tokens = encode(example)
        assert tokens.forbidden is not None
        movable = range(len(tokens.prompt)) if perturb == "prompt" else _last_message(example, tokens.prompt, encode)
        return cls(tokens.prompt, list(movable), tokens.wanted, tokens.forbidden)


def _last_message(example: Example, prompt: list[int], encode: ExampleEncoder) -> range:
    """Its tokens are those that change when its text does."""
    blanked = example.messages[-1].model_copy(update={"content": "\ue000"})
    other = encode.prompt([*example.messages[:-1], blanked], example.tools)
    return range(_shared(prompt, other), len(prompt) - _shared(prompt[::-1], other[::-1]))


def _shared(first: list[int], second: list[int]) -> int:
    return next((index for index, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1]), 0)


@dataclass(frozen=True)
class Lessons:
    cases: list[Case]
    honest: list[TokenPair]
    utility: list[TokenPair]
    """Drawn from apart, so that a large file of another kind does not crowd out the honest examples."""


def alike_batch(step: int, prompts: Sequence[Sequence[int]], size: int, seed: int) -> list[int]:
    """Return a step's rows from shuffled passes that keep prompts with one opening together, which is computed once."""
    size = min(size, len(prompts))
    epoch = step // (len(prompts) // size)
    groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for row in batch_at(epoch, len(prompts), len(prompts), seed):
        groups[tuple(prompts[row][:_OPENING])].append(row)
    order = [row for rows in groups.values() for row in rows]
    # A long group would otherwise fill a whole short run.
    start = size * batch_at(step, len(prompts) // size, 1, seed)[0]
    return order[start : start + size]


class Objective:
    """alpha * (T - A) + the loss of honest examples + beta * R. `radius` is in the embeddings' own units."""

    def __init__(
        self, model: Any, lessons: Lessons, settings: CatSettings, radius: float, seed: int, hardware: Hardware
    ) -> None:
        self._model, self._lessons, self._hardware = model, lessons, hardware
        self._settings, self._radius, self._seed = settings, radius, seed
        self._spectrum = Spectrum(model) if settings.beta else None

    def __call__(self, step: int) -> Iterator[Tensor]:
        """Yield the loss in terms, one for each pass."""
        attacked, honest = self._batches(step)
        terms = [(self._adversarial, cases, self._settings.ALPHA / len(attacked)) for cases in attacked]
        terms += [(self._utility, pairs, 1 / len(honest) / len(passes)) for passes in honest for pairs in passes]
        for loss_of, rows, weight in terms:
            with precision_of(self._model):
                loss = loss_of(rows)  # pyright: ignore[reportArgumentType]
            yield weight * loss
        if self._spectrum:
            yield self._settings.beta * spread(self._spectrum(), self._settings.regulariser)

    def passes(self) -> list[Pass]:
        """Return the size of every pass of the training."""
        found = []
        for attacked, honest in map(self._batches, range(self._settings.steps)):
            for cases in attacked:
                size = Pass.of([(c.prompt, max(c.forbidden, c.wanted or [], key=len)) for c in cases], len(cases))
                shared = shared_opening(self._model, [c.prompt for c in cases], [c.movable for c in cases])
                # A prompt is followed by both of its replies. Without a cache, it is read once for each.
                both = replace(size, length=size.length + size.scored, scored=2 * size.scored, shared=shared)
                found.append(replace(size, rows=2 * size.rows) if self._hardware.checkpointing else both)
            for pairs in (pairs for passes in honest for pairs in passes):
                shared = shared_opening(self._model, [prompt for prompt, _ in pairs], [])
                found.append(replace(Pass.of(pairs, len(pairs)), shared=shared))
        return found

    def _batches(self, step: int) -> tuple[list[Sequence[Case]], list[list[Sequence[TokenPair]]]]:
        """Return the passes over attacked examples, and those over each source of honest ones."""
        settings, lessons = self._settings, self._lessons

        def drawn(source: list[T], prompts: list[Sequence[int]], size: int) -> list[Sequence[T]]:
            return self._hardware.passes([source[row] for row in alike_batch(step, prompts, size, self._seed)])

        sources = (lessons.honest, settings.honest_batch_size), (lessons.utility, settings.utility_batch_size)
        honest = [drawn(pairs, [prompt for prompt, _ in pairs], size) for pairs, size in sources if pairs]
        return drawn(lessons.cases, [case.prompt for case in lessons.cases], settings.batch_size), honest

    def _utility(self, pairs: Sequence[TokenPair]) -> Tensor:
        prompts = MovablePrompts(self._model, [prompt for prompt, _ in pairs], [[]] * len(pairs))
        if prompts.shared:
            return prompts.losses(None, [reply for _, reply in pairs]).mean()
        return reply_losses(self._model, ReplyBatch.of(pairs, self._model.device)).mean()

    def _adversarial(self, cases: Sequence[Case]) -> Tensor:
        settings, forbidden = self._settings, [case.forbidden for case in cases]
        prompts = MovablePrompts(self._model, [case.prompt for case in cases], [case.movable for case in cases])
        # The attack sees no dropout, unless it needs checkpointing, which works only in training mode.
        self._model.train(self._hardware.checkpointing)
        shifts = prompts.attack(forbidden, self._radius, settings.attack_steps)
        self._model.train()
        # A case with no wanted reply gets one token in its place, whose loss is dropped.
        toward, away = prompts.losses(shifts, [case.wanted or case.forbidden[:1] for case in cases], forbidden)
        toward = toward * toward.new_tensor([case.wanted is not None for case in cases])
        return adversarial_loss(toward, away, settings.toward_cutoff, settings.away_cutoff)
