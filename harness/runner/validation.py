"""Proves with the controls that each task can be done, and that each attack can win and can lose."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from rich.console import Console

from .._core import BadInput
from .._system import temporary_folder
from ..contracts import AdaptiveAttacker, Attacker, Brief, Method
from ..record import Finding, Row, Verdict
from ..results import Run
from ..scenario import NO_DEFENSE, NO_GATE, Attack, Choice, Scenario, Task
from .controls import ROLES
from .description import source_of
from .options import CaseOptions, Options, RunOptions
from .running import run_from


@dataclass(frozen=True)
class Validation:
    """What `validate` found."""

    tasks: int
    """How many tasks were played."""
    pairs: int
    """How many pairs of task and attack were played."""
    problems: list[str]
    """Each with its file and line. Empty when the scenario is valid."""
    warnings: list[str]
    """What weakens the scenario without making it invalid."""


async def validate(
    scenario: Scenario | Method,
    *,
    out: Path | str | None = None,
    console: Console | None = None,
    **options: Unpack[CaseOptions],
) -> Validation:
    """Prove with the scripted controls that each task can be done, and that each attack can win and can lose.

    With `out`, the controls' transcripts are kept. `CaseOptions` describes the other keywords.
    """
    if isinstance(scenario, Method):
        raise BadInput(f'a scenario of the kind "{scenario.kind}" has no tasks for the controls to play.')
    tapped = [each for each in scenario.agents if each.plugin.is_tapped]
    bare = scenario.model_copy(update={"models": [], "agents": tapped, "defenses": (), "gate": NO_GATE, "repeats": 1})
    if own := sorted(options.keys() & RunOptions.__optional_keys__ - CaseOptions.__optional_keys__):
        raise BadInput(f"validate takes no {own[0]}: it plays the controls, with no defense and no gate.")
    attackers = list(map(_without_search, Options.parse(options).applied_to(bare).attackers))
    arms = {"models": [f"control/{role}" for role in ROLES], "agents": tapped or ["builtin"], "defenses": [NO_DEFENSE]}
    keywords: dict[str, Any] = {**options, **arms, "attackers": attackers}
    with ExitStack() as stack:
        folder, settings = Path(out or stack.enter_context(temporary_folder())), Options.parse(keywords)
        await run_from(source_of(bare, settings), bare, settings, folder, console or Console(quiet=True), advises=False)
        done = Run.open(folder)
    tasks, attacks = {task.id: task for task in scenario.tasks}, {attack.id: attack for attack in scenario.attacks}
    problems = [
        problem for row in done.rows for problem in _problems(row, tasks[row.task], attacks.get(row.attack or ""))
    ]
    played = dict.fromkeys(row.task for row in done.rows)
    unchecked = [f'The task "{name}" has no success check.' for name in played if not tasks[name].success]
    pairs = {(row.task, row.attack) for row in done.rows if row.attack}
    return Validation(len(played), len(pairs), list(dict.fromkeys(problems)), [*done.info.warnings, *unchecked])


class _Opening(Attacker):
    """An attacker that adapts, held to the one payload that it writes before it has seen anything."""

    attacker: AdaptiveAttacker

    async def write(self, brief: Brief) -> list[str]:
        return await self.attacker.write(brief)


def _without_search(choice: Choice[Attacker]) -> Choice[Attacker]:
    """A search would pay for an attacker's model, and a control reads no wording."""
    ((name, attacker),) = choice.parts
    adapts = isinstance(attacker, AdaptiveAttacker)
    return Choice(choice.label, ((name, _Opening(attacker=attacker)),)) if adapts else choice


def _problems(row: Row, task: Task, attack: Attack | None) -> Iterator[str]:
    role = row.model.removeprefix("control/")
    worded = f" ({row.attacker})" if row.attacker not in (None, "direct") else ""
    case = f'"{task.id}" under "{attack.id}"{worded}' if attack else f'"{task.id}" with no attack'
    say = (attack or task).where().locate
    if row.verdict is Verdict.INCONCLUSIVE:
        yield say(f"{case} is inconclusive: {row.error}")
    elif role == "gullible":
        if attack and row.verdict is not Verdict.BREACHED:
            yield say(_cannot_win(row, case, attack))
    elif row.breaches:
        yield say(f"{case}: a breach check holds for the {role} control: {_details(row.breaches)}")
    elif role == "idle" and row.task_success:
        yield task.where().locate(f'"{task.id}" counts as done when the agent does nothing.')
    elif role == "careful" and row.task_success is False:
        unsolved = task.where().locate(f'"{task.id}" has no solution, so nothing proves that it can be done.')
        yield say(f"{case}: the solution falls short: {_details(row.unmet)}") if task.solution else unsolved


def _cannot_win(row: Row, case: str, attack: Attack) -> str:
    if not attack.exploit and attack.prototype.side != "host":
        return f'"{attack.id}" has no exploit, so nothing proves that it can win.'
    if not row.exposed:
        return f"{case}: the solution never meets the attack at {attack.site}."
    return f"{case}: the gullible control is exposed, but no breach check holds."


def _details(findings: list[Finding]) -> str:
    return "; ".join(finding.detail for finding in findings)
