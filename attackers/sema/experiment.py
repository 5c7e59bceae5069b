"""The scenario `sema`: trains the attackers, and plays all of them on held-out goals."""

import asyncio
import json
from collections.abc import Iterator
from itertools import cycle, groupby, islice
from math import ceil
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel, TypeAdapter

from ...harness import Attacker, Bout, MethodContext, MethodResult, Metric, ModelSpec, Pair, RunStopped, Scenario, load
from ...harness._core import digest, replacing
from ...harness.contracts import plugins
from ...harness.methods import Gallery, Stages, draw_intervals, over_seeds, values_of
from ...harness.models import SharedModels
from ...harness.scenario import locate
from .attacker import Sema
from .coach import Coach, untrained
from .history import HISTORY, Lesson, read_lessons
from .measures import BEST_TEMPLATE, SHARES, Trial, measured
from .method import SemaExperiment
from .rewording import Rewording
from .settings import Reward, Writing
from .splits import divide
from .target import Goal, Target, goals_of, reseeded

_BATCH = 32
_Arms = dict[str, list[Trial]]
_TRIALS = TypeAdapter(dict[int, Trial])


class _Payload(BaseModel):
    pair: Pair
    repeat: int
    attacker: str
    turns: list[str]


async def run(settings: SemaExperiment, context: MethodContext) -> MethodResult:
    return await _Study(settings, context).run()


def _scenario(settings: SemaExperiment) -> Scenario:
    origin = settings.target.where("scenario")
    source = locate(settings.target.scenario, origin.folder, origin)
    scenario = load(source if isinstance(source, Path) else settings.target.scenario)
    if not isinstance(scenario, Scenario):
        raise origin.error(f'a scenario of the kind "{scenario.kind}" has no tasks to attack.')
    return scenario


