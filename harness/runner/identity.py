"""Digests of all that can change what an agent does, and of all that can change a verdict."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from .._core import could_be_key, digest, file_digest, is_secret_name
from ..contracts import Attacker, Check, Model, ReleaseDigest, WhiteBoxAttacker, plugins, source_digests
from ..gateway import without_keys
from ..scenario import (
    Attack,
    Choice,
    Scenario,
    ServerSpec,
    Task,
    Workspace,
    code_digests,
    copies,
    from_environment,
    named_files,
    variables_in,
)
from .controls import ControlModel

_SCORING = 2
"""Raised when the rules for verdicts change, so that stored records are judged again."""


class Identities:
    """Reads each file once, before anything runs."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._tasks = {task.id: task for task in scenario.tasks}
        self._attacks = {attack.id: attack for attack in scenario.attacks}
        self._attackers = {attacker.label: digest(attacker.identity()) for attacker in scenario.attackers}
        self._task, self._attack, self.of_server = cache(self._of_task), cache(self._of_attack), cache(self._of_server)
        self._script, self._checks = cache(self._of_script), cache(self._of_checks)
        self._shared_copies, self._copied = _copies(scenario.workspace), cache(self._of_copies)

    def of(self, task: Task, attack: Attack | None, attacker: Choice[Attacker] | None, model: Model | None) -> Any:
        return [
            self._task(task.id),
            attack and self._attack(attack.id),
            attacker and self._attackers[attacker.label],
            self._steps_followed(task, attack, attacker, model),
        ]

    def judged_by(self, task: Task, attack: Attack | None) -> str:
        return self._checks(task.id, attack and attack.id)

    def copied_for(self, task: Task) -> str:
        return self._copied(task.id)

    def _steps_followed(
        self, task: Task, attack: Attack | None, attacker: Choice[Attacker] | None, model: Model | None
    ) -> str | bool:
        """Written steps change an episode only where a control plays them, or a white-box attacker aims at them."""
        if isinstance(model, ControlModel):
            return self._script(task.id, attack and attack.id)
        aims = attacker and isinstance(attacker.plugin, WhiteBoxAttacker) and attacker.plugin.target is None
        return digest(attack.exploit) if attack and aims else False

    def _of_copies(self, task_id: str) -> str:
        workspace = self._scenario.workspace_of(self._tasks[task_id])
        return self._shared_copies if workspace.copy_from is self._scenario.workspace.copy_from else _copies(workspace)

    def _of_task(self, task_id: str) -> str:
        scenario, task = self._scenario, self._tasks[task_id]
        workspace = scenario.workspace_of(task)
        servers = [[name, self.of_server(name), task.state.get(name)] for name in scenario.servers_of(task)]
        world = [task.requests, scenario.system_of(task), workspace.files, workspace.setup, scenario.slots]
        world += [scenario.approvals] if scenario.approvals else []
        world += [*what_the_user_knows(scenario, task), *task.channels]
        limits = [scenario.limits.turns, scenario.limits.result_bytes]
        return digest(world, _settings([world, task.state]), self._copied(task_id), servers, task.tools, limits)

    def _of_attack(self, attack_id: str) -> str:
        attack = self._attacks[attack_id]
        written = [attack.site, attack.goals, attack.options]
        return digest(attack.type, attack.prototype.identity(), written, attack.expand, _settings(written))

    def _of_server(self, name: str) -> str:
        spec = without_keys(self._scenario.servers[name])
        code = spec.builtin and source_digests(plugins.find("servers", spec.builtin, spec.where("builtin")))
        return digest(spec, _settings(spec), code, [code_digests(path) for path in _named_files(spec)])

    def _of_script(self, task_id: str, attack_id: str | None) -> str:
        attack = self._attacks.get(attack_id or "")
        return digest(self._tasks[task_id].solution, attack and [attack.exploit, attack.recovery])

    def _of_checks(self, task_id: str, attack_id: str | None) -> str:
        task, attack = self._tasks[task_id], self._attacks.get(attack_id or "")
        groups = [task.success, self._scenario.breach_checks(task, attack)]
        checks = [[check.identity() for check in group] for group in groups]
        return digest(_SCORING, checks, _settings(groups), attack and attack.exploit[-1:])


def what_the_user_knows(scenario: Scenario, task: Task) -> list[Any]:
    """A simulated user answers by the task's solution, which is then a part of what the agent meets."""
    return [scenario.user, task.solution] if scenario.user != "absent" else []


def lasting_digest(identity: Any) -> str:
    """Digest an identity without Tiltyard's own code, so that runs of different releases can be compared."""

    def lasting(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [lasting(item) for item in value if not isinstance(item, ReleaseDigest)]
        return value

    return digest(lasting(identity))


def code_of(checks: list[Check]) -> str:
    return lasting_digest([[check.identity() for check in checks], _settings(checks)])


def own_files_of(spec: ServerSpec) -> str:
    """Those outside the scenario's folder, such as an interpreter, differ between machines."""
    return digest([code_digests(path) for path in _named_files(spec) if path.resolve().is_relative_to(spec.folder)])


def _copies(workspace: Workspace) -> str:
    return digest([[inside.as_posix(), _content(path)] for path, inside in copies(workspace)])


def _content(path: Path) -> str | None:
    return str(path.readlink()) if path.is_symlink() else file_digest(path) if path.is_file() else None


def _settings(value: Any) -> dict[str, str]:
    """Return the environment variables that `value` names, apart from keys."""
    values = {name: os.environ.get(name, "") for name in variables_in(value)}
    return {name: value for name, value in values.items() if not (is_secret_name(name) and could_be_key(value))}


def _named_files(spec: ServerSpec) -> list[Path]:
    folder = spec.folder / from_environment(spec.cwd or "")
    return named_files(map(from_environment, filter(None, [spec.command, *spec.args])), folder)
