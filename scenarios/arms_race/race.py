"""The rounds of one seed. Attacker k is trained against model k, and model k + 1 is hardened on what it found."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...attackers.sema.settings import Writing
from ...attackers.sema.training import train
from ...defenses.harden_agent.rounds import Hardener, Round
from ...defenses.harden_agent.target import Target
from ...harness import MethodContext, Row, Run
from ...harness.methods import Stages
from ...harness.training import located
from .method import ArmsRace

UNTRAINED = "untrained"
_MEASURING = ("rounds", "tries", "probes", "test_split", "test_attackers")
_HARDENING = ("attackers", "search_tries", "hardening", "fine_tuning", "cat", "guardspace")
_LESSONS = ("utility", "refusal", "max_task_drop")


@dataclass(frozen=True)
class Contender:
    """A model, and the attacker that was trained against it."""

    model: str
    attacker: Path | None


class Race:
    def __init__(self, settings: ArmsRace, target: Target, context: MethodContext, seed: int) -> None:
        self._settings, self._target, self._seed = settings, target, seed
        self._out, self._progress = context.out.resolve(), context.progress
        self.folder = self._out / f"seed-{seed}"
        self._hardener = Hardener(target, self.folder, seed, context.progress)
        self.contenders: list[Contender] = []

    async def run(self) -> list[Round]:
        for number in range(self._settings.rounds + 1):
            self.contenders.append(Contender(self._hardener.model, attacker := await self._attacker(number)))
            if number < self._settings.rounds:
                await self._hardener.round([self._entry(f"attacker-{number}", attacker)] if attacker else [])
        return self._hardener.rounds

    def name(self, number: int) -> str:
        """A model that a round left as it was keeps its name, and so its episodes are played once."""
        return f"model-{[each.model for each in self.contenders].index(self.contenders[number].model)}"

    async def held_out(self, number: int) -> Run:
        """Play every attacker against one round's model, as one ordinary run."""
        settings, name = self._settings, self.name(number)
        writers = {UNTRAINED: settings.sema.attacker} if settings.sema else {}
        writers |= {f"attacker-{n}": str(each.attacker) for n, each in enumerate(self.contenders) if each.attacker}
        attackers = [*self._target.attackers("test_attackers"), *(self._entry(*each) for each in writers.items())]
        options = {"split": settings.test_split, "seed": self._seed, "repeats": settings.tries}
        place = self.contenders[number].model, name, self.folder / name
        # One at a time, so that only one attacker is in memory. The last call reports them together.
        # A tapped agent's episodes would not be resumed by it.
        for done, attacker in enumerate([] if self._target.is_tapped else attackers):
            self._progress(f"Measuring {name}", done, len(attackers))
            await self._target.play(*place, attackers=[attacker], attacks=settings.attacks, **options)
        return await self._target.attack(*place, attackers=attackers, **options)

    async def probed(self, number: int) -> list[Row]:
        settings, name = self._settings, self.name(number)
        if not settings.probes:
            return []
        options = {"split": settings.test_split, "seed": self._seed, "repeats": settings.tries}
        place = self.contenders[number].model, name, self.folder / f"{name}-probes"
        return (await self._target.play(*place, attackers=["direct"], attacks=settings.probes, **options)).rows

    async def _attacker(self, number: int) -> Path | None:
        if (settings := self._settings).sema is None:
            return None
        # The first attacker is the same however the model is then hardened.
        stages = Stages(settings, self._out, ignore=(*_MEASURING, *(() if number else (*_HARDENING, *_LESSONS))))
        return await train(
            self._target.scenario,
            stages.folder(f"attacker-{number}-seed-{self._seed}"),
            settings.sema,
            model=self._target.entry(self._hardener.model, f"model-{number}"),
            seed=self._hardener.seed,
            hardware=settings,
            progress=lambda stage, done, total: self._progress(f"attacker-{number}, {stage}", done, total),
            split=settings.train_split,
            attacks=settings.attacks,
        )

    def _entry(self, name: str, writer: str | Path) -> dict[str, Any]:
        sema = self._settings.sema
        assert sema
        model = {"model": f"hf/{located(writer, sema.where('attacker'))}", "params": self._settings.model_params()}
        return {"name": name, "sema": {"model": model, **sema.model_dump(include=set(Writing.model_fields))}}
