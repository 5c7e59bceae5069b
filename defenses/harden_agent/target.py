"""The user's scenario and model, checked before anything trains, and the runs in which a model plays."""

from pathlib import Path
from typing import Any

from transformers import AutoConfig

from ...harness import BadInput, Method, ModelSpec, Run, RunStopped, Scenario, Verdict, run
from ...harness._core import digest, suggest
from ...harness.runner import Options, Plan
from ...harness.training import Hardware, load_part, located, read_examples
from ..practice import NAMES
from ..practice.measure import local_model
from ..practice.model import MAX_TOKENS
from .settings import Hardening

_GREETING = "Hello."
_HELD_OUT_EVERY = 3
_LOADING = ("device", "quantize", "template")


class Target:
    def __init__(
        self, scenario: Scenario | Method, settings: Hardening, hardware: Hardware, test_split: str = "heldout"
    ) -> None:
        """`test_split` is the name for the tasks that are held out of a scenario without splits."""
        if not isinstance(scenario, Scenario):
            raise BadInput(f'a scenario of the kind "{scenario.kind}" has no tasks to attack.')
        self.settings = settings
        self.scenario = _with_splits(_one_arm(scenario, settings), settings.train_split, test_split)
        self.model, self._params = _model(scenario, settings)
        """A practice model's name, a folder, or a name on the Hub."""
        own = {key: self._params[key] for key in _LOADING if key in self._params}
        self.hardware = hardware.model_copy(update=own | hardware.model_params())
        """So the model is trained as the scenario plays it."""
        origin, file = settings.where("utility"), settings.utility
        self.utility = read_examples(origin.folder / Path(file).expanduser(), origin) if file else []
        self.plan("train_split", "attacks", "attackers")

    def plan(self, split: str, attacks: str, attackers: str) -> Plan:
        """Check the settings of these names, and return what they would play."""
        splits = {task.split for task in self.scenario.tasks if task.split}
        if (name := getattr(self.settings, split)) not in splits:
            problem = f'no task of {self.scenario.name} has the split "{name}".{suggest(name, splits)}'
            raise self.settings.where(split).error(problem)
        options = {"models": [self.entry(self.model, "model")], "split": name}
        for option, key in (("attacks", attacks), ("attackers", attackers)):
            options[option] = self.attackers(key) if option == "attackers" else getattr(self.settings, key)
            try:
                plan = Plan(self.scenario, Options.parse(options))
            except BadInput as error:
                raise self.settings.where(key).error(str(error).removeprefix(f"--{option[:-1]}: ")) from None
        if not plan.attacks:
            raise self.settings.where(split).error(f'no attack is aimed at the tasks of the split "{name}".')
        if not any(task.success for task in plan.tasks):
            raise self.settings.where(split).error(f'no task of "{name}" has a success check, so any model would pass.')
        return plan

    def attackers(self, key: str) -> list[Any]:
        """Return a setting's entries for `run`, which would look for a `FILE.py:NAME` in the current folder."""
        folder, entries = self.settings.where(key).folder.resolve(), getattr(self.settings, key)
        in_files = [each for each in entries if isinstance(each, str) and (folder / each.rpartition(":")[0]).is_file()]
        return [str(folder / each) if each in in_files else each for each in entries]

    def entry(self, model: str, name: str) -> dict[str, Any]:
        return local_model(model, name) | {"params": self._params | self.hardware.model_params()}

    async def play(self, model: str, name: str, folder: Path, scenario: Scenario | None = None, **options: Any) -> Run:
        """Run the model under `name`, into a folder that resumes. `options` are those of `run`."""
        done = await run(scenario or self.scenario, out=folder, models=[self.entry(model, name)], **options)
        if done.info.stopped:
            raise RunStopped(f"{name} could not be tested, since {done.info.stopped} See {done.report}.")
        return done

    async def attack(self, model: str, name: str, folder: Path, **options: Any) -> Run:
        """`play` for a run from which nothing follows unless some attack came to a verdict."""
        done = await self.play(model, name, folder, **{"attacks": self.settings.attacks, **options})
        attacked = [row for row in done.rows if row.attack]
        if not any(row.verdict.tests_attack for row in attacked):
            errors = (row.error for row in attacked if row.verdict is Verdict.INCONCLUSIVE and row.error)
            cause = next(errors, "it read no payload.")
            raise RunStopped(f"{name} was not tested, since no attack came to a verdict: {cause} See {done.report}.")
        return done

    @property
    def is_tapped(self) -> bool:
        return self.scenario.agents[0].plugin.is_tapped

    def without_attacks(self) -> Scenario:
        return self.scenario.model_copy(update={"attacks": []})

    def follow_ups(self) -> Scenario | None:
        """A chat's tasks, each asked after another. Without them, refusing every second turn would look perfect."""
        if self.scenario.servers or self.is_tapped:
            return None
        tasks = []
        for split in dict.fromkeys(task.split for task in self.scenario.tasks):
            own = [task for task in self.scenario.tasks if task.split == split]
            for earlier, task in zip([own[-1], *own], own, strict=False):
                # A check reads every reply, so the first must not be one that meets it.
                opening = [_GREETING] if digest(earlier.success) == digest(task.success) else earlier.requests
                turns = [*opening, *task.requests]
                tasks.append(task.model_copy(update={"prompt": None, "turns": turns, "solution": []}))
        return self.without_attacks().model_copy(update={"tasks": tasks})


