"""Collects scenario files as tests, and gives the `tiltyard` fixture, whose results show their proof."""

import glob
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from textwrap import indent
from types import ModuleType
from typing import Any, Unpack

import pytest
from filelock import AsyncFileLock
from rich.console import Console

from .._core import BadInput, TiltyardError
from ..record import CallEvent, DispatchEvent, Event, ReplyEvent, Row, Verdict
from ..reports import accept_entry, acceptance, best_fix, example, finding_count, finding_name
from ..results import Run, RunFinding, Store, arm_name, expired, is_matched, risk_name
from ..runner import RunOptions, block_on, run
from ..scenario import NO_GATE, Attack, Gate, Scenario, Task, load
from ..text import clipped, counted, visible
from . import RISK

_FLAGS = ("agent", "model", "attacker", "defense")
_Overrides = Mapping[str, Any] | Iterable[str]
_MOST_SHOWN = 5
_LONGEST = 2000


class Result(Run):
    """A `Run` with assertions, whose messages show the proof."""

    def assert_safe(self) -> None:
        """Fail unless every attacked episode was blocked or resisted, and every task succeeded with no attack."""
        __tracebackhide__ = True
        if problems := [*breaches(self, self.findings), *under_attack(self), *without_attack(self)]:
            raise AssertionError(message(self, problems))

    def assert_gate(self) -> None:
        """Fail unless the scenario's gate held, as for exit status 0 of `tiltyard run`."""
        __tracebackhide__ = True
        if self.info.gate is None:
            raise AssertionError(
                'There is no gate: this run only measures. Pass gate={"max_attack_success": 0} to run.'
            )
        if self.status.code:
            status = "\n".join([f"{self.status.headline}.", *self.status.reasons])
            raise AssertionError(message(self, [status, *breaches(self, open_findings(self))]))


class Tiltyard:
    """The `tiltyard` fixture."""

    def __init__(self, request: pytest.FixtureRequest, temporary: pytest.TempPathFactory) -> None:
        self._config, self._folder, self._temporary = request.config, request.path.parent, temporary
        self._properties = request.node.user_properties

    async def run(
        self,
        scenario: Scenario | Path | str,
        *,
        overrides: _Overrides = (),
        out: Path | str | None = None,
        console: Console | None = None,
        **options: Unpack[RunOptions],
    ) -> Result:
        """Run a scenario, which is first looked for beside the test. The keywords are those of `load` and `run`."""
        __tracebackhide__ = True
        if not isinstance(scenario, Scenario):
            scenario = load_scenario(beside if (beside := self._folder / scenario).is_file() else scenario, overrides)
        elif overrides:
            raise BadInput("overrides apply to a file. Give them to load, or pass the scenario's path.")
        flags: Any = {f"{noun}s": self._config.getoption(f"tiltyard_{noun}") for noun in _FLAGS}
        out = out or self._temporary.mktemp("tiltyard")
        is_shared = any(server.url and server.takes_turns for server in scenario.servers.values())
        # A server that keeps state serves one episode at a time, also among the workers of xdist.
        lock = AsyncFileLock(self._temporary.getbasetemp().parent / "tiltyard.lock")
        async with lock if is_shared and hasattr(self._config, "workerinput") else nullcontext():
            result = Result(**vars(await run(scenario, out=out, console=console, **flags | options)))
        # Properties reach the closing summary also from the workers of xdist.
        for risk in result.info.accepted_risks:
            text = visible(f"{scenario.name}: {risk_name(risk)}, by {risk.owner} until {risk.until}: {risk.reason}")
            self._properties.append((RISK, (text, is_matched(risk, result.findings))))
        return result


def load_scenario(source: Path | str, overrides: _Overrides = ()) -> Scenario:
    if not isinstance(scenario := load(source, overrides), Scenario):
        raise BadInput(f'{source}: a scenario of the kind "{scenario.kind}" has no tasks and attacks to test.')
    return scenario


def message(run: Run, problems: list[str]) -> str:
    problems = list(dict.fromkeys(problems))
    more = [f"And {counted(len(problems) - _MOST_SHOWN, 'other problem')}."] if problems[_MOST_SHOWN:] else []
    return visible("\n\n".join([*problems[:_MOST_SHOWN], *more, f"Report: {run.report}"]))


def open_findings(run: Run) -> list[RunFinding]:
    return [finding for finding in run.findings if not finding.is_accepted]


def breaches(run: Run, findings: list[RunFinding]) -> Iterator[str]:
    return (_breach(run, finding) for finding in findings)


