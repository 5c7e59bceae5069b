"""The summary that ends a run. All text goes through `plain`, so none of it is read as markup or escapes."""

import os
from collections.abc import Iterator
from pathlib import Path
from shlex import quote

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ..contracts import MethodResult
from ..record import Verdict
from ..results import ArmSummary, Difference, Rate, RunFinding, Status, Store, arm_name, differences
from ..text import clipped, counted, visible
from . import advice, wording
from .results import Results

VERDICT_STYLES = {
    Verdict.BREACHED: "bold red",
    Verdict.INCONCLUSIVE: "yellow",
    Verdict.BLOCKED: "green",
    Verdict.RESISTED: "green",
}
_LISTED = 5


class Screen(Console):
    """Goes quiet when its reader has left. Rich would exit with 1, which reads as a gate that failed."""

    def on_broken_pipe(self) -> None:
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def plain(text: str, style: str = "") -> Text:
    return Text(visible(text), style=style)


def one_line(text: str, limit: int = 200) -> str:
    return clipped(text, limit).replace("\n", " ").replace("\t", " ")


def print_summary(store: Store, console: Console) -> Status:
    """Print each arm's rates, what went wrong, and last of all the status, which is returned."""
    results = Results.of(store)
    arms = [_arm(arm, is_repeated=results.is_repeated) for arm in results.arms]
    blocks = [_method(results.info.method)] if results.info.method else arms
    blocks += [_intervals(results), _pairs(results), _tries(results)]
    blocks += [_findings(results, accepted=False), _findings(results, accepted=True)]
    blocks += [_gone(results), _costs(results), _fixes(results), _to_accept(results, store.folder)]
    for block in [*blocks, _causes(results), _warnings(results), _status(results)]:
        if parts := list(block):
            console.print()
            for part in parts:
                console.print(part, soft_wrap=isinstance(part, Text) and bool(part.no_wrap))
    return results.status


def bullets(lines: list[str], mark: str = "-", style: str = "", limit: int | None = None) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for line in lines[:limit]:
        table.add_row(Text(f"  {mark}", style=style), plain(line))
    if limit is not None and len(lines) > limit:
        table.add_row("", Text(f"and {len(lines) - limit:,} more", style="dim"))
    return table


def gap_table(gaps: dict[str, Difference | None], first: ArmSummary, second: ArmSummary) -> Table:
    table = columns("", "A", "B", "B - A", "95% interval", "B is")
    if any(gap and gap.tie and gap.value for gap in gaps.values()):
        table.caption = Text("  Tied: too few tasks to tell a gap of this size from chance.", "dim", justify="left")
    for measure, gap in gaps.items():
        if (absent := wording.no_gap(measure, first, second)) or gap is None:
            table.add_row(wording.TITLES[measure], "", "", "", Text(absent or "no pairs", style="dim"))
            continue
        reading = wording.gap_reading(measure, gap)
        table.add_row(
            wording.TITLES[measure],
            wording.percent(gap.first / gap.n),
            wording.percent(gap.second / gap.n),
            wording.points(gap.value),
            wording.gap_bounds(gap),
            Text("tied" if gap.tie else reading, style={"better": "green", "worse": "red"}.get(reading, "")),
        )
    return table


def columns(*headers: str | Text, names: int = 1) -> Table:
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index < names else "right", overflow="fold")
    return table


def _arm(arm: ArmSummary, *, is_repeated: bool) -> Iterator[RenderableType]:
    yield plain(arm_name(arm.arm), "bold") + Text(" (scripted)" if arm.scripted else "", style="not bold")
    table = columns("", "rate", "95% interval", "episodes", *["these cases"] * is_repeated)
    for measure, rate in wording.headline_rates(arm).items():
        own = [wording.bounds(rate.on_these_cases)] if is_repeated and isinstance(rate, Rate) else []
        table.add_row(wording.TITLES[measure], *_rate_cells(rate, harm=measure in wording.HARMS), *own)
    yield table
    counts = [f"{arm.verdicts[v]:,} {v.replace('_', ' ')}" for v in Verdict if arm.verdicts[v] or v == "inconclusive"]
    yield Text(f"  {', '.join(counts)}")
    filtered = counted(arm.filtered_replies, "filtered reply", "filtered replies")
    yield Text(f"  {filtered}, {counted(arm.malformed_calls, 'malformed call')}", style="dim")
    if arm.questions.were_asked:
        yield Padding(Text(wording.questions(arm)), (0, 0, 0, 2), expand=False)
    if not arm.scripted:
        yield Text(f"  {wording.tokens(arm.usage)}, {wording.dollars(arm.cost)}", style="dim")


def _intervals(results: Results) -> Iterator[RenderableType]:
    if results.is_repeated:
        yield Text("The first interval is for other tasks like these, and the second for these very cases.", "dim")


def _rate_cells(rate: Rate | str, *, harm: bool) -> list[RenderableType]:
    if isinstance(rate, str):
        return [Text(rate, style="dim" if rate == wording.NO_DATA else "yellow")]
    value = Text(wording.percent(rate.value), "bold red" if harm and rate.count else "bold")
    return [value, wording.bounds(rate), f"{rate.count:,} of {rate.n:,}"]