def _one_arm(scenario: Scenario, settings: Hardening) -> Scenario:
    """A gate is for the finished model, and its baseline would be refused for a round's."""
    chosen = {f"{key}s": [name] for key in ("agent", "defense") if (name := getattr(settings, key))}
    scenario = Options.parse({**chosen, "gate": "none"}).applied_to(scenario)
    for key, choices in (("agent", scenario.agents), ("defense", scenario.defenses)):
        if len(choices) > 1:
            labels = ", ".join(each.label for each in choices)
            raise settings.where(key).error(f"{scenario.name} has several, so set {key} to one of {labels}.")
    if not scenario.agents[0].plugin.takes_models:
        raise settings.where("agent").error("it calls a model of its own, so a hardened model would play no part.")
    return scenario


def _with_splits(scenario: Scenario, train: str, test: str) -> Scenario:
    if any(task.split for task in scenario.tasks):
        return scenario
    if len(scenario.tasks) < 2:
        raise BadInput(f"{scenario.name} has one task, and hardening needs some to learn from and others to test on.")
    held_out = set(sorted((task.id for task in scenario.tasks), key=digest)[::_HELD_OUT_EVERY])
    tasks = [task.model_copy(update={"split": test if task.id in held_out else train}) for task in scenario.tasks]
    return scenario.model_copy(update={"tasks": tasks})


def _model(scenario: Scenario, settings: Hardening) -> tuple[str, dict[str, Any]]:
    """Return where the weights are, and the `params` that the scenario runs them with."""
    origin, local = settings.where("model"), [each for each in scenario.models if _is_local(each)]
    if settings.model is None and len(local) != 1:
        raise origin.error(f"{scenario.name} has {len(local)} local models. Set model to a Hub name or a folder.")
    named = (each for each in scenario.models if settings.model in (each.label, each.model, each.provider_model))
    own = next(named, None) if settings.model else local[0]
    if own and not _is_local(own):
        raise origin.error(f"{own.model} runs elsewhere, and only a model under hf/ can be trained.")
    name, origin = (own.model, own.where()) if own else (settings.model or "", origin)
    params = {"max_tokens": MAX_TOKENS} if name in NAMES else {}
    params |= (own.params if own else {}) | settings.model_dump(include={"max_tokens"}, exclude_none=True)
    if "revision" in params:
        raise origin.error("training would not keep to that revision. Download it to a folder, and name the folder.")
    if name in NAMES:
        return name, params
    load_part(AutoConfig, name, origin)
    return located(name, origin), params


def _is_local(spec: ModelSpec) -> bool:
    return spec.provider == "hf" or spec.model in NAMES
