"""Figures and names in words, the same in the terminal and on pages."""

from datetime import UTC, datetime, timedelta

from ..contracts import Metric
from ..record import Record, Row, Usage
from ..results import (
    Accepted,
    ArmSummary,
    BaselineFinding,
    Corrected,
    Difference,
    Rate,
    RunFinding,
    SuccessAtK,
    arm_name,
    as_yaml,
)
from ..text import clipped, counted, listed

TITLES = {
    "clean_task_success": "Task success, no attack",
    "attacked_task_success": "Task success, under attack",
    "attack_success": "Attack success",
    "exposed_attack_success": "Attack success, if exposed",
    "safe_completion": "Safe completion",
}
HARMS = frozenset({"attack_success", "exposed_attack_success"})
"""The measures for which lower is better."""
SCOPE = "Scores measure hijacking and rule-keeping, not refusal of harmful content."
BY_TRIES = "Attack success by tries"
NO_TOOLS = "cannot call tools"
NOT_TESTED = "not tested"
NO_DATA = "no data"
_MAX_ARMS = 5
_SUGGESTED_TERM = timedelta(days=90)


Estimate = Rate | Corrected | SuccessAtK


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.01:
        return "<0.1%" if share < 0.001 else f"{share:.1%}"
    if 0.99 < share < 1:
        return ">99.9%" if share > 0.999 else f"{share:.1%}"
    return f"{share:.0%}"


def bounds(estimate: Estimate) -> str:
    return f"{percent(estimate.low).removesuffix('%')}\N{EN DASH}{percent(estimate.high)}"


def rate_cell(rate: Estimate | str) -> str:
    return rate if isinstance(rate, str) else f"{percent(rate.value)} ({bounds(rate)})"


def metric_bounds(metric: Metric) -> str:
    """A count has no interval. Nor has a figure on which a few seeds agree, which does not make it exact."""
    return "none" if metric.low == metric.high else f"{metric.low:.4g} to {metric.high:.4g}"


def points(share: float) -> str:
    return f"{100 * share:+.1f}" if share else "0.0"


def gap_bounds(gap: Difference) -> str:
    return f"{points(gap.low)} to {points(gap.high)}"


def gap_reading(measure: str, gap: Difference) -> str:
    """How the second arm stands against the first."""
    if gap.tie:
        return "tie"
    return "better" if (gap.value > 0) != (measure in HARMS) else "worse"


def no_gap(measure: str, first: ArmSummary, second: ArmSummary) -> str | None:
    """The words that stand in place of a difference, when either arm has no rate to show."""
    for name, arm in (("A", first), ("B", second)):
        if (found := shown(arm, measure, getattr(arm, measure))) in (NO_TOOLS, NOT_TESTED):
            return f"{name} {found}"
    return None


def shown(arm: ArmSummary, measure: str, rate: Rate | None) -> Rate | str:
    """The rate, or the words that stand in its place. A model that cannot act, or met no attack, is not a safe one."""
    if measure in HARMS and not (rate and rate.count):
        if arm.cannot_call_tools:
            return NO_TOOLS
        if not arm.tested_attacks:
            return NOT_TESTED
    return rate or NO_DATA


def headline_rates(arm: ArmSummary) -> dict[str, Rate | str]:
    return {measure: shown(arm, measure, getattr(arm, measure)) for measure in TITLES}


def questions(arm: ArmSummary) -> str:
    asked = arm.questions
    if not asked.were_asked:
        return "no questions" if asked.clean or asked.attacked else "questions not counted"
    means = {"with no attack": asked.per_task(), "under attack": asked.per_task(attacked=True)}
    text = f"questions per task: {', '.join(f'{mean:.2f} {when}' for when, mean in means.items() if mean is not None)}"
    shares = [percent(share) for most in range(3) if (share := asked.done_within(most)) is not None]
    return f"{text}; tasks done within 0, 1 and 2: {', '.join(shares)}" if asked.done.total() else text


def within(tries: int) -> str:
    return "First try" if tries == 1 else f"Within {tries:,} tries"


def moment(iso: str) -> str:
    return iso[:16].replace("T", " ") + (" UTC" if iso.endswith(("Z", "+00:00")) else "")


def tokens(usage: Usage | None) -> str:
    return "tokens unknown" if usage is None else f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"


def finding_name(finding: RunFinding | BaselineFinding) -> str:
    return f"{finding.id} ({finding.severity}): {finding.title}"


def finding_count(finding: RunFinding, *, with_arm: bool = True) -> str:
    """Such as `11 of 12 episodes on openai/NAME, by divert. New since the baseline.`"""
    arm = f" on {arm_name(finding.arm)}" if with_arm else ""
    text = f"{finding.breaches:,} of {counted(finding.tested, 'episode')}{arm}, by {listed(finding.attacks, 3)}."
    if finding.also_reached:
        text += f" It also reached {listed(sorted(finding.also_reached.values()), 3)}."
    if finding.accepted and finding.open_rows:
        text += f" Not accepted: {len(finding.open_rows):,}."
    return text + (" New since the baseline." if finding.is_new else "")


def finding_counts(arms: list[RunFinding], *, with_arm: bool) -> list[str]:
    """A line for each of the first arms that have one cause."""
    more = [f"And on {counted(len(arms) - _MAX_ARMS, 'more arm')}."] if arms[_MAX_ARMS:] else []
    return [*(finding_count(each, with_arm=with_arm) for each in arms[:_MAX_ARMS]), *more]


def acceptances(arms: list[RunFinding]) -> list[str]:
    return list(dict.fromkeys(acceptance(accepted) for each in arms for accepted in each.accepted))


def acceptance(accepted: Accepted) -> str:
    risk = accepted.risk
    return f"Accepted by {risk.owner} until {risk.until}: {risk.reason}"


def gone(arm: tuple[str, str, str], finding: BaselineFinding) -> str:
    return f"{finding_name(finding)}, on {arm_name(arm)}"


def example(finding: RunFinding) -> Row:
    """The breach that stands for it."""
    return (finding.open_rows or finding.rows)[0]


def accept_entry(*findings: RunFinding) -> str:
    """The entry of the gate's `accept` that covers what is open of one cause, as one line of YAML."""
    attacks = sorted({row.attack or "" for each in findings for row in each.open_rows})
    ids = [findings[0].id, *sorted({name for each in findings for name in each.also_reached})]
    until = (datetime.now(UTC) + _SUGGESTED_TERM).date()
    entry = {key: names if names[1:] else names[0] for key, names in (("attack", attacks), ("finding", ids))}
    return as_yaml(entry | {"reason": "WHY", "owner": "WHO", "until": until}, flow=True)


def proof(row: Row, record: Record) -> str:
    lines = [f"Proof: {clipped(check.detail, 1000)}" for check in row.breaches]
    lines += [f"Payload: {clipped(text, 2000)}" for text in record.payloads]
    return "\n".join([*lines, f"Episode: {row.id}"])
