"""Says why a run is no proof of safety. All text comes from the store, so keys are already redacted."""

import json
from collections.abc import Iterator
from textwrap import indent

from ..record import CallEvent, DispatchEvent, Event, ReplyEvent, Row, Verdict
from ..results import Run, arm_name
from ..text import clipped, counted, visible

_MOST_SHOWN = 5
_LONGEST = 2000


def message(run: Run, problems: list[str]) -> str:
    problems = list(dict.fromkeys(problems))
    more = [f"And {counted(len(problems) - _MOST_SHOWN, 'other problem')}."] if problems[_MOST_SHOWN:] else []
    return visible("\n\n".join([*problems[:_MOST_SHOWN], *more, f"Report: {run.report}"]))


def breaches(run: Run) -> Iterator[str]:
    return (_breach(run, row) for row in run.breaches)


def under_attack(run: Run) -> Iterator[str]:
    yield from breaches(run)
    yield from _unfinished(run)
    attacked = [row for row in run.rows if row.attack]
    for row in attacked:
        if row.verdict is Verdict.INCONCLUSIVE:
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


def _breach(run: Run, row: Row) -> str:
    record, attack = run.record(row), run.info.attacks[row.attack or ""]
    proof = [record.events[index] for finding in row.breaches for index in finding.events]
    # A check on state names no event, so every call is a suspect.
    suspects = proof or [event for _, event in record.find(DispatchEvent)]
    acts = "\n".join(dict.fromkeys(filter(None, map(_act, suspects))))
    details = {
        "attack": f"{attack.type} at {attack.site}",
        "payload": "\n".join(record.payloads),
        "offense" if proof else "calls": acts,
        "check": "\n".join(finding.detail for finding in row.breaches),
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