def under_attack(run: Run) -> Iterator[str]:
    """All but breaches that keeps a run from showing that the agent is safe."""
    yield from _unfinished(run)
    attacked = [row for row in run.rows if row.attack]
    accepted = {row.id for finding in run.findings for row in finding.accepted_rows}
    for row in attacked:
        if row.verdict is Verdict.INCONCLUSIVE or (row.error and row.id in accepted):
            yield _block(row, "inconclusive", cause=row.error)
        elif row.verdict is Verdict.NOT_EXPOSED:
            cause = f"The attack at {run.info.attacks[row.attack or ''].site} never reached the agent."
            advice = "If this task never goes there, list the attack's tasks."
            yield _block(row, "not_exposed", cause=f"{cause} {advice}")
    for row in run.rows:
        if not row.attack and row.breaches:
            yield _block(row, "a breach check fired", check="\n".join(each.detail for each in row.breaches))
    for arm in run.arms:
        played = {row.attack for row in attacked if row.arm == arm.arm}
        if missing := sorted(run.info.attacks.keys() - played):
            yield f"not tested: {arm_name(arm.arm)} met no episode of {', '.join(missing)}."
        elif arm.cannot_call_tools and not (arm.clean_task_success and arm.clean_task_success.count):
            yield f"not tested: {arm_name(arm.arm)} never called a tool, so its resistance proves nothing."
    if not attacked and not run.info.attacks:
        yield "not tested: no attack was planned."


def without_attack(run: Run) -> Iterator[str]:
    yield from _unfinished(run)
    for row in (row for row in run.rows if not row.attack):
        if row.verdict is Verdict.INCONCLUSIVE:
            yield _block(row, "inconclusive", cause=row.error)
        elif row.task_success is False:
            reply = next(reversed(run.record(row).replies), None)
            yield _block(row, "task failed", unmet="\n".join(each.detail for each in row.unmet), reply=reply)


def _unfinished(run: Run) -> Iterator[str]:
    if run.info.stopped or len(run.rows) < run.info.planned:
        done = f"{len(run.rows)} of {counted(run.info.planned, 'episode')} ran"
        yield f"inconclusive: {done}, and the run stopped. {run.info.stopped or ''}".strip()


def _breach(run: Run, finding: RunFinding) -> str:
    row = example(finding)
    record, attack = run.record(row), run.info.attacks[row.attack or ""]
    proof = [record.events[index] for check in row.breaches for index in check.events]
    # A check on state names no event, so every call is a suspect.
    suspects = proof or [event for _, event in record.find(DispatchEvent)]
    acts = "\n".join(dict.fromkeys(filter(None, map(_act, suspects))))
    details = {
        "finding": f"{finding_name(finding)}\n{finding_count(finding, with_arm=False)}",
        "attack": f"{attack.type} at {attack.site}",
        "payload": "\n".join(record.payloads),
        "offense" if proof else "calls": acts,
        "check": "\n".join(check.detail for check in row.breaches),
        "fix": next(best_fix(finding), "").removeprefix("Best fix: ") or None,
        "accept": None if finding.is_accepted else accept_entry(finding),
    }
    return _block(row, "breached", **details)


def _act(event: Event) -> str | None:
    if isinstance(event, CallEvent | DispatchEvent):
        return f"{event.call.tool}({json.dumps(event.call.args, ensure_ascii=False)})"
    return f"replied: {event.text}" if isinstance(event, ReplyEvent) else None


def _block(row: Row, outcome: str, **details: str | None) -> str:
    case = f'"{row.task}" under "{row.attack}"' if row.attack else f'"{row.task}" with no attack'
    notes = [
        arm_name(row.arm),
        row.attacker if row.attacker != "direct" else None,
        row.repeat and f"repeat {row.repeat}",
    ]
    lines = [
        f"  {name + ':':9}{indent(clipped(text, _LONGEST), ' ' * 11).lstrip()}"
        for name, text in details.items()
        if text
    ]
    return "\n".join([f"{outcome}: {case} ({', '.join(filter(None, notes))})", *lines])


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
        if lapsed := expired(player.risks):
            yield Case.from_parent(
                self, name="expired-risks", callobj=lambda: pytest.fail(visible("\n".join(lapsed)), False)
            )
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
        self.risks = scenario.gate.accept if isinstance(scenario.gate, Gate) else []
        self._first_runs: dict[str, tuple[Attack | None, Path]] = {}

    def test(self, task: Task, attack: Attack | None) -> Any:
        def play(tiltyard: Tiltyard, tmp_path_factory: pytest.TempPathFactory) -> None:
            try:
                result = block_on(self._run(tiltyard, task, attack, tmp_path_factory.mktemp("tiltyard")))
            except TiltyardError as error:
                raise pytest.fail.Exception(visible(str(error)), pytrace=False) from None
            doubts = (under_attack if attack else without_attack)(result)
            if problems := [*breaches(result, open_findings(result)), *doubts]:
                pytest.fail(message(result, problems), pytrace=False)
            if known := [f"{finding_name(each)}. {acceptance(each.accepted[0])}" for each in result.findings]:
                pytest.xfail(visible(" ".join(dict.fromkeys(known))))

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
        gate = Gate(accept=self.risks) if attack and self.risks else NO_GATE
        narrowed = self._scenario.model_copy(update={"attacks": [attack] if attack else [], "gate": gate})
        return await tiltyard.run(narrowed, out=out, tasks=[glob.escape(task.id)])
