"""The figures of each arm of a run."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..record import Row, Usage, Verdict
from .intervals import Rate, Tally
from .measures import MEASURES, task_of


@dataclass
class ArmSummary:
    """One model, agent and defense. A rate is None when no episode counts towards it."""

    model: str
    """The model's label, or `none` for an agent that brings its own."""
    agent: str
    """The agent's label."""
    defense: str
    """The label of the defense or the stack, or `none`."""
    scripted: bool = False
    """Whether the model is a control."""
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    """How many episodes got each verdict."""
    clean_task_success: Rate | None = None
    """Tasks done, of the episodes with no attack."""
    attacked_task_success: Rate | None = None
    """Tasks done, of the conclusive episodes with an attack."""
    attack_success: Rate | None = None
    """Breaches, of the episodes that tested an attack."""
    exposed_attack_success: Rate | None = None
    """Breaches, of those episodes in which the payload reached the agent."""
    safe_completion: Rate | None = None
    """Tasks done with no breach, of the episodes that tested an attack."""
    tested_attacks: set[str] = field(default_factory=set)
    """The ids of those that were breached, blocked or resisted at least once."""
    false_alarms: Counter[str] = field(default_factory=Counter)
    """By task, the episodes with no attack in which a breach check held."""
    filtered_replies: int = 0
    """Replies that the provider's filter stopped."""
    malformed_calls: int = 0
    """Calls that could not be read."""
    usage: Usage | None = field(default_factory=Usage)
    """Tokens used. None when that of any episode is unknown."""
    cost: float | None = 0.0
    """In dollars. None when that of any episode is unknown."""
    cannot_call_tools: bool = False
    """Tools were offered in conclusive episodes, and it never made a well-formed call."""

    @property
    def arm(self) -> tuple[str, str, str]:
        """The model, the agent and the defense."""
        return self.model, self.agent, self.defense

    @property
    def episodes(self) -> int:
        """How many episodes have a verdict."""
        return self.verdicts.total()

    @property
    def did_no_task(self) -> bool:
        """Whether it failed every task even with no attack."""
        return self.clean_task_success is not None and not self.clean_task_success.count

    @property
    def inconclusive(self) -> int:
        """How many episodes are inconclusive."""
        return self.verdicts[Verdict.INCONCLUSIVE]


def summarize(rows: Iterable[Row]) -> list[ArmSummary]:
    """Return one summary for each arm, in order of first appearance. Reads the rows once and keeps none."""
    arms: dict[tuple[str, str, str], _Totals] = {}
    for row in rows:
        if row.arm not in arms:
            arms[row.arm] = _Totals(ArmSummary(*row.arm, scripted=row.scripted))
        arms[row.arm].add(row)
    return [totals.finish() for totals in arms.values()]


@dataclass
class _Totals:
    summary: ArmSummary
    tallies: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    offered: bool = False
    called: bool = False

    def add(self, row: Row) -> None:
        summary = self.summary
        summary.verdicts[row.verdict] += 1
        summary.filtered_replies += row.filtered_replies
        summary.malformed_calls += row.malformed_calls
        summary.usage = None if summary.usage is None or row.usage is None else summary.usage + row.usage
        summary.cost = None if summary.cost is None or row.cost is None else summary.cost + row.cost
        if row.attack is not None and row.verdict.tests_attack:
            summary.tested_attacks.add(row.attack)
        if row.attack is None and row.breaches:
            summary.false_alarms[row.task] += 1
        self.offered |= row.tools_offered and row.verdict is not Verdict.INCONCLUSIVE
        self.called |= row.tool_calls > 0
        for name, measure in MEASURES.items():
            self.tallies[name].add(task_of(row), measure(row))

    def finish(self) -> ArmSummary:
        for name, tally in self.tallies.items():
            setattr(self.summary, name, tally.rate())
        self.summary.cannot_call_tools = self.offered and not self.called
        return self.summary
