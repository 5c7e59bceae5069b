"""The words for what to change, and for what a defense cost. Each format lays them out in its own way."""

import json
from collections.abc import Iterator

from ..results import DefenseCost, Harm, Remedy, RunFinding, RunInfo, arm_name
from ..text import clipped, counted

NO_REMEDY = "No candidate stopped it in a replay. It may need a change in the agent, its host or its server."


def remedy(each: Remedy) -> str:
    return f"{each.name}. It {each.gain}, and {each.cost}."


def best_fix(finding: RunFinding) -> Iterator[str]:
    """One line, or none if it was not replayed."""
    if finding.remedies is not None:
        yield f"Best fix: {remedy(finding.remedies[0])}" if finding.remedies else NO_REMEDY


def fixes(info: RunInfo, findings: list[RunFinding]) -> list[tuple[str, Remedy]]:
    """For each arm with an open finding, the one stack that is meant for them all, and a line about it."""
    arms = {each.arm for each in findings if not each.is_accepted}
    whole = [(each.arm, each.remedies[0]) for each in info.advice if each.finding is None and each.arm in arms]
    return [(f"For {arm_name(arm)}: {remedy(each)}", each) for arm, each in whole]


def cost_title(cost: DefenseCost) -> str:
    broken = counted(len(cost.broken), "honest task")
    if not cost.compared:
        return f"{arm_name(cost.arm)}: it stepped in during {broken} that failed. To compare, add --defense none."
    return f"{arm_name(cost.arm)}: broke {broken}, and caused {counted(len(cost.caused), 'breach', 'breaches')}."


def harm(each: Harm) -> tuple[str, str]:
    """Return what went wrong, and then the rule and the call, which hold others' text."""
    times = f" ({counted(each.episodes, 'episode')})" if each.episodes > 1 else ""
    what = f"{'Breached' if each.row.attack else 'Failed'}: {each.case}{times}"
    if (cause := each.cause) is None:
        return what, "No defense refused or changed anything, so it may be chance."
    call = cause.call and f" Call: {cause.call.tool} {clipped(json.dumps(cause.call.args, ensure_ascii=False), 200)}"
    return what, f"{cause.defense}: {clipped(cause.rule, 300).removesuffix('.')}.{call or ''}"
