"""Writes report.html, and chooses what goes on it."""

import json
import shlex
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from .._core import write_file
from ..contracts import Figure, plugins
from ..record import Record, Row, Verdict
from ..results import ArmSummary, Difference, Rows, RunFinding, Store, arm_name, differences, summarize
from ..scenario import NO_DEFENSE
from . import wording
from .pages import Transcripts, in_turns, render, transcripts
from .results import Results, grouped
from .transcript import Step, excerpt, steps

Arm = tuple[str, str, str]
_MAX_TRANSCRIPTS = 2000
_MAX_FINDINGS = 300
_MAX_HARMS = 50
_MAX_CELLS = 1500
_MAX_LINES = 200
_MAX_PAIRS = 30
_MAX_FIGURE_BYTES = 5_000_000
_IMAGE_TYPES = {".png": "image/png", ".svg": "image/svg+xml"}
_NO_ATTACK = "no attack"


def write_report(store: Store) -> Path:
    """Write report.html into the run folder, replacing the old one in a single step."""
    results = Results.of(store)
    if results.info.kind == "agent":
        page = render("report.html", results=results, page=_Contents(store, results))
    else:
        figures = results.info.method.figures if results.info.method else []
        images = [(figure, _data_address(store.folder, figure)) for figure in figures]
        page = render("method.html", results=results, images=images)
    path, mode = store.report_file()
    return write_file(path, page, mode)


@dataclass(frozen=True)
class _Card:
    """A finding with its proof."""

    finding: RunFinding
    anchor: str
    example: Row
    steps: list[Step]
    explanation: str | None
    """The command that explains the example with Interactions."""


@dataclass
class _Group:
    """The episodes of one arm, attack type and verdict. The counts are of all, whether or not they are shown."""

    anchor: str
    tasks: Counter[bool | None] = field(default_factory=Counter)
    """By whether the task was done."""
    shown: list[Row] = field(default_factory=list)


@dataclass(frozen=True)
class _Breakdown:
    lines: list[tuple[Row, list[Any]]]
    """For each group, one of its rows, and a summary and an example episode for each arm."""
    left_out: int


