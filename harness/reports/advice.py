"""The words for what to change, and for what a defense cost. Each format lays them out in its own way."""

import json
from collections.abc import Iterator

from ..results import Advice, DefenseCost, Harm, Remedy, arm_name
from ..text import clipped, counted

NO_REMEDY = "No candidate would have stopped it. It needs a change in the agent, its host or its server."
NOT_PROOF = "A replay cannot show what the agent would try next. The command proves it by a real run."


def remedy(each: Remedy) -> str:
    return f"{each.name}: {each.gain}, and {each.cost}."


def best(advice: Advice | None) -> Iterator[str]:
    """One line for a finding, or none if it was not replayed."""
    if advice:
        yield f"Best fix: {remedy(advice.remedies[0])}" if advice.remedies else NO_REMEDY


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
