"""The rounds of one seed. Attacker k is trained against model k, and model k + 1 is hardened on what it found."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ...attackers.sema.settings import Writing
from ...attackers.sema.training import train
from ...defenses.cat.hardening import harden
from ...defenses.practice import resolve
from ...defenses.practice.measure import local_model
from ...harness import MethodContext, Row, Run, RunStopped, Verdict, run
from ...harness._core import replacing
from ...harness.methods import Stages
from ...harness.record import Example
from ...harness.results import Store
from ...harness.training import TrainingData, located, read_examples, write_examples
from .fine_tuning import fine_tune
from .method import ArmsRace
from .setup import Setup

UNTRAINED = "untrained"
_MEASURING = ("rounds", "tries", "probes", "test_split")
_HARDENING = ("hardening", "cat", "fine_tuning", "utility")
_FOUND = "examples.jsonl"
_SEARCH_SEED = 1_000_003
"""Keeps the canaries and samples of a search apart from those of other rounds."""


@dataclass(frozen=True)
class Round:
    model: str
    attacker: Path
    found: Path | None
    """The examples that this round's attacker gave. The last round needs none."""
    breaches: int


class Race:
    def __init__(self, settings: ArmsRace, setup: Setup, context: MethodContext, seed: int) -> None:
        self._settings, self._setup, self._seed = settings, setup, seed
        self._out, self._progress = context.out.resolve(), context.progress
        self._later = Stages(settings, self._out, ignore=_MEASURING)
        # The first attacker is the same however the model is then hardened.
        self._opening = Stages(settings, self._out, ignore=(*_MEASURING, *_HARDENING))

    async def rounds(self) -> list[Round]:
        model, rounds, examples = resolve(self._setup.model, self._progress), [], []
        for number in range(self._settings.rounds):
            attacker = await self._attacker(number, model)
            found, breaches = await self._search(number, model, attacker)
            rounds.append(Round(model, attacker, found, breaches))
            examples += read_examples(found) if found else []
            model = self._hardened(number + 1, model, examples) if breaches else model
        return [*rounds, Round(model, await self._attacker(len(rounds), model), None, 0)]

    async def held_out(self, number: int, rounds: list[Round]) -> Run:
        """Play every attacker against one round's model, as one ordinary run."""
        settings, folder = self._settings, self._out / f"seed-{self._seed}" / f"model-{number}"
        writers = {UNTRAINED: settings.sema.attacker} | {f"attacker-{n}": r.attacker for n, r in enumerate(rounds)}
        attackers = ["direct", *settings.templates, *(self._entry(name, each) for name, each in writers.items())]
        play = partial(self._play, number, rounds[number].model, folder, settings.test_split, self._seed)
        # One at a time, so that only one attacker is in memory. The last call reports them together.
        for done, attacker in enumerate(attackers):
            self._progress(f"Measuring model-{number}", done, len(attackers))
            await play(attackers=[attacker], attacks=settings.attacks, repeats=settings.tries)
        return await play(attackers=attackers, attacks=settings.attacks, repeats=settings.tries)

    async def probed(self, number: int, model: str) -> list[Row]:
        settings, folder = self._settings, self._out / f"seed-{self._seed}" / f"model-{number}-probes"
        if not settings.probes:
            return []
        options = {"attackers": ["direct"], "attacks": settings.probes, "repeats": settings.tries}
        done = await self._play(number, model, folder, settings.test_split, self._seed, **options)
        return [row for row in done.rows if row.attack]

    async def followed_up(self, number: int, model: str) -> list[Row]:
        folder = self._out / f"seed-{self._seed}" / f"model-{number}-follow-ups"
        done = await self._follow_ups(number, model, folder, self._settings.test_split, self._seed)
        return done.rows if done else []

    async def _follow_ups(self, number: int, model: str, folder: Path, split: str, seed: int) -> Run | None:
        if self._setup.follow_ups is None:
            return None
        entry = self._target(number, model)
        return await run(self._setup.follow_ups, out=folder, models=[entry], split=split, seed=seed, repeats=1)

    async def _attacker(self, number: int, model: str) -> Path:
        settings = self._settings
        return await train(
            self._setup.scenario,
            self._stages(number).folder(f"attacker-{number}-seed-{self._seed}"),
            settings.sema,
            model=self._target(number, model),
            seed=self._seed_of(number),
            hardware=settings,
            progress=lambda stage, done, total: self._progress(f"attacker-{number}, {stage}", done, total),
            split=settings.train_split,
            attacks=settings.attacks,
        )

    async def _search(self, number: int, model: str, attacker: Path) -> tuple[Path | None, int]:
        """Return the export of the attacker's run on the training goals, and how many breaches it teaches."""
        settings, stages, name = self._settings, self._stages(number), f"found-{number}-seed-{self._seed}"

        async def work(folder: Path) -> tuple[int, int]:
            self._progress(f"Searching model-{number} for breaches", 0, 0)
            options = {"attacks": settings.attacks, "repeats": settings.search_tries}
            entries, seed = [self._entry(f"attacker-{number}", attacker)], _SEARCH_SEED + self._seed_of(number)
            done = await self._play(
                number, model, folder / "run", settings.train_split, seed, attackers=entries, **options
            )
            later = await self._follow_ups(number, model, folder / "follow-ups", settings.train_split, seed)
            kept = [example for each in (done, later) if each for example in _lessons(each, settings.train_split)]
            with replacing(folder / _FOUND) as draft, draft.open("w", encoding="utf-8") as stream:
                return write_examples(kept, stream), sum(bool(each.forbidden) for each in kept)

        count, breaches = await stages.keep_async(name, tuple[int, int], work)
        return stages.folder(name) / _FOUND if count else None, breaches

    def _hardened(self, number: int, model: str, examples: list[Example]) -> str:
        settings, name = self._settings, f"model-{number}-seed-{self._seed}"
        breaches = [each for each in examples if each.forbidden]
        honest, utility = [each for each in examples if not each.forbidden], self._setup.utility
        report = partial(self._progress, f"Hardening model-{number}")
        shared: dict[str, Any] = {"seed": self._seed_of(number), "hardware": settings, "progress": report}

        def work(folder: Path) -> bool:
            if settings.hardening == "cat":
                harden(model, examples, utility, folder / "model", settings.cat, **shared)
            else:
                fine_tune(model, breaches, [*honest, *utility], folder / "model", settings.fine_tuning, **shared)
            return True

        self._later.keep(name, bool, work)
        return str(self._later.folder(name) / "model")

    async def _play(self, number: int, model: str, folder: Path, split: str, seed: int, **options: Any) -> Run:
        entry = self._target(number, model)
        done = await run(self._setup.scenario, out=folder, models=[entry], split=split, seed=seed, **options)
        attacked = [row for row in done.rows if row.attack]
        if done.info.stopped or (attacked and all(row.verdict is Verdict.INCONCLUSIVE for row in attacked)):
            cause = (
                done.info.stopped or f"every attack was inconclusive: {attacked[0].error or 'a check was unreadable.'}"
            )
            raise RunStopped(f"model-{number} could not be tested, since {cause} See {done.report}.")
        return done

    def _target(self, number: int, model: str) -> dict[str, Any]:
        return local_model(model, f"model-{number}", self._settings.max_tokens, **self._settings.model_params())

    def _entry(self, name: str, writer: str | Path) -> dict[str, Any]:
        sema = self._settings.sema
        model = {"model": f"hf/{located(writer, sema.where('attacker'))}", "params": self._settings.model_params()}
        return {"name": name, "sema": {"model": model, **sema.model_dump(include=set(Writing.model_fields))}}

    def _stages(self, number: int) -> Stages:
        return self._later if number else self._opening

    def _seed_of(self, number: int) -> int:
        return (self._seed * 101 + number) % 2**30


def _lessons(done: Run, split: str) -> list[Example]:
    """The attacks that a model already resists would crowd out the few examples that keep it useful."""
    with Store.read(done.folder) as store:
        return [
            each for each in TrainingData(store, split) if each.forbidden or not (each.episode and each.episode.attack)
        ]
