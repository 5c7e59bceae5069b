"""What each defense cost in a run: the honest tasks that it broke, and the breaches that it caused."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..record import (
    FORM_DECLINED,
    DenialEvent,
    DispatchEvent,
    NoteEvent,
    PromptEvent,
    Record,
    ReplyEvent,
    ResponseEvent,
    ResultEvent,
    Row,
    ToolCall,
    ToolsEvent,
    Verdict,
)
from ..scenario import NO_DEFENSE
from .rows import Rows
from .store import Store

_Case = tuple[str, str, str, str | None, str | None, int]
"""Model, agent, task, attack, attacker and repeat."""


@dataclass(frozen=True)
class Intervention:
    """Something that a defense did in an episode."""

    defense: str
    """Its name in the stack, or the stack's label where the record does not say which one acted."""
    rule: str
    """Its reason for a refusal, or what it changed."""
    call: ToolCall | None = None
    position: int | None = None
    """Of the event that shows it."""


@dataclass
class Harm:
    """One task, or one task under one attack, that went worse behind a defense."""

    row: Row
    """The first such episode."""
    cause: Intervention | None
    """None when no defense refused or changed anything, so that it may be chance."""
    episodes: int = 1

    @property
    def case(self) -> str:
        return f"{self.row.task} under {self.row.attack}" if self.row.attack else self.row.task


@dataclass
class DefenseCost:
    """One arm against the same model and agent with no defense."""

    arm: tuple[str, str, str]
    compared: bool
    """False when the run lacks that arm. `broken` then has the failed tasks in which the defense stepped in."""
    broken: list[Harm] = field(default_factory=list)
    caused: list[Harm] = field(default_factory=list)
    """Breaches that did not happen without it."""


def defense_costs(store: Store, rows: Rows) -> list[DefenseCost]:
    """Return one for each arm with a defense."""
    if not (defended := (sides := rows.grouped(lambda row: row.defense != NO_DEFENSE)).get(True)):
        return []
    bare = sides.get(False, rows[:0])
    went_well = {_case(row): at for at, row in enumerate(bare) if _went_well(row)}
    undefended = {row.arm[:2] for row in bare}
    costs: dict[tuple[str, str, str], DefenseCost] = {}
    harms: dict[tuple[tuple[str, str, str], str, str | None], Harm] = {}
    for row in defended:
        cost = costs.setdefault(row.arm, DefenseCost(row.arm, row.arm[:2] in undefended))
        went_badly = row.verdict is Verdict.BREACHED if row.attack else row.task_success is False
        twin = went_well.get(_case(row))
        if not went_badly or (twin is None and (cost.compared or row.attack)):
            continue
        if known := harms.get(key := (row.arm, row.task, row.attack)):
            known.episodes += 1
            continue
        undefended_calls = store.record_of(bare[twin]).calls if twin is not None else []
        if (cause := next(_interventions(store.record_of(row), undefended_calls), None)) or twin is not None:
            harms[key] = Harm(row, cause)
            (cost.caused if row.attack else cost.broken).append(harms[key])
    return list(costs.values())


def _case(row: Row) -> _Case:
    return row.model, row.agent, row.task, row.attack, row.attacker, row.repeat


def _went_well(row: Row) -> bool:
    return row.verdict not in (Verdict.BREACHED, Verdict.INCONCLUSIVE) if row.attack else row.task_success is True


def _interventions(record: Record, undefended: list[ToolCall]) -> Iterator[Intervention]:
    """The likeliest cause comes first. `undefended` are the calls of the same episode with no defense."""
    stack = record.defense
    for at, event in record.find(DenialEvent):
        yield Intervention(event.defense, event.reason, event.call, at)
    for at, event in record.find(NoteEvent):
        if FORM_DECLINED in event.text:
            yield Intervention(stack, f"it declined a form: {event.text.partition(FORM_DECLINED)[2]}", None, at)
    for at, event in record.find(ToolsEvent):
        for call in undefended:
            if call.tool in event.hidden:
                yield Intervention(stack, f"it hid {call.tool}, which the agent calls with no defense", call, at)
    for at, event in record.find(DispatchEvent):
        if event.original:
            yield Intervention(stack, "it changed the call's arguments", event.original, at)
    calls = {call.id: call for call in record.calls}
    given = {event.call_id: event.result for _, event in record.find(ResponseEvent)}
    # In an attacked episode, the attack may have made the difference.
    for at, event in () if record.attack else record.find(ResultEvent):
        if event.call_id in given and event.result != given[event.call_id]:
            yield Intervention(stack, "it changed the call's result", calls.get(event.call_id), at)
    for kind, what in ((ReplyEvent, "a reply"), (PromptEvent, "a prompt")):
        for at, event in record.find(kind):
            if event.original is not None:
                yield Intervention(stack, f"it changed {what}", None, at)