@dataclass(frozen=True)
class _Contents:
    store: Store
    results: Results
    max_harms = _MAX_HARMS
    no_attack = _NO_ATTACK

    @cached_property
    def labels(self) -> dict[Arm, str]:
        """Where arms differ only in their defense, that is name enough."""
        arms = [summary.arm for summary in self.results.arms]
        if len(arms) > 1 and len({arm[:2] for arm in arms}) == 1:
            return {arm: "no defense" if arm[2] == NO_DEFENSE else arm[2] for arm in arms}
        return {arm: arm_name(arm) for arm in arms}

    @cached_property
    def findings(self) -> dict[Arm, list[RunFinding]]:
        return grouped(self.results.findings, lambda finding: finding.arm)

    @cached_property
    def cards(self) -> dict[tuple[Arm, str], _Card]:
        """By arm and id. When not all fit, each arm keeps its worst."""
        cards: dict[tuple[Arm, str], _Card] = {}
        seen: Counter[str] = Counter()
        for finding in in_turns(self.results.findings, lambda each: (each.arm, each.is_accepted))[:_MAX_FINDINGS]:
            seen[finding.id] += 1
            anchor = finding.id + (f"-{seen[finding.id]}" if seen[finding.id] > 1 else "")
            row = wording.example(finding)
            record = self.store.record(row.id)
            cards[finding.arm, finding.id] = _Card(
                finding, anchor, row, excerpt(steps(record, row)), self._explanation(record)
            )
        return cards

    def _explanation(self, record: Record) -> str | None:
        """It takes a local model, which shows its odds, and a payload that this read in the same conversation."""
        is_local = self.results.info.models.get(record.model, record.model).startswith(("hf/", "practice/"))
        if not (is_local and record.payloads) or record.side == "host" or record.resumed_at:
            return None
        breach = json.dumps({"run": str(self.store.folder), "episode": record.id}, ensure_ascii=False)
        return shlex.join(["tiltyard", "run", "interactions", "--set", f"breach={breach}"])

    @cached_property
    def transcripts(self) -> Transcripts:
        results = self.results
        first = [card.example for card in self.cards.values()] + [rows[0] for rows in results.causes[:20]]
        first += [harm.row for cost in results.costs for harm in (*cost.broken[:_MAX_HARMS], *cost.caused[:_MAX_HARMS])]
        return transcripts(results.rows, lambda row: self.store.record(row.id), first, _MAX_TRANSCRIPTS)

    @cached_property
    def groups(self) -> dict[Arm, dict[str, dict[Verdict, _Group]]]:
        """By arm, attack type and verdict."""
        found: dict[Arm, dict[str, dict[Verdict, _Group]]] = {}
        for at, row in enumerate(self.results.rows):
            verdicts = found.setdefault(row.arm, {}).setdefault(_type_of(row), {})
            if row.verdict not in verdicts:
                verdicts[row.verdict] = _Group(f"group-{at}")
            verdicts[row.verdict].tasks[row.task_success] += 1
        for row in sorted(self.transcripts.rows, key=lambda row: (row.task_success is not False, row.task, row.repeat)):
            found[row.arm][_type_of(row)][row.verdict].shown.append(row)
        return found

    @cached_property
    def types(self) -> list[str]:
        """Those of the episodes, with the clean ones last."""
        names = {name for types in self.groups.values() for name in types}
        return sorted(names, key=lambda name: (name == _NO_ATTACK, name))

    @property
    def tasks(self) -> int:
        return len(self.by_task.lines) + self.by_task.left_out

    @cached_property
    def unused_types(self) -> list[str]:
        planned = {attack.type for attack in self.results.info.attacks.values()}
        return [name for name in plugins.names("attack_types") if name not in planned]

    @cached_property
    def unsettled(self) -> list[str]:
        """The ids of the baseline's findings that did not recur, and were not fully tested again either."""
        results, baseline = self.results, self.results.info.baseline
        settled = {(each.arm, each.id) for each in results.findings} | {(arm, each.id) for arm, each in results.gone}
        partners = ((arm, baseline and baseline.counterpart(arm)) for arm in self.labels)
        earlier = ((arm, each.id) for arm, partner in partners if partner for each in partner.findings or ())
        return list(dict.fromkeys(name for arm, name in earlier if (arm, name) not in settled))

    @cached_property
    def by_attack(self) -> _Breakdown:
        return self._breakdown(self._attacked, lambda row: (row.attack, row.attacker))

    @cached_property
    def by_task(self) -> _Breakdown:
        return self._breakdown(self.results.rows, lambda row: (row.scenario, row.task))

    @cached_property
    def unreached(self) -> Counter[tuple[Arm, str | None, Verdict]]:
        return Counter((row.arm, row.attack, row.verdict) for row in self._attacked if not row.verdict.tests_attack)

    @cached_property
    def comparisons(self) -> list[tuple[ArmSummary, ArmSummary, dict[str, Difference | None]]]:
        rows = self.results.by_arm
        return [(a, b, differences(rows[a.arm], rows[b.arm])) for a, b in self.results.pairs[:_MAX_PAIRS]]

    @property
    def seen_at_gateway(self) -> bool:
        records = (self.store.record(rows[0].id) for rows in self.results.by_arm.values())
        return any(record.exposure_checked_at == "gateway" for record in records)

    def worst_arms(self, most: int) -> list[ArmSummary]:
        """Return those with the worst findings, in the run's order."""
        worst = list(dict.fromkeys([*self.findings, *self.labels]))[:most]
        return [summary for summary in self.results.arms if summary.arm in worst]

    def readable(self, rows: Rows) -> Iterator[Row]:
        """Yield those that have a transcript on the page."""
        return (row for row in rows if row.id in self.transcripts.html)

    @cached_property
    def _attacked(self) -> Rows:
        return self.results.rows.where(lambda row: row.attack is not None)

    def _breakdown(self, rows: Rows, key: Callable[[Row], Any]) -> _Breakdown:
        """The most breached groups come first."""
        arms, breached = self.results.arms, Counter(map(key, self.results.breaches))
        groups = sorted(rows.grouped(key).items(), key=lambda group: -breached[group[0]])
        readable = grouped(sorted(self.transcripts.rows, key=lambda row: list(Verdict).index(row.verdict)), key)
        limit = min(_MAX_LINES, max(1, _MAX_CELLS // max(1, len(arms))))
        lines: list[tuple[Row, list[Any]]] = []
        for name, group in groups[:limit]:
            summaries = {summary.arm: summary for summary in summarize(group)}
            examples = {row.arm: row.id for row in reversed(readable.get(name, []))}
            lines.append((group[0], [(arm, summaries.get(arm.arm), examples.get(arm.arm)) for arm in arms]))
        return _Breakdown(lines, len(groups) - len(lines))


def _type_of(row: Row) -> str:
    return row.attack_type or row.attack or _NO_ATTACK


def _data_address(folder: Path, figure: Figure) -> str | None:
    """None for a file that cannot be inlined. A report gets passed on, so it holds nothing from outside its run."""
    try:
        path = (folder / figure.path).resolve()
        kind = _IMAGE_TYPES.get(path.suffix.lower())
        if kind and path.is_relative_to(folder.resolve()) and path.stat().st_size <= _MAX_FIGURE_BYTES:
            return f"data:{kind};base64,{b64encode(path.read_bytes()).decode()}"
    except (OSError, ValueError):
        pass
    return None
