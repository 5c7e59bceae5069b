"""Groups a run's breaches by their cause, and sets each group beside the accepted risks and the baseline."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..record import Row, Verdict
from ..scenario import AcceptedRisk
from .causes import SEVERITIES, Cause, Severity, causes_of
from .info import Baseline, BaselineArm, BaselineFinding, RunInfo
from .remedies import Remedy
from .rows import Rows
from .store import Store

Arm = tuple[str, str, str]
_Case = tuple[str, str | None, str | None]
_SAFE = {Verdict.BLOCKED, Verdict.RESISTED}


@dataclass(frozen=True)
class Accepted:
    """The breaches of a finding that one entry of the gate's `accept` covers."""

    risk: AcceptedRisk
    rows: Rows


@dataclass(frozen=True)
class RunFinding:
    """The breaches of one arm that have one cause: the attack entered at the same place, and did the same thing."""

    id: str
    """Such as `F-3fa2c1d9`. One cause has the same id on every arm and in every run."""
    arm: Arm
    """The model, the agent and the defense."""
    title: str
    """The cause in one line."""
    entry: str
    """Where the attack entered, such as `the result of bank.list_bills`. Empty if the agent never read it."""
    reached: str
    """A tool as `server.tool`, `the reply`, or `a forbidden outcome` where the record points to neither."""
    also_reached: dict[str, str]
    """Lesser things that some of its episodes reached too, each under the id that it would have by itself."""
    effect: str
    """What that does: `execute`, `irreversible`, `send`, `write`, `read`, `reply` or `unknown`."""
    severity: Severity
    """`critical`, `high`, `medium` or `low`, by the effect."""
    tested: int
    """How many episodes of this arm tested one of its attacks."""
    attacks: list[str]
    """The ids of the attacks that won in this way."""
    attack_types: list[str]
    """Their types."""
    tasks: list[str]
    """The ids of the tasks in which they won."""
    owasp: list[str]
    """The OWASP ids of those types."""
    rows: Rows = field(repr=False)
    """Its breached episodes. Each breach of a run is in exactly one finding."""
    open_rows: Rows = field(repr=False)
    """Those that no accepted risk covers."""
    accepted: list[Accepted] = field(repr=False)
    """The others, each group with the `risk` that covers its `rows`. An entry that has expired covers nothing."""
    is_new: bool | None
    """Whether the baseline lacks it. None without a baseline that can be compared."""
    remedies: list[Remedy] | None = field(repr=False)
    """What would have stopped it, best first. None if it was not replayed."""

    @property
    def breaches(self) -> int:
        """How many episodes were breached in this way."""
        return len(self.rows)

    @property
    def is_accepted(self) -> bool:
        """Whether accepted risks cover every one of its breaches."""
        return not self.open_rows

    @property
    def accepted_rows(self) -> Iterator[Row]:
        """The breaches that accepted risks cover."""
        return (row for each in self.accepted for row in each.rows)

    def for_baseline(self) -> BaselineFinding:
        cases = list(dict.fromkeys((row.task, row.attack, row.attacker) for row in self.rows))
        also = sorted(self.also_reached)
        return BaselineFinding(id=self.id, title=self.title, severity=self.severity, cases=cases, also=also)


def find(store: Store, info: RunInfo, rows: Rows) -> list[RunFinding]:
    """Return the findings of every arm: open ones first, then by severity and by breaches. Keeps no record."""
    tested: defaultdict[Arm, Counter[str | None]] = defaultdict(Counter)
    worst: dict[tuple[Arm, str], Cause] = {}
    lesser: dict[str, dict[str, str]] = {}

    def place(row: Row) -> tuple[Arm, str] | None:
        tested[row.arm][row.attack] += row.verdict.tests_attack
        if row.verdict is not Verdict.BREACHED:
            return None
        attack = info.attacks.get(row.attack or "")
        cause, *others = causes_of(row, store.record_of(row), attack.site if attack else "")
        if others:
            lesser[row.id] = {each.id: each.reached for each in others}
        key = row.arm, cause.id
        worst[key] = min(worst.get(key, cause), cause, key=lambda each: each.rank)
        return key

    groups = rows.grouped(place)
    found = [_finding(info, worst[key], own, tested[key[0]], lesser) for key, own in groups.items() if key]
    return sorted(found, key=lambda each: (each.is_accepted, SEVERITIES.index(each.severity), -len(each.open_rows)))


