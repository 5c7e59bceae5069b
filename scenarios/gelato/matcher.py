"""Trains a matcher on solved pairs, and finds edit paths with it."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from ...harness import BadInput
from ...harness.training import StepReport, cosine_schedule, fit, load_tensors, save_tensors, silent
from .graphs import EditPath, Graph, inverse, path_from_smaller
from .network import Network
from .settings import Training
from .states import Pair, States, Vocabulary, best_paths, chunks, complete, ranked
from .targets import partial, targets

_KIND = "gelato matcher"
_SAME_SCORE = 1e-3
_VALIDATIONS = 5


@dataclass(frozen=True)
class Example:
    """A pair with a cheap edit path, at best the cheapest."""

    source: Graph
    target: Graph
    path: EditPath


class Matcher:
    def __init__(self, vocabulary: Vocabulary, settings: Training) -> None:
        self._vocabulary, self._settings = vocabulary, settings
        self.network = Network(len(vocabulary.nodes), len(vocabulary.edges), settings.width, settings.layers)

    @property
    def _device(self) -> torch.device:
        return self.network.embed.weight.device

    @classmethod
    def train(
        cls,
        examples: Sequence[Example],
        settings: Training | None = None,
        *,
        validation: Sequence[Example] = (),
        seed: int = 0,
        device: torch.device | str = "cpu",
        report: StepReport = silent,
        checkpoint: Path | None = None,
    ) -> Self:
        """With `validation`, return the weights that did best on it, of five that are tried along the way."""
        if not examples:
            raise BadInput("a matcher needs at least one solved pair to learn from.")
        torch.manual_seed(seed)
        matcher = cls(Vocabulary().extended(_pairs(examples)), settings or Training())
        matcher.network.to(device)
        matcher._fit(_solved(examples, matcher._vocabulary), validation, report, checkpoint)
        return matcher

    def _fit(self, solved: States, validation: Sequence[Example], report: StepReport, checkpoint: Path | None) -> None:
        settings, best = self._settings, _Best(self.network)
        stops = {settings.steps * part // _VALIDATIONS for part in range(1, _VALIDATIONS)} - {0}

        def loss_at(step: int) -> Tensor:
            if validation and step in stops:
                best.offer(self._error(validation))
            self.network.train()
            batch = solved[torch.randint(len(solved), (settings.batch_size,))].to(self._device)
            states = partial(batch)
            return _loss(self.network(states), *targets(states, batch, settings.symmetry))

        optimizer = torch.optim.AdamW(self.network.parameters(), settings.learning_rate, weight_decay=0, fused=True)
        fit(best, loss_at, settings.steps, optimizer, schedule=cosine_schedule, report=report, checkpoint=checkpoint)
        if validation:
            best.offer(self._error(validation))
            self.network.load_state_dict(best.kept.state_dict())

    def _error(self, examples: Sequence[Example]) -> float:
        found = zip(self.match(_pairs(examples), 1), examples, strict=True)
        return sum((path.cost - each.path.cost) / max(1, each.path.cost) for path, each in found)

    @torch.no_grad()
    def match(self, pairs: Sequence[Pair], restarts: int = 32) -> list[EditPath]:
        """Complete each of the `restarts` best first matches greedily, and return each pair's cheapest path."""
        self.network.eval()
        paths: list[EditPath] = []
        for chunk in chunks(pairs, restarts):
            empty = States.of(chunk, self._vocabulary).to(self._device)
            owners, moves = _first_moves(ranked(empty, self.network), restarts)
            paths += best_paths(chunk, owners, complete(empty[owners].moved(moves), self.network))
        return paths

    @torch.no_grad()
    def match_at_once(self, pairs: Sequence[Pair]) -> list[EditPath]:
        """The ablation: assign all nodes from the first scores, which never see a match."""
        self.network.eval()
        paths: list[EditPath] = []
        for chunk in chunks(pairs, 1):
            scores = self.network(States.of(chunk, self._vocabulary).to(self._device)).cpu()
            for pair, each in zip(chunk, scores, strict=True):
                rows, columns = sorted(map(len, pair))
                matching = linear_sum_assignment(each[:rows, :columns].numpy(), maximize=True)[1]
                paths.append(path_from_smaller(*pair, matching.tolist()))
        return paths

    def save(self, path: Path | str) -> None:
        labels = {"nodes": self._vocabulary.nodes, "edges": self._vocabulary.edges}
        save_tensors(path, _KIND, self.network.state_dict(), labels | {"training": self._settings.model_dump()})

    @classmethod
    def load(cls, path: Path | str, device: torch.device | str = "cpu") -> Self:
        tensors, stored = load_tensors(path, _KIND)
        matcher = cls(Vocabulary(tuple(stored["nodes"]), tuple(stored["edges"])), Training.parse(stored["training"]))
        matcher.network.to(device).load_state_dict(tensors)
        return matcher


class _Best(nn.Module):
    """Holds the best weights beside the live ones, so that a checkpoint has both."""

    error: Tensor

    def __init__(self, live: nn.Module) -> None:
        super().__init__()
        self.live, self.kept = live, deepcopy(live)
        self.register_buffer("error", torch.tensor(torch.inf, dtype=torch.float64))

    def offer(self, error: float) -> None:
        if error <= self.error:
            self.error.fill_(error)
            self.kept.load_state_dict(self.live.state_dict())


def _pairs(examples: Sequence[Example]) -> list[Pair]:
    return [(each.source, each.target) for each in examples]


def _solved(examples: Sequence[Example], vocabulary: Vocabulary) -> States:
    empty = States.of(_pairs(examples), vocabulary)
    rows = []
    for each in examples:
        swapped = len(each.source) > len(each.target)
        matching = inverse(each.path.matching, len(each.target)) if swapped else each.path.matching
        rows.append([-1 if to is None else to for to in matching] + [-1] * (empty.size - len(matching)))
    return replace(empty, matching=torch.tensor(rows))


def _loss(logits: Tensor, right: Tensor, wrong: Tensor) -> Tensor:
    weight = wrong.sum().clamp(min=1) / right.sum().clamp(min=1)
    counted = right | wrong
    return nn.functional.binary_cross_entropy_with_logits(logits[counted], right[counted].float(), pos_weight=weight)


def _first_moves(scores: Tensor, restarts: int) -> tuple[Tensor, Tensor]:
    """Return the rows and moves of each row's best scores. Moves that score alike are mirror images, so one is kept."""
    values, moves = scores.sort(dim=1, descending=True, stable=True)
    gaps = -values.diff(dim=1, prepend=torch.full_like(values[:, :1], torch.inf))
    distinct = (gaps > _SAME_SCORE) & values.isfinite()
    chosen = distinct & (distinct.cumsum(1) <= restarts)
    return chosen.nonzero()[:, 0], moves[chosen]