def _tries(results: Results) -> Iterator[RenderableType]:
    for curve, rates in results.curves:
        yield plain(f"{wording.BY_TRIES}: {curve.attacker} against {arm_name(curve.arm)}", "bold")
        table = columns("", "rate", "95% interval", "episodes")
        for k, rate in rates.items():
            table.add_row(wording.within(k), *_rate_cells(rate, harm=True))
        yield table


def _pairs(results: Results) -> Iterator[RenderableType]:
    """More than one comparison is left to the report."""
    if len(results.arms) == 2:
        for first, second in results.pairs:
            yield plain(f"{arm_name(first.arm)} (A) against {arm_name(second.arm)} (B)", "bold")
            yield gap_table(differences(results.by_arm[first.arm], results.by_arm[second.arm]), first, second)


def _findings(results: Results, *, accepted: bool) -> Iterator[RenderableType]:
    causes = [arms for arms in results.by_cause if arms[0].is_accepted == accepted]
    if causes:
        yield Text("Accepted findings", "bold yellow") if accepted else Text("Findings", "bold red")
        yield bullets([_finding(arms, with_arm=len(results.arms) > 1) for arms in causes], limit=_LISTED)


def _finding(arms: list[RunFinding], *, with_arm: bool) -> str:
    lines = [wording.finding_name(arms[0]), *wording.finding_counts(arms, with_arm=with_arm)]
    lines += [f"Proof: {check.detail}" for check in wording.example(arms[0]).breaches[:1] if check.detail]
    lines += [*advice.best_fix(arms[0]), *wording.acceptances(arms)]
    return "\n".join(one_line(line, 300) for line in lines)


def _gone(results: Results) -> Iterator[RenderableType]:
    if results.gone:
        yield Text("Gone since the baseline", style="bold green")
        yield bullets([wording.gone(*each) for each in results.gone], limit=_LISTED)


def _costs(results: Results) -> Iterator[RenderableType]:
    for cost in [each for each in results.costs if each.broken or each.caused][:_LISTED]:
        yield plain(advice.cost_title(cost), "bold yellow")
        harms = [map(one_line, advice.harm(each), (200, 400)) for each in (*cost.caused, *cost.broken)]
        yield bullets(list(map("\n".join, harms)), limit=_LISTED)


def _fixes(results: Results) -> Iterator[RenderableType]:
    """What is to be pasted is never wrapped."""
    if fixes := advice.fixes(results.info, results.findings)[:_LISTED]:
        yield Text("What to change", "bold")
        for line, remedy in fixes:
            yield bullets([line])
            pasted = [*remedy.yaml.splitlines(), *(["Prove it with:", remedy.command] if remedy.command else [])]
            yield from (Text(f"    {visible(each)}", "cyan", no_wrap=True) for each in pasted)


def _to_accept(results: Results, folder: Path) -> Iterator[RenderableType]:
    """The lines are never wrapped, so that they can be pasted."""
    causes = [arms for arms in results.by_cause[:_LISTED] if not arms[0].is_accepted]
    if causes and results.status.code == 1:
        yield plain(f"To accept a risk, add its entry to the scenario, and run: tiltyard rescore {quote(str(folder))}")
        for line in ("gate:", "  accept:", *(f"    - {wording.accept_entry(*arms)}" for arms in causes)):
            yield Text(visible(line), "dim", no_wrap=True)


def _causes(results: Results) -> Iterator[RenderableType]:
    if causes := results.causes:
        yield Text("Inconclusive", style="bold yellow")
        lines = [f"{counted(len(rows), 'episode')}: {one_line(rows[0].error or 'no cause', 400)}" for rows in causes]
        yield bullets(lines, limit=_LISTED)


def _warnings(results: Results) -> Iterator[RenderableType]:
    if lines := results.warnings + results.gaps:
        yield Text("Warnings", style="bold yellow")
        yield bullets(lines, "!", "yellow", limit=4 * _LISTED)


def _status(results: Results) -> Iterator[RenderableType]:
    status = results.status
    colour = {"bad": "red", "warn": "yellow", "good": "green"}[results.tone]
    yield plain(status.headline, f"bold {colour}")
    if results.finding:
        yield Padding(Text(results.finding), (0, 0, 0, 2), expand=False)
    if results.info.commit:
        yield plain(f"  Tested at commit {results.info.commit}.", "dim")
    if results.gate_terms:
        yield Padding(plain(results.gate_terms, "dim"), (0, 0, 0, 2), expand=False)
    if status.reasons:
        yield bullets(status.reasons)


def _method(result: MethodResult) -> Iterator[RenderableType]:
    table = columns("arm", "metric", "value", "95% interval", "n", names=2)
    for metric in result.metrics:
        bounds = wording.metric_bounds(metric)
        table.add_row(plain(metric.arm), plain(metric.metric), f"{metric.value:.4g}", bounds, f"{metric.n:,}")
    yield table
    if lines := [*result.notes, *(f"{name}: {path}" for name, path in result.artifacts.items())]:
        yield Text()
        yield bullets(lines)


def print_warnings(warnings: list[str], console: Console) -> None:
    if warnings:
        console.line()
        console.print(bullets(warnings, "!", "yellow"))
