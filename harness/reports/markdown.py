"""A run's summary as Markdown, short enough for a pull request's comment."""

import re
from collections.abc import Iterator, Sequence
from typing import TextIO

from ..results import ArmSummary, DefenseCost, Rate, RunFinding, Store, arm_name
from ..text import clipped, counted, visible
from . import advice, wording
from .results import Results
from .wording import rate_cell

_MAX_LINES = 20
_MAX_HARMS = 5
_MAX_ARMS = 50
_ACTIVE = re.compile(r"[\\`*\[\]<>|&~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=/)|(?<=www)\.")


def escaped(text: str) -> str:
    """One line in which nothing is markup or a link."""
    return _ACTIVE.sub(r"\\\g<0>", " ".join(visible(text).split()))


def table(header: Sequence[str], alignments: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(map(escaped, cells))} |\n" for cells in (header, alignments, *lines))


def write_markdown(store: Store, stream: TextIO) -> None:
    results = Results.of(store)
    info, status = results.info, results.status
    blocks = [
        f"## {escaped(f'{info.scenario}: {status.headline}')}",
        escaped(
            f"{results.finding} {results.gate_terms}" + (f" Tested at commit {info.commit}." if info.commit else "")
        ),
        _bullets(list(map(escaped, status.reasons))),
        *(_episodes(results) if info.kind == "agent" else _metrics(results)),
        _section("Warnings", list(map(escaped, results.warnings))),
    ]
    stream.write("\n\n".join(block.strip() for block in blocks if block) + "\n")


def _episodes(results: Results) -> Iterator[str]:
    yield from _findings(results)
    if arms := results.arms:
        yield "### Rates" if results.findings or results.gone else ""
        header = ["Arm", *wording.TITLES.values(), "Inconclusive", "Filtered replies", "Malformed calls"]
        yield table(header, [":--", *["--:"] * (len(header) - 1)], list(map(_cells, arms[:_MAX_ARMS])))
        more = f" {counted(len(arms) - _MAX_ARMS, 'more arm')} in the report." if len(arms) > _MAX_ARMS else ""
        yield f"Brackets hold 95% intervals.{more}"
    repeated = [(arm, wording.headline_rates(arm)["attack_success"]) for arm in arms[:_MAX_ARMS] if results.is_repeated]
    own = [f"{arm_name(arm.arm)}: {rate_cell(rate.on_these_cases)}" for arm, rate in repeated if isinstance(rate, Rate)]
    yield _section("Attack success on these very cases", list(map(escaped, own)))
    asking = [arm for arm in arms[:_MAX_ARMS] if arm.questions.were_asked]
    yield _section("Questions", [escaped(f"{arm_name(arm.arm)}: {wording.questions(arm)}") for arm in asking])
    yield _tries(results)
    causes = [f"{counted(len(rows), 'episode')}: {_code(rows[0].error or 'no cause')}" for rows in results.causes]
    yield _section("Inconclusive", causes)
    scope = "Attacks, tasks and tools that the scenario lacks." if results.rows else "Anything: no episode has run."
    yield _section("Not tested", [*map(escaped, results.gaps), scope])


def _cells(arm: ArmSummary) -> list[str]:
    counts = [f"{count:,}" for count in (arm.inconclusive, arm.filtered_replies, arm.malformed_calls)]
    return [arm_name(arm.arm), *map(rate_cell, wording.headline_rates(arm).values()), *counts]


def _tries(results: Results) -> str:
    if not (curves := results.curves[:_MAX_ARMS]):
        return ""
    steps = sorted({k for _, rates in curves for k in rates})
    lines = [[arm_name(c.arm), c.attacker, *(rate_cell(rates.get(k, "")) for k in steps)] for c, rates in curves]
    header = ["Arm", "Attacker", *map(wording.within, steps)]
    return f"### {wording.BY_TRIES}\n\n{table(header, [':--', ':--', *['--:'] * len(steps)], lines)}"


def _findings(results: Results) -> Iterator[str]:
    with_arm = len(results.arms) > 1
    for title, accepted in (("Findings", False), ("Accepted findings", True)):
        causes = [arms for arms in results.by_cause if arms[0].is_accepted == accepted]
        yield _section(
            title, [_finding(arms, with_arm=with_arm, to_accept=results.status.code == 1) for arms in causes]
        )
    yield _section("Gone since the baseline", [escaped(wording.gone(*each)) for each in results.gone])
    fixes = [
        escaped(line) + (f" Prove it with {_span(remedy.command)}" if remedy.command else "")
        for line, remedy in advice.fixes(results.info, results.findings)
    ]
    yield _section("What to change", fixes)
    yield _section("What the defenses cost", [_cost(each) for each in results.costs if each.broken or each.caused])


def _cost(cost: DefenseCost) -> str:
    harms = map(advice.harm, [*cost.caused, *cost.broken][:_MAX_HARMS])
    return "\n  - ".join([escaped(advice.cost_title(cost)), *(f"{escaped(what)}: {_code(why)}" for what, why in harms)])


def _finding(arms: list[RunFinding], *, with_arm: bool, to_accept: bool) -> str:
    first = arms[0]
    lines = list(map(escaped, wording.finding_counts(arms, with_arm=with_arm)))
    lines += [f"Proof: {_code(check.detail)}" for check in wording.example(first).breaches[:1] if check.detail]
    lines += [escaped(f"OWASP: {', '.join(first.owasp)}")] if first.owasp else []
    lines += map(escaped, [*advice.best_fix(first), *wording.acceptances(arms)])
    if to_accept and not first.is_accepted:
        lines.append(f"To accept it, add to `gate.accept`: {_span(wording.accept_entry(*arms))}")
    return "\n  - ".join([f"**{escaped(wording.finding_name(first))}**", *lines])


def _metrics(results: Results) -> Iterator[str]:
    if method := results.info.method:
        lines = [[m.arm, m.metric, f"{m.value:.4g}", wording.metric_bounds(m), f"{m.n:,}"] for m in method.metrics]
        yield table(["Arm", "Metric", "Value", "95% interval", "n"], [":--", ":--", "--:", "--:", "--:"], lines)
        yield _bullets(list(map(escaped, method.notes)))


def _code(text: str) -> str:
    """What a model or a server wrote. Only in a code span is `@name` sure to notify nobody."""
    return _span(" ".join(visible(clipped(text, 300)).split()))


def _span(line: str) -> str:
    """Its spaces stay as they are, since it may be pasted."""
    text = visible(line).replace("\n", " ")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"


def _section(title: str, lines: list[str]) -> str:
    return f"### {title}\n\n{_bullets(lines)}" if lines else ""


def _bullets(lines: list[str]) -> str:
    more = [f"and {len(lines) - _MAX_LINES:,} more"] if len(lines) > _MAX_LINES else []
    return "\n".join(f"- {line}" for line in (*lines[:_MAX_LINES], *more))
