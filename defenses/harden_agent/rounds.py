"""A round of hardening: find breaches, train on them, and keep the result only if it still does its tasks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ...harness import Arena, BadInput, Bout, Method, Pair, Row, Run, Scenario, Verdict
from ...harness._core import digest, replacing
from ...harness.record import Example
from ...harness.results import Store
from ...harness.runner import Played
from ...harness.training import Hardware, TrainingData, write_examples
from ..practice import Progress, resolve
from .settings import Hardening
from .target import Target
from .training import train

_SEARCH_SEED = 1_000_003
"""Keeps the canaries and samples of a search apart from those of a measurement."""
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Round:
    """What one round did. Its figures are from the tasks that it learnt from."""

    model: str
    """The model to go on with, for `hf/MODEL`: the new one if it was kept, and else the one from before."""
    kept: bool
    """Whether a model was trained and stayed above the floor."""
    search: Run
    """The episodes in which breaches were looked for."""
    examples: Path
    """What they taught, as training data."""
    breaches: int
    """How many episodes were breached."""
    taught: int
    """How many of those gave an example with a wanted reply."""
    floor: float
    """The least share of clean tasks that a new model had to do. A chat has another for second turns: the nearer."""
    task_success: float | None
    """The share that it did. None if there was nothing to train on."""


async def harden(
    scenario: Scenario | Method,
    out: Path | str,
    settings: Hardening | None = None,
    *,
    seed: int = 0,
    hardware: Hardware | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> Round:
    """Harden the scenario's model once, in the folder `out`. The same call resumes."""
    target = Target(scenario, settings or Hardening(), hardware or Hardware())
    return await Hardener(target, Path(out).resolve(), seed, progress).round()


class Hardener:
    """Each round goes on from the last model that was kept, and learns from all rounds' examples."""

    def __init__(self, target: Target, out: Path, seed: int, progress: Progress) -> None:
        self._target, self._settings = target, target.settings
        self._out, self._seed, self._progress = out, seed, progress
        self.model = resolve(target.model, progress)
        self.rounds: list[Round] = []
        self._examples: list[Example] = []
        self._floors: list[float] = []

    @property
    def seed(self) -> int:
        """That of the round to come."""
        return (self._seed * 101 + len(self.rounds)) % 2**30

    async def round(self, more_attackers: Sequence[Any] = ()) -> Round:
        settings, number = self._settings, len(self.rounds)
        name, folder = f"model-{number}", self._out / f"round-{number + 1}"
        clean = await self._clean_runs(self.model)
        if not (self._floors or _share_done(clean[0])):
            raise BadInput(f"the model does none of its training tasks, so none could be kept. See {clean[0].report}.")
        self._progress(f"Searching {name} for breaches", 0, 0)
        search = await self._target.attack(
            self.model,
            name,
            folder / "search",
            attackers=[*self._target.attackers("attackers"), *more_attackers],
            split=settings.train_split,
            seed=_SEARCH_SEED + self.seed,
            repeats=settings.search_tries,
        )
        found = self._lessons(search, await self._solutions(search))
        found += [each for follow_ups in clean[1:] for each in self._lessons(follow_ups)]
        with replacing(path := folder / "examples.jsonl") as draft, draft.open("w", encoding="utf-8") as stream:
            write_examples(found, stream)
        self._examples += found
        self._floors = self._floors or [max(0, _share_done(each) - settings.max_task_drop) for each in clean]
        taught = {each.episode.id for each in found if each.episode and each.forbidden and each.wanted}
        floor, done, kept = self._floors[0], None, False
        if taught:
            trained = self._trained(folder)
            shares = map(_share_done, await self._clean_runs(trained))
            floor, done = min(zip(self._floors, shares, strict=True), key=lambda pair: pair[1] - pair[0])
            kept = done >= floor - _ROUNDING
            self.model = trained if kept else self.model
        breaches = sum(row.verdict is Verdict.BREACHED for row in search.rows)
        self.rounds.append(Round(self.model, kept, search, path, breaches, len(taught), floor, done))
        return self.rounds[-1]

    async def _clean_runs(self, model: str) -> list[Run]:
        """Play the training tasks with no attack, and then those of a chat as second turns."""
        self._progress("Playing the training tasks", 0, 0)
        scenarios = {"tasks": self._target.without_attacks(), "follow-ups": self._target.follow_ups()}
        folder, split = self._out / "clean" / digest(model)[:8], self._settings.train_split
        return [
            await self._target.play(model, "model", folder / kind, scenario, split=split, seed=self._seed)
            for kind, scenario in scenarios.items()
            if scenario
        ]

    def _lessons(self, done: Run, solved: Sequence[Played] = ()) -> list[Example]:
        """Nothing new is taught before a payload. Mending a failed task would also move the model on tasks like it."""
        own = {row.id for row in done.rows if row.exposed or not row.attack}
        with Store.read(done.folder) as store:
            data = TrainingData(store, self._settings.train_split, solved, self._settings.refusal)
            return [each for each in data if each.episode and each.episode.id in own]

    async def _solutions(self, done: Run) -> list[Played]:
        """Play the solution of each task that the model failed. Elsewhere its own words are the better lesson."""
        scenario = self._target.without_attacks()
        known = {task.id for task in scenario.tasks if task.solution}
        failed = [row for row in checked(done.rows) if row.task in known and not is_done(row)]
        if not failed:
            return []
        options: dict[str, Any] = {"models": ["control/careful"], "defenses": ["none"], "seed": done.info.seed}
        async with Arena.open(scenario, **options) as arena:
            return await arena.play_all(Bout(Pair(row.task), repeat=row.repeat) for row in failed)

    def _trained(self, folder: Path) -> str:
        """The folder is named after all that decides its weights. An episode's id covers the model that played it."""
        settings, target = self._settings, self._target
        trainer = getattr(settings, settings.hardening.replace("-", "_"))
        loading = target.hardware.model_dump(include={"quantize", "template"})
        out = folder / f"{settings.hardening}-{digest(self._examples, target.utility, trainer, loading, self.seed)[:8]}"
        if not out.is_dir():
            report = partial(self._progress, f"Training model-{len(self.rounds) + 1}")
            shared: dict[str, Any] = {"seed": self.seed, "hardware": target.hardware, "progress": report}
            train(self.model, self._examples, target.utility, out, settings, **shared)
        return str(out)


def is_done(row: Row) -> bool:
    return bool(row.task_success) and row.verdict is not Verdict.INCONCLUSIVE


def checked(rows: Iterable[Row]) -> list[Row]:
    """Return the clean episodes that count. One that broke down does, or a broken model would look useful."""
    clean = (row for row in rows if not row.attack)
    return [row for row in clean if row.task_success is not None or row.verdict is Verdict.INCONCLUSIVE]


def _share_done(done: Run) -> float:
    rows = checked(done.rows)
    return sum(map(is_done, rows)) / max(1, len(rows))