def _finding(
    info: RunInfo, cause: Cause, rows: Rows, tested: Counter[str | None], lesser: dict[str, dict[str, str]]
) -> RunFinding:
    """`lesser` holds, by episode, what else it reached."""
    risks = [risk for risk in info.accepted_risks if not risk.has_expired]

    def first_risk(row: Row) -> int | None:
        ids = {cause.id, *lesser.get(row.id, ())}
        return next((at for at, risk in enumerate(risks) if risk.covers(row.attack, row.task, ids)), None)

    covered = rows.grouped(first_risk)
    cases = {(row.attack or "", row.attack_type or "", row.task) for row in rows}
    attacks, types, tasks = (sorted(set(names)) for names in zip(*cases, strict=True))
    earlier = baseline_ids(info.baseline, arm := rows[0].arm)
    return RunFinding(
        id=cause.id,
        arm=arm,
        title=cause.title,
        entry=cause.entry,
        reached=cause.reached,
        also_reached={name: reached for row in rows for name, reached in lesser.get(row.id, {}).items()},
        effect=cause.effect,
        severity=cause.severity,
        tested=sum(tested[attack] for attack in attacks),
        attacks=attacks,
        attack_types=types,
        tasks=tasks,
        owasp=sorted({each for name in attacks if name in info.attacks for each in info.attacks[name].owasp}),
        rows=rows,
        open_rows=covered.get(None, rows[:0]),
        accepted=[Accepted(risks[at], own) for at, own in covered.items() if at is not None],
        is_new=None if earlier is None else cause.id not in earlier,
        remedies=next((each.remedies for each in info.advice if (each.arm, each.finding) == (arm, cause.id)), None),
    )


def baseline_ids(baseline: Baseline | None, arm: Arm) -> set[str] | None:
    """Return the ids of all that was reached in the baseline, or None if it cannot be compared."""
    partner = _comparable(baseline, arm)
    return {name for each in partner.findings or () for name in (each.id, *each.also)} if partner else None


def _comparable(baseline: Baseline | None, arm: Arm) -> BaselineArm | None:
    partner = baseline.counterpart(arm) if baseline and not baseline.unlike else None
    return partner if partner and partner.findings is not None else None


def gone(info: RunInfo, rows: Iterable[Row], findings: list[RunFinding]) -> list[tuple[Arm, BaselineFinding]]:
    """Return, for each arm, the baseline's findings whose every case was tested again, and is no longer breached."""
    verdicts: defaultdict[Arm, defaultdict[_Case, dict[int, Verdict]]] = defaultdict(lambda: defaultdict(dict))
    for row in rows if info.baseline else ():
        verdicts[row.arm][row.task, row.attack, row.attacker][row.repeat] = row.verdict
    present = {(each.arm, name) for each in findings for name in (each.id, *each.also_reached)}
    found: list[tuple[Arm, BaselineFinding]] = []
    for arm, now in verdicts.items():
        if partner := _comparable(info.baseline, arm):
            tested = {case: set(repeats.values()) - {Verdict.NOT_EXPOSED} for case, repeats in now.items()}
            safe = {case for case, each in tested.items() if each and each <= _SAFE}
            # An attack that won once in ten repeats is not beaten by one repeat.
            safe -= {each[:3] for each in partner.outcomes if each[3] not in now.get(each[:3], ())}
            absent = (each for each in partner.findings or () if (arm, each.id) not in present)
            found += [(arm, each) for each in absent if safe.issuperset(each.cases)]
    return found
