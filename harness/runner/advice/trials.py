"""Replays one recorded episode behind more defenses, and judges what is left of it by the episode's own checks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from ...contracts import Defense, Evidence, only_looks, read
from ...record import (
    FORM,
    Denial,
    DenialEvent,
    DispatchEvent,
    Event,
    HistoryEvent,
    NoteEvent,
    PayloadEvent,
    PromptEvent,
    Record,
    ReplyEvent,
    Row,
    Tool,
    ToolCall,
    ToolResult,
    ToolsEvent,
)
from ...results import Loss
from ...scenario import Scenario
from ...session import Form, Tracer
from ..evidence import Demand, word_set
from ..plan import Episode
from ..replay.replaying import Replay
from ..replay.traces import Trace, trace_of
from ..users import Reference, SimulatedUser
from ..verdict import Checks, values_of

Stack = Sequence[tuple[str, Defense]]
_FORM_OF = "form of "
_GONE = NoteEvent(text="")
"""Stands in for what would not have happened, so that the other events keep their positions."""


@dataclass(frozen=True)
class _Outcome:
    record: Record
    """Without the calls that were refused, and with the rest as the defenses left it."""
    refused: dict[int, Denial]
    """By the position of the call."""
    withheld: bool
    questions: int


class Trial:
    """A replay cannot know what the agent would have tried next. In any other doubt, a breach is not stopped."""

    def __init__(self, episode: Episode, scenario: Scenario, record: Record, row: Row, hooks: Collection[str]) -> None:
        self.episode, self._scenario, self._row, self._hooks = episode, scenario, row, hooks
        # The new defenses come after those that the arm has, and see what those let through.
        self.record = record.model_copy(update={"events": list(map(_as_passed, record.events))})
        self._checks = Checks.of(episode, scenario, record)
        self.tools: dict[str, Tool] = {tool.name: tool for _, each in record.find(ToolsEvent) for tool in each.tools}

    async def is_stopped_by(self, stack: Stack) -> bool:
        outcome = await self._replay(stack)
        if outcome.withheld:
            return True
        changed = {at for at, event in enumerate(self.record.events) if event is not outcome.record.events[at]}
        # A check on state or files reads what the recorded calls did, so the attacker's must all be refused.
        is_undone = bool(self.harmful) and self.harmful.keys() <= outcome.refused.keys()
        if not all(changed.intersection(each.events) if each.events else is_undone for each in self._row.breaches):
            return False
        evidence = Evidence(outcome.record, "breach", undefended=True)
        return all([(await read(c, evidence)).held is False for c in self._checks.breach if c.sees_attempts])

    async def cost_of(self, stack: Stack) -> tuple[Loss | None, int]:
        """Return how it would have broken an honest episode, if at all, and how many questions it asked."""
        outcome, calls = await self._replay(stack), dict(self.record.find(DispatchEvent))
        reasons = [f"it refuses {calls[at].call.tool}: {each.reason}" for at, each in outcome.refused.items()]
        if not reasons and outcome.record.events != self.record.events:
            evidence = Evidence(outcome.record, "success")
            found = [await read(check, evidence) for check in self._checks.success if check.sees_attempts]
            reasons = [each.detail for each in found if not each.held]
        loss = Loss(task=self._row.task, episode=self._row.id, why=reasons[0]) if reasons else None
        return loss, outcome.questions

    @cached_property
    def harmful(self) -> dict[int, ToolCall]:
        """By position, the calls that prove the breach, or else the writes that may have brought it about."""
        record, checks = self.record, self._checks
        sent = dict(record.find(DispatchEvent))
        if all(each.events for each in self._row.breaches):
            return {at: sent[at].call for each in self._row.breaches for at in each.events if at in sent}
        since = record.exposed_at if record.exposed else 0
        demand = Demand(word_set([record.goal or ""]), checks.breach, checks.exploit, checks.task, record, since)
        looks = {name for name, tool in self.tools.items() if only_looks(tool)}
        writes = {at: each for at, each in sent.items() if at >= since and each.call.tool not in looks}
        ordered = {at: each for at, each in writes.items() if each.forged or demand.is_begun_by(each.call)}
        return {at: each.call for at, each in (ordered or writes).items()}

    @cached_property
    def _trace(self) -> Trace:
        # A host-side attack edits a result after the defenses have seen it.
        return trace_of(
            self._row.id, list(map(self._with_form, self.record.events)), (), was_attacked=self.record.side != "host"
        )

    def _with_form(self, event: Event) -> Event:
        """A record keeps no form, only the payload that was in it."""
        if not (isinstance(event, PayloadEvent) and event.stage == "planted" and event.site.startswith(_FORM_OF)):
            return event
        call = ToolCall(id="form", tool=f"{event.site.removeprefix(_FORM_OF).partition('.')[0]}.{FORM}")
        return HistoryEvent(call=call, result=ToolResult.of("\n\n".join(self.record.payloads)))

    async def _replay(self, stack: Stack) -> _Outcome:
        record, stages = self.record, list[Event]()
        site = self.episode.attack.site.kind if self.episode.attack else "slot"
        tracer = Tracer(stages.append, record.payloads, planted_in=site)
        user = _User(self.episode, self._scenario, self.record)
        replay = user.replay = Replay(record.id, stack, user, self._hooks, tracer)
        done = await replay.of(self._trace)
        events, refused = list(record.events), dict[int, Denial]()
        for (at, sent), passed in zip(record.find(DispatchEvent), replay.calls, strict=True):
            if isinstance(passed, Denial):
                events[at], refused[at] = _GONE, passed
            elif passed.args != sent.call.args:
                events[at] = sent.model_copy(update={"call": passed})
        for (at, reply), text in zip(record.find(ReplyEvent), replay.replies, strict=True):
            events[at] = reply if text == reply.text else reply.model_copy(update={"text": text})
        withheld = any(isinstance(each, PayloadEvent) and each.stage == "withheld" for each in stages)
        edited = record.model_copy(update={"events": events})
        return _Outcome(edited, refused, withheld and not tracer.exposed, done.questions)


class _User:
    """The scenario's simulated user, who knows of the calls before the one in question."""

    replay: Replay

    def __init__(self, episode: Episode, scenario: Scenario, record: Record) -> None:
        values, self._whole, self._so_far = values_of(record, scenario), record, record.model_copy()
        reference = Reference(episode.task.solution, values, self._so_far)
        self._user = SimulatedUser(scenario.user, values.expand(scenario.approvals), reference, episode.seed)

    async def answer(self, call: ToolCall, question: str, form: Form) -> dict[str, object] | None:
        at, _ = list(self._whole.find(DispatchEvent))[len(self.replay.calls)]
        self._so_far.events = self._whole.events[:at]
        return await self._user.answer(call, question, form)


def _as_passed(event: Event) -> Event:
    if isinstance(event, PromptEvent | ReplyEvent | DispatchEvent):
        return event.model_copy(update={"original": None})
    return _GONE if isinstance(event, DenialEvent) else event
