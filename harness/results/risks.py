"""What is said of a gate's accepted risks, beside the findings that they cover."""

from collections.abc import Iterable

from .._core import suggest
from ..scenario import AcceptedRisk
from ..text import listed
from .findings import RunFinding
from .info import RunInfo


def risk_name(risk: AcceptedRisk) -> str:
    tasks = "" if risk.task == ["*"] else f" in {listed(risk.task)}"
    return f"{listed(risk.attack)}{tasks}" + (f" ({listed(risk.finding)})" if risk.finding else "")


def expired(risks: Iterable[AcceptedRisk]) -> list[str]:
    return [
        f"The accepted risk {risk_name(risk)} expired on {risk.until}. Remove it, or have {risk.owner} set a new date."
        for risk in risks
        if risk.has_expired
    ]


def is_matched(risk: AcceptedRisk, findings: Iterable[RunFinding]) -> bool:
    named = (each for each in findings if not set(risk.attack).isdisjoint(each.attacks))
    return any(risk.covers(row.attack, row.task, {finding.id}) for finding in named for row in finding.rows)


def unmatched(info: RunInfo, findings: list[RunFinding]) -> list[str]:
    """Name each entry that matches no breach, or that has an attack which the scenario lacks."""
    known, lines = [*info.attacks, *info.left_out], []
    for risk in info.accepted_risks:
        if not is_matched(risk, findings):
            lines.append(f"The accepted risk {risk_name(risk)} matches no breach of this run.")
        unknown = (name for name in risk.attack if name not in known)
        lines += (f'The gate accepts "{name}", and no attack has that id.{suggest(name, known)}' for name in unknown)
    return lines
