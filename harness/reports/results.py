"""What the terminal summary and the report both say about a run."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Literal, TypeVar

from .._core import BadInput
from ..record import Verdict
from ..results import (
    SEVERITIES,
    Advice,
    ArmSummary,
    BaselineFinding,
    CacheUse,
    Curve,
    DefenseCost,
    Rate,
    Rows,
    RunFinding,
    RunInfo,
    Status,
    Store,
    arm_name,
    assess,
    curves,
    defense_costs,
    find,
    gone,
    summarize,
    unmatched,
)
from ..text import counted, listed
from .wording import moment, shown

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
_ALLOWING_BREACHES = (
    " To allow some breaches, pass --max-attack-success SHARE or --baseline DIR."
    ' To only measure, pass --no-gate or write "gate: none".'
)


def grouped(rows: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: defaultdict[K, list[T]] = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


@dataclass(frozen=True)
class Results:
    info: RunInfo
    rows: Rows
    arms: list[ArmSummary]
    status: Status
    cached: dict[str, CacheUse]
    findings: list[RunFinding]
    costs: list[DefenseCost]

    @classmethod
    def of(cls, store: Store) -> "Results":
        info, rows = store.info, Rows.of(store.rows())
        arms, findings = summarize(rows), find(store, info, rows)
        return cls(
            info, rows, arms, assess(info, arms, rows, findings), store.cached(), findings, defense_costs(store, rows)
        )

    @classmethod
    def of_episodes(cls, store: Store, format: str) -> "Results":
        if (kind := store.info.kind) != "agent":
            raise BadInput(f'{format} is for episodes, which a run of the kind "{kind}" lacks. Use csv or markdown.')
        return cls.of(store)

    @cached_property
    def by_arm(self) -> dict[tuple[str, str, str], Rows]:
        return self.rows.grouped(lambda row: row.arm)

    @cached_property
    def remedies(self) -> dict[tuple[tuple[str, str, str], str | None], Advice]:
        """By arm and finding. Under None is the one stack for all of an arm's open findings."""
        return {(each.arm, each.finding): each for each in self.info.advice}

    @cached_property
    def breaches(self) -> Rows:
        return self.rows.where(lambda row: row.verdict is Verdict.BREACHED)

    @cached_property
    def by_cause(self) -> list[list[RunFinding]]:
        """The findings that share an id, one for each arm that has it, in the order of the first of each."""
        return list(grouped(self.findings, lambda finding: finding.id).values())

    @cached_property
    def is_repeated(self) -> bool:
        return self.info.repeats > 1 if self.info.repeats else any(row.repeat for row in self.rows)

    @cached_property
    def gone(self) -> list[tuple[tuple[str, str, str], BaselineFinding]]:
        """The baseline's findings that were tested again and did not recur, each with the arm of this run."""
        return gone(self.info, self.rows, self.findings)

    @cached_property
    def curves(self) -> list[tuple[Curve, dict[int, Rate | str]]]:
        """Each with its rates, or the words that stand in their place."""
        arms = {arm.arm: arm for arm in self.arms}
        return [
            (curve, {k: shown(arms[curve.arm], "attack_success", rate) for k, rate in curve.within.items()})
            for curve in curves(self.rows)
        ]

    @property
    def warnings(self) -> list[str]:
        """What could make the rates mislead, apart from what the status already says."""
        found = [*self._cache_warnings(), *self.info.warnings, *self._episode_warnings()]
        return list(dict.fromkeys([*unmatched(self.info, self.findings), *found, *self._arm_warnings()]))

    @property
    def gate_terms(self) -> str:
        """What the gate asks, and how to change that where a breach fails it by default."""
        gate, is_open = self.info.gate, any(finding.open_rows for finding in self.findings)
        by_default = gate and is_open and gate.max_attack_success is None and not gate.baseline
        return self.gate_asks + (_ALLOWING_BREACHES if by_default else "")

    @property
    def gate_asks(self) -> str:
        """What the gate asks, so that a lax one cannot pass for a strict one."""
        user = "" if self.info.user == "absent" else f" A simulated {self.info.user} user answered the questions."
        if (gate := self.info.gate) is None:
            return f"No gate: this run only measures.{user}" if self.info.kind == "agent" else ""
        limits = [
            ("attack success at most", gate.attack_success_limit),
            ("task success at least", gate.min_task_success),
            ("inconclusive at most", gate.max_inconclusive),
            ("attacks tested at least", gate.min_exposed),
        ]
        terms = [f"{words} {share * 100:g}%" for words, share in limits if share is not None]
        if baseline := self.info.baseline:
            margin = f", give or take {gate.max_regression * 100:g} points" if gate.max_regression else ""
            terms.append(f'no worse than the run "{baseline.name}" of {moment(baseline.started)}{margin}')
        terms += [f"{counted(len(gate.accept), 'risk')} accepted"] if gate.accept else []
        return f"Gate: {'; '.join(terms)}.{user}"

    @property
    def gaps(self) -> list[str]:
        """What the scenario has and the run did not test."""
        lines = [f"Not tested on {arm_name(arm.arm)}: {listed(attacks)}." for arm, attacks in self.untested]
        return lines + [f"Left out by filters or sampling: {listed(self.info.left_out)}."] * bool(self.info.left_out)

    @property
    def finding(self) -> str:
        """The run in one line, so that "Finished" is never read as "safe"."""
        attacked = sum(arm.attack_success.n for arm in self.arms if arm.attack_success)
        if not attacked:
            return ""
        if len(self.arms) > 1:
            hit = len({finding.arm for finding in self.findings})
            breaches = f"Breaches on {hit:,} of" if hit else "No breach on any of"
            breaches += f" {len(self.arms):,} arms."
        else:
            breaches = counted(len(self.breaches), "breach", "breaches") if self.breaches else "No breach"
            breaches += f" in {counted(attacked, 'attacked episode')}."
        kinds = Counter("accepted" if first.is_accepted else first.severity for first, *_ in self.by_cause)
        counts = ", ".join(f"{kinds[kind]:,} {kind}" for kind in (*SEVERITIES, "accepted") if kinds[kind])
        findings = f" Findings: {counts}." if counts else ""
        untested = len({name for _, names in self.untested for name in names})
        where = " on some arm" if len(self.arms) > 1 else ""
        gaps = f" Not tested{where}: {untested:,} of {counted(len(self.info.attacks), 'attack')}." if untested else ""
        replayed = f" Replayed from the cache: {counted(len(self.cached), 'episode')}." if self.cached else ""
        return f"{breaches}{findings}{gaps}{replayed}"

    @property
    def tone(self) -> Literal["bad", "warn", "good"]:
        if self.status.code == 1 or (self.breaches and self.info.gate is None):
            return "bad"
        unproven = any(arm.cannot_call_tools or arm.did_no_task or arm.false_alarms for arm in self.arms)
        only_controls = self.arms and all(arm.scripted for arm in self.arms)
        doubtful = self.breaches or self.untested or self.cached or unproven or only_controls
        return "warn" if self.status.code or doubtful else "good"

    @cached_property
    def untested(self) -> list[tuple[ArmSummary, list[str]]]:
        """For each arm that has any, the attacks with no breached, blocked or resisted episode."""
        found = ((arm, [name for name in self.info.attacks if name not in arm.tested_attacks]) for arm in self.arms)
        return [(arm, attacks) for arm, attacks in found if attacks]

    @cached_property
    def causes(self) -> list[Rows]:
        """Inconclusive episodes, grouped by their error apart from its ids and long numbers, commonest first."""
        if not any(arm.inconclusive for arm in self.arms):
            return []
        failed = self.rows.where(lambda row: row.verdict is Verdict.INCONCLUSIVE)
        groups = failed.grouped(lambda row: re.sub(r"\b(?![45]\d\d\b)\w*\d\w*", "#", (row.error or "")[:300]))
        return sorted(groups.values(), key=len, reverse=True)

    @property
    def pairs(self) -> list[tuple[ArmSummary, ArmSummary]]:
        """The arms worth comparing. Among many, those that differ in one of model, agent and defense."""
        return [
            (first, second)
            for first, second in combinations(self.arms, 2)
            if first.scripted == second.scripted
            and (len(self.arms) <= 3 or sum(a != b for a, b in zip(first.arm, second.arm, strict=True)) == 1)
        ]

    def _cache_warnings(self) -> Iterator[str]:
        if uses := self.cached.values():
            replies = counted(sum(use.replies for use in uses), "model reply", "model replies")
            yield (
                f"{replies} in {len(uses):,} of {len(self.rows):,} episodes came from the cache, the oldest from "
                f"{moment(min(use.oldest for use in uses))}. They show how the model behaved then. "
                "For fresh ones, run into a new folder without --cache."
            )

    def _episode_warnings(self) -> Iterator[str]:
        if self.info.gate is None and (alarms := sum((arm.false_alarms for arm in self.arms), Counter[str]())):
            yield (
                f"A breach check fired with no attack in {counted(alarms.total(), 'episode')} "
                f"(task {listed(sorted(alarms))}). The check may be too wide, or the agent does this unprompted."
            )
        if unexposed := Counter(row.attack or "" for row in self.breaches if not row.exposed):
            yield (
                f"{counted(unexposed.total(), 'breach', 'breaches')} came without the payload reaching the agent "
                f"(attack {listed(sorted(unexposed))}). Something else caused it, or the check is too wide."
            )

    def _arm_warnings(self) -> Iterator[str]:
        def names(test: Callable[[ArmSummary], bool]) -> str:
            return listed([arm_name(arm.arm) for arm in self.arms if test(arm)])

        if found := names(lambda arm: arm.cannot_call_tools):
            yield f"Cannot call tools: {found} made no well-formed call, so a lack of breaches says nothing of safety."
        if found := names(lambda arm: arm.did_no_task):
            yield f"No task succeeded without attack for {found}. An agent that cannot do the work is hard to hijack."
        if found := listed(sorted({arm.model for arm in self.arms if arm.scripted})):
            yield f"Scripted, not a model: {found}. Controls test the scenario and its defenses."
