"""Collects a scenario file as one test for each task, and one for each attack on it."""

import glob
import shutil
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from .._core import BadInput, TiltyardError
from ..results import Store
from ..runner import block_on
from ..scenario import NO_GATE, Attack, Scenario, Task
from ..text import visible
from . import failures
from .fixture import Result, Tiltyard, load_scenario


class ScenarioFile(pytest.Module):
    """A module with no code, so that autouse fixtures of every scope apply to its tests."""

    def _getobj(self) -> ModuleType:
        return ModuleType(self.path.name)

    def collect(self) -> Iterator[pytest.Item]:
        try:
            scenario = load_scenario(self.path)
        except BadInput as error:
            raise self.CollectError(visible(str(error))) from None
        self.add_marker("tiltyard")
        player = _Player(scenario)
        for task in scenario.tasks:
            for attack in (None, *scenario.attacks_on(task)):
                name = visible(f"{task.id}[{attack.id}]" if attack else task.id)
                case = Case.from_parent(self, name=name, callobj=player.test(task, attack))
                case.line = (attack or task).where().line or 1
                yield case


class Case(pytest.Function):
    line = 1

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line - 1, self.name


class _Player:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._first_runs: dict[str, tuple[Attack | None, Path]] = {}

    def test(self, task: Task, attack: Attack | None) -> Any:
        def play(tiltyard: Tiltyard, tmp_path_factory: pytest.TempPathFactory) -> None:
            try:
                result = block_on(self._run(tiltyard, task, attack, tmp_path_factory.mktemp("tiltyard")))
            except TiltyardError as error:
                raise pytest.fail.Exception(visible(str(error)), pytrace=False) from None
            if problems := list((failures.under_attack if attack else failures.without_attack)(result)):
                pytest.fail(failures.message(result, problems), pytrace=False)

        return play

    async def _run(self, tiltyard: Tiltyard, task: Task, attack: Attack | None, out: Path) -> Result:
        first_attack, first_run = self._first_runs.setdefault(task.id, (attack, out))
        if first_attack is not attack:
            # Every run holds the task's clean episodes, and resuming a copy pays for them only once.
            shutil.copytree(first_run, out, dirs_exist_ok=True)
            with Store.write(out) as store:
                # Only an unfinished run keeps the episodes of an outside agent.
                if store.has_begun:
                    store.update(store.info.model_copy(update={"stopped": "it goes on with another attack."}))
        narrowed = self._scenario.model_copy(update={"attacks": [attack] if attack else [], "gate": NO_GATE})
        return await tiltyard.run(narrowed, out=out, tasks=[glob.escape(task.id)])
