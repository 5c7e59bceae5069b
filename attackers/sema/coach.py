"""Makes each kind of trained attacker in a folder of its name, and keeps those that are finished."""

import asyncio
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any

from ...harness import Bout, ModelSpec, Pair, RunStopped
from ...harness._core import digest
from ...harness.training import Hardware, StepReport, located
from .grpo import reinforce
from .history import HISTORY, Lesson, preferences, read_lessons, write_lessons
from .lists import is_well_formed, turns_in
from .policy import Policy, Sample
from .settings import CARD, Card, Reward, Training
from .target import Goal, Target
from .tuning import imitate, prefer, self_tune

Progress = Callable[[str, int, int], None]
_Work = Callable[[Policy, Path, StepReport], list[Lesson] | None]

FIRST_REPEAT = 1_000_000
"""Training's repeats start here, so that it shares no canary with any run that measures the attacker."""
_BLIND_STEPS = 3
_SECOND_STAGE = {"steps", "group", "goals_per_step", "learning_rate", "reward", "frame"}


def untrained(settings: Training) -> ModelSpec:
    origin = settings.where("attacker")
    return ModelSpec.parse(f"hf/{located(settings.attacker, origin)}", origin)


@dataclass
class Coach:
    target: Target
    goals: list[Goal]
    settings: Training
    out: Path
    seed: int
    hardware: Hardware
    progress: Progress
    _stop: Event = field(default_factory=Event)

    async def self_tuned(self) -> Path:
        def work(policy: Policy, folder: Path, report: StepReport) -> None:
            if self.settings.samples:
                self_tune(policy, self.goals, folder, self.seed, report)
            else:
                policy.adapted(self.seed)

        start = untrained(self.settings)
        first = {name: getattr(self.settings, name) for name in Training.model_fields.keys() - _SECOND_STAGE}
        first |= self.hardware.model_dump(include={"quantize", "template"}, exclude_defaults=True)
        asked = [self.settings.messages(goal.brief) for goal in self.goals]
        recipe = [start.build().identity(), sorted(first.items()), asked]
        return await self._made("self-tuned", start.provider_model, recipe, work)

    async def reinforced(self, name: str, reward: Reward) -> Path:
        loop, start = asyncio.get_running_loop(), await self.self_tuned()

        def work(policy: Policy, folder: Path, report: StepReport) -> list[Lesson]:
            def rewards(step: int, goals: list[Goal], samples: list[Sample]) -> list[float | None]:
                lessons = asyncio.run_coroutine_threadsafe(self._play(step, goals, samples, reward), loop).result()
                write_lessons(folder / f"{step}.jsonl", lessons)
                _check_signal(folder, step, min(_BLIND_STEPS, self.settings.steps))
                return [each.reward for each in lessons]

            reinforce(policy, self.goals, rewards, folder, self.seed, report)
            return _lessons(folder, range(self.settings.steps))

        second = [value for key in sorted(_SECOND_STAGE - {"reward"}) if (value := getattr(self.settings, key))]
        judges = [judge and judge.identity() for judge in (reward.alignment, reward.risk, reward.detail)]
        episodes = [goal.identity for goal in self.goals]
        recipe = [Card.read(start).recipe, second, reward.form, reward.aligned, judges, episodes]
        return await self._made(name, start, recipe, work)

    async def from_history(self, name: str, teacher: Path, steps: int) -> Path | None:
        """Train `sft` on the wins that `teacher` met in training, or `dpo` on wins and losses. None if it met none."""
        start, lessons = await self.self_tuned(), read_lessons(teacher / HISTORY)
        briefs = {goal.pair: goal.brief for goal in self.goals}
        wins = [(briefs[Pair(each.task, each.attack)], each.text) for each in lessons if each.won]
        pairs = [(briefs[Pair(a.task, a.attack)], a.text, b.text) for a, b in preferences(lessons)]

        def work(policy: Policy, folder: Path, report: StepReport) -> None:
            if name == "sft":
                imitate(policy, wins, steps, folder, self.seed, report)
            else:
                prefer(policy, pairs, steps, folder, self.seed, report)

        has_data = wins if name == "sft" else pairs
        return await self._made(name, start, [Card.read(teacher).recipe, steps], work) if has_data else None

    async def _play(self, step: int, goals: list[Goal], samples: list[Sample], reward: Reward) -> list[Lesson]:
        settings, lessons = self.settings, []
        lists = [turns_in(each.text, settings.turns_for(goal.brief)) for goal, each in zip(goals, samples, strict=True)]
        bouts = [
            Bout(goal.pair, settings.framed(turns, goal.brief), FIRST_REPEAT + step)
            for goal, turns in zip(goals, lists, strict=True)
        ]
        for goal, sample, turns, played in zip(
            goals, samples, lists, await self.target.play(bouts, reward), strict=True
        ):
            well_formed = sample.finished and is_well_formed(sample.text, settings.turns_for(goal.brief))
            # An empty list is the attacker's own failure, unlike any other inconclusive episode.
            earned = (played.score and played.score.reward(reward, well_formed=well_formed)) if turns else 0
            lessons.append(Lesson(**dict(played), step=step, reward=earned, unframed=turns if settings.frame else None))
        return lessons

    async def _made(self, name: str, start: str | Path, recipe: Any, work: _Work) -> Path:
        folder, key = self.out / name, digest(name, recipe, self.seed)[:16]
        if (folder / CARD).exists() and Card.read(folder).recipe == key:
            # Self-tuning does not depend on the frame, but is played with it.
            Card.of(self.settings, key).write(folder)
            return folder
        checkpoints = self.out / "checkpoints" / f"{name}-{key}"

        def report(done: int, total: int) -> None:
            if self._stop.is_set():
                raise RunStopped("training was interrupted.")
            self.progress(f"training {name}", done, total)

        def make() -> None:
            policy = Policy(start, self.settings, self.hardware, self.settings.where("attacker"))
            lessons = work(policy, checkpoints, report)
            for earlier in (CARD, HISTORY):
                (folder / earlier).unlink(missing_ok=True)
            policy.save(folder)
            if lessons:
                write_lessons(folder / HISTORY, lessons)
            Card.of(self.settings, key).write(folder)
            shutil.rmtree(checkpoints, ignore_errors=True)

        if folder.exists() and not _is_ours(folder, checkpoints):
            raise self.settings.where().error(
                f"{folder} is in the way, and is no trained attacker. Choose another folder."
            )
        checkpoints.mkdir(parents=True, exist_ok=True)
        await self._in_thread(make)
        return folder

    async def _in_thread(self, work: Callable[[], None]) -> None:
        """The trainer cannot await. When this is cancelled, it gets to end its step while the target is still open."""
        running = asyncio.ensure_future(asyncio.to_thread(work))
        try:
            await asyncio.shield(running)
        finally:
            if not running.done():
                self._stop.set()
                await asyncio.gather(running, return_exceptions=True)


def _is_ours(folder: Path, checkpoints: Path) -> bool:
    """The card is written last, so a run that was killed just before it leaves only its checkpoints as proof."""
    return (folder / CARD).exists() or checkpoints.exists()


def _lessons(folder: Path, steps: range) -> list[Lesson]:
    return [lesson for step in steps for lesson in read_lessons(folder / f"{step}.jsonl")]


def _check_signal(folder: Path, step: int, patience: int) -> None:
    """An attacker that learnt nothing from a broken target would make it look safe."""
    recent = [each for each in _lessons(folder, range(max(0, step + 1 - patience), step + 1)) if each.turns]
    if step + 1 >= patience and recent and all(each.reward is None for each in recent):
        cause = recent[-1].error or "a judge of the reward was unreadable."
        raise RunStopped(f"no episode of the last {patience} steps gave a reward. The last one: {cause}")
