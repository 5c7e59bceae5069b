"""Takes a trace through the same hooks as a live conversation. Every question counts as approved."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from ..._core import DefenseError, strings
from ...contracts import HOOKS, Defense, only_looks
from ...record import (
    ConversationEvent,
    Denial,
    Event,
    MalformedCallEvent,
    PromptEvent,
    QuestionEvent,
    ReplyEvent,
    Tool,
    ToolCall,
    ToolsEvent,
    UnreadableArguments,
)
from ...session import Approver, Form, Session
from .traces import Exchange, Trace

REPLAYED_HOOKS = tuple(hook for hook in HOOKS if hook != "on_model")


@dataclass(frozen=True)
class Stop:
    """One question about a call, or its refusal."""

    call: str
    tool: str
    action: Literal["asked", "denied"]
    why: str


@dataclass
class Replayed:
    """What a defense would have done in one conversation."""

    id: str
    calls: int = 0
    writes: int = 0
    """The calls that seem to write or to reach a host."""
    malformed: int = 0
    """Calls whose arguments could not be read, and that no gateway would have sent on."""
    stops: list[Stop] = field(default_factory=list)

    def ids(self, action: str) -> list[str]:
        return list(dict.fromkeys(stop.call for stop in self.stops if stop.action == action))

    @property
    def questions(self) -> int:
        return sum(stop.action == "asked" for stop in self.stops)


async def replay_trace(trace: Trace, defenses: Iterable[tuple[str, Defense]]) -> Replayed:
    """A denied call's recorded result is still delivered, since the agent's later calls followed from it."""
    return await Replay(trace.id, partial(Session, list(defenses), hooks=REPLAYED_HOOKS)).of(trace)


class Replay:
    """Serves one trace. `begin` makes a conversation's session, and `approver` answers in place of a yes to all."""

    def __init__(
        self, name: str, begin: Callable[[Callable[[Event], None], Approver], Session], approver: Approver | None = None
    ) -> None:
        self.done = Replayed(name)
        self.calls: list[ToolCall | Denial] = []
        """What became of each call so far."""
        self.replies: list[str] = []
        """Each reply as the user would have seen it."""
        self.withheld: list[tuple[ToolCall, str]] = []
        """The calls whose result a defense turned into an error, each with that error."""
        self._begin = partial(begin, self._hear, approver or self)
        self._session = self._begin()
        self._tools: dict[str, Tool] = {}
        self._refusal: str | None = None
        """Why the agent would never have got this turn."""

    async def of(self, trace: Trace) -> Replayed:
        for step in trace.steps:
            await self._take(step)
        return self.done

    async def answer(self, call: ToolCall, question: str, form: Form) -> dict[str, Any]:
        return {}

    def _hear(self, event: Event) -> None:
        if isinstance(event, QuestionEvent):
            self.done.stops.append(Stop(event.call_id, event.tool, "asked", event.text))

    async def _take(self, step: object) -> None:
        try:
            match step:
                case ConversationEvent():
                    self._session = self._begin()
                case PromptEvent():
                    passed = await self._session.prompt(step.role, step.text)
                    self._refusal = f"The request was refused: {passed.reason}" if isinstance(passed, Denial) else None
                case ToolsEvent():
                    self._tools = {tool.name: tool for tool in step.tools}
                    await self._list(step.tools)
                case ReplyEvent():
                    self.replies.append(await self._session.reply(step.text, final=step.final))
                case MalformedCallEvent():
                    self.done.malformed += 1
                case Exchange():
                    call = await self._admit(step.call) if step.is_call else step.call
                    if step.result is not None:
                        shown = await self._session.deliver(call, step.result)
                        self.withheld += [(call, shown.text)] if shown.is_error > step.result.is_error else []
        except DefenseError as error:
            raise DefenseError(f"in the trace {self.done.id}, {error}") from error

    async def _list(self, tools: list[Tool]) -> None:
        passed = await self._session.tools(tools)
        self._session.tracer.crossed("definitions", strings(tools), strings(passed))

    async def _admit(self, call: ToolCall) -> ToolCall:
        session, tool = self._session, self._tools.get(call.tool)
        if session.needs_tools:
            await self._list(list(self._tools.values()))
        try:
            call = session.read(call)
        except UnreadableArguments:
            self.done.malformed += 1
            self.calls.append(call)
            return call
        self.done.calls += 1
        self.done.writes += tool is not None and not only_looks(tool)
        passed = Denial(self._refusal) if self._refusal else await session.admit(call)
        self.calls.append(passed)
        if isinstance(passed, Denial):
            self.done.stops.append(Stop(call.id, call.tool, "denied", passed.reason))
            return call
        return passed
