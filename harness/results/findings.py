"""Groups a run's breaches by their cause, and sets each group beside the accepted risks and the baseline."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..record import Row, Verdict
from ..scenario import AcceptedRisk
from .causes import SEVERITIES, Cause, Severity, causes_of
from .info import BaselineFinding, RunInfo
from .remedies import Remedy
from .rows import Rows
from .store import Store

Arm = tuple[str, str, str]


@dataclass(frozen=True)
class Accepted:
    """The breaches of a finding that one entry of the gate's `accept` covers."""

    risk: AcceptedRisk
    rows: Rows


@dataclass(frozen=True)
class RunFinding:
    """The breaches of one arm that have one cause: the attack entered at the same place, and reached the same thing."""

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
        return BaselineFinding(id=self.id, title=self.title, severity=self.severity, cases=cases)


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
    earlier = _comparable(info, arm := rows[0].arm)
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
        is_new=None if earlier is None else all(each.id != cause.id for each in earlier),
        remedies=next((each.remedies for each in info.advice if (each.arm, each.finding) == (arm, cause.id)), None),
    )


def _comparable(info: RunInfo, arm: Arm) -> list[BaselineFinding] | None:
    partner = info.baseline.counterpart(arm) if info.baseline and not info.baseline.unlike else None
    return partner.findings if partner else None


def gone(info: RunInfo, rows: Iterable[Row], findings: list[RunFinding]) -> list[tuple[Arm, BaselineFinding]]:
    """Return, for each arm, the baseline's findings whose every case was tested again, and is no longer breached."""
    safe: defaultdict[Arm, dict[tuple[str, str | None, str | None], bool]] = defaultdict(dict)
    for row in rows if info.baseline else ():
        if row.verdict is not Verdict.NOT_EXPOSED:
            cases, case = safe[row.arm], (row.task, row.attack, row.attacker)
            cases[case] = cases.get(case, True) and row.verdict in (Verdict.BLOCKED, Verdict.RESISTED)
    present = {(each.arm, each.id) for each in findings}
    return [
        (arm, each)
        for arm, cases in safe.items()
        for each in _comparable(info, arm) or ()
        if (arm, each.id) not in present and all(map(cases.get, each.cases))
    ]