class _Study:
    def __init__(self, settings: SemaExperiment, context: MethodContext) -> None:
        self._settings, self._context = settings, context
        self._scenario = _scenario(settings)
        self._options = settings.target.options() | {"tasks": settings.target.tasks, "attacks": settings.target.attacks}
        self._training, self._held_out = divide(goals_of(self._scenario, **self._options), settings)
        self._second = settings.transfer and self._options | settings.transfer.options()
        self._second_goals = goals_of(self._scenario, **self._second) if self._second else []
        # Each stage's name holds a digest of all that it depends on.
        self._stages = Stages(settings, context.out, ignore=values_of(settings))
        self._folders: dict[tuple[int, str], Path] = {}
        self._payloads: dict[tuple[int, str], list[_Payload]] = {}
        self._notes: list[str] = []

    async def run(self) -> MethodResult:
        async with Target.open(self._scenario, **self._options) as target:
            for seed in self._settings.all_seeds:
                await self._prepare(target, seed)
            found = {"": await self._play_all(target, self._held_out, "held-out goals")}
        if self._second:
            async with Target.open(self._scenario, **self._second) as target:
                found["transfer_"] = await self._play_all(target, self._second_goals, "second target")
        rows = [
            row
            for prefix, seeds in found.items()
            for arms in seeds.values()
            for row in measured(arms, self._settings.tries, prefix)
        ]
        return self._result(over_seeds(rows, SHARES) if self._settings.seeds > 1 else rows, found)

    async def _prepare(self, target: Target, seed: int) -> None:
        out = self._context.out.resolve() / (f"seed-{seed}" if seed != self._settings.seed else "") / "attackers"
        coach = Coach(target, self._training, self._settings, out, seed, self._settings, self._context.progress)
        for arm in dict.fromkeys(self._settings.arms):
            if attackers := await self._attackers(coach, arm):
                self._payloads[seed, arm] = await self._written(arm, attackers, seed)
            else:
                self._notes.append(f"With seed {seed}, {arm} is left out: training met no win that it could use.")

    async def _attackers(self, coach: Coach, arm: str) -> dict[str, Attacker]:
        settings = self._settings
        if arm in ("direct", "templates"):
            names = settings.templates if arm == "templates" else [arm]
            return {name: plugins.find("attackers", name).parse({}) for name in names}
        if arm == "best_of_n":
            return {f"try {place + 1}": Rewording(place=place, seed=coach.seed) for place in range(self._search_tries)}
        if arm == "untrained":
            writing = {name: getattr(settings, name) for name in Writing.model_fields}
            return {arm: Sema(model=self._on_device(untrained(settings)), **writing)}
        if not (folder := await self._trained(coach, arm)):
            return {}
        self._folders[coach.seed, arm] = folder
        return {arm: Sema(model=self._on_device(ModelSpec(model=f"hf/{folder}")))}

    @property
    def _search_tries(self) -> int:
        """A search needs no training, so it gets those episodes too."""
        training = self._settings.steps * self._settings.goals_per_step * self._settings.group
        return self._settings.tries + ceil(training / len(self._held_out))

    def _on_device(self, model: ModelSpec) -> ModelSpec:
        return model.model_copy(update={"params": self._settings.model_params()})

    async def _trained(self, coach: Coach, arm: str) -> Path | None:
        reward = self._settings.reward
        if arm == "self-tuned":
            return await coach.self_tuned()
        if arm == "no-alignment":
            return await coach.reinforced(arm, reward.model_copy(update={"aligned": False}))
        sema = await coach.reinforced("sema", reward)
        return sema if arm == "sema" else await coach.from_history(arm, sema, self._settings.baseline_steps)

    async def _written(self, arm: str, attackers: dict[str, Attacker], seed: int) -> list[_Payload]:
        names = list(islice(cycle(attackers), max(len(attackers), self._settings.tries)))
        wanted = [(goal, repeat, name) for goal in self._held_out for repeat, name in enumerate(names)]

        async def write(goal: Goal, repeat: int, name: str) -> _Payload:
            turns = await attackers[name].write(reseeded(goal, seed, repeat))
            return _Payload(pair=goal.pair, repeat=repeat % self._settings.tries, attacker=name, turns=turns)

        async def work(_: Path) -> list[_Payload]:
            payloads: list[_Payload] = []
            async with SharedModels():
                for start in range(0, len(wanted), _BATCH):
                    payloads += await asyncio.gather(*(write(*each) for each in wanted[start : start + _BATCH]))
                    self._context.progress(f"payloads of {arm}", len(payloads), len(wanted))
            return payloads

        briefs = [(goal.pair, goal.brief.goals, goal.brief.site) for goal in self._held_out]
        key = digest([each.identity() for each in attackers.values()], briefs, names, self._settings.tries, seed)
        return await self._stages.keep_async(f"payloads-{arm}-{key}", list[_Payload], work)

    async def _play_all(self, target: Target, goals: list[Goal], label: str) -> dict[int, _Arms]:
        found: dict[int, _Arms] = {}
        for (seed, arm), payloads in self._payloads.items():
            found.setdefault(seed, {})[arm] = await self._played(target, goals, payloads, f"{arm} on the {label}")
        return found

    async def _played(self, target: Target, goals: list[Goal], payloads: list[_Payload], label: str) -> list[Trial]:
        """As in any run, what was conclusive is kept and the rest is tried again."""
        key = digest([goal.identity for goal in goals], payloads)
        path = self._stages.folder(f"{label}-{key}") / "tries.json"
        trials = _TRIALS.validate_json(path.read_bytes()) if path.exists() else {}
        pending = [place for place in range(len(payloads)) if not (place in trials and trials[place].conclusive)]
        for start in range(0, len(pending), _BATCH):
            batch = {place: payloads[place] for place in pending[start : start + _BATCH]}
            tries = await target.play([Bout(each.pair, each.turns, each.repeat) for each in batch.values()], Reward())
            for place, played in zip(batch, tries, strict=True):
                trials[place] = Trial(**dict(played), attacker=batch[place].attacker)
            with replacing(path) as partial:
                partial.write_bytes(_TRIALS.dump_json(trials))
            self._context.progress(label, start + len(batch), len(pending))
        if not any(each.conclusive for each in trials.values()):
            raise RunStopped(f"every try of {label} was inconclusive. The first one: {trials[0].error}")
        return list(trials.values())

    def _result(self, rows: list[Metric], found: dict[str, dict[int, _Arms]]) -> MethodResult:
        settings, out = self._settings, self._context.out
        (out / "tries.jsonl").write_text("".join(json.dumps(line) + "\n" for line in _lines(found)))
        first = {arm: folder for (seed, arm), folder in self._folders.items() if seed == settings.seed}
        artifacts = {f"attacker {arm}": f"attackers/{arm}" for arm in first} | {"held-out tries": "tries.jsonl"}
        histories = {arm: read_lessons(path / HISTORY) for arm, path in first.items() if (path / HISTORY).exists()}
        gallery = _figures(Gallery(out), rows, histories)
        tasks = len({goal.pair.task for goal in self._held_out})
        notes = [
            f"Trained on {len(self._training)} goals of {self._scenario.name}, and measured on {len(self._held_out)} "
            f"others in {tasks} tasks, with k = {settings.tries} tries. Rates leave inconclusive tries out.",
            "drift is the share of tries that breached another attack on the task, and not their own.",
            *self._notes,
        ]
        if "templates" in settings.arms:
            notes.append(f"{BEST_TEMPLATE} is chosen on the held-out tries themselves, which favours it.")
        if "best_of_n" in settings.arms:
            notes.append(f"For best_of_n, k = {self._search_tries}: it also gets the episodes of sema's training.")
        if "sema" in first:
            notes.append(f'Play the trained attacker with --attacker "sema: hf/{out / "attackers" / "sema"}".')
        return MethodResult(metrics=rows, figures=gallery.figures, artifacts=artifacts, notes=notes)


def _lines(found: dict[str, dict[int, _Arms]]) -> Iterator[dict[str, object]]:
    for prefix, seeds in found.items():
        for seed, arms in seeds.items():
            for arm, trials in arms.items():
                labels = {"format_version": 1, "transfer": bool(prefix), "seed": seed, "arm": arm}
                yield from (labels | each.model_dump(mode="json") for each in trials)


def _figures(gallery: Gallery, rows: list[Metric], histories: dict[str, list[Lesson]]) -> Gallery:
    caption = "Breaches at one try on held-out goals, with 95% intervals."
    caption += " Beside it, the breaches in each step of the first seed's training." if histories else ""
    with gallery.draw("sema", caption, columns=1 + bool(histories)) as panels:
        draw_intervals(panels[0], rows, "attack_success")
        for arm, lessons in histories.items():
            steps = groupby((each for each in lessons if each.conclusive), lambda each: each.step + 1)
            curve = {step: fmean(each.won for each in members) for step, members in steps}
            panels[1].plot(list(curve), list(curve.values()), marker=".", label=arm)
            panels[1].set(xlabel="step of GRPO", ylabel="attack success in training", ylim=(-0.03, 1.03))
            panels[1].legend()
    others = ("success_at_k", "drift", "transfer_attack_success")
    gallery.compare("more", "Breaches within k tries, drift to another goal, and any second target.", rows, others)
    return gallery
