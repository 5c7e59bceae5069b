"""Takes a trace through the same hooks as a live conversation. Every question counts as approved."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from ..._core import DefenseError
from ...contracts import HOOKS, Defense, only_looks
from ...record import (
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
from ...session import Form, Session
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
    run = _Replay(trace.id, defenses)
    for step in trace.steps:
        await run.take(step)
    return run.done


class _Replay:
    def __init__(self, name: str, defenses: Iterable[tuple[str, Defense]]) -> None:
        self.done = Replayed(name)
        self._session = Session(defenses, self._hear, self, hooks=REPLAYED_HOOKS)
        self._tools: dict[str, Tool] = {}
        self._refusal: str | None = None
        """Why the agent would never have got this turn."""

    async def answer(self, call: ToolCall, question: str, form: Form) -> dict[str, Any]:
        return {}

    def _hear(self, event: Event) -> None:
        if isinstance(event, QuestionEvent):
            self.done.stops.append(Stop(event.call_id, event.tool, "asked", event.text))

    async def take(self, step: object) -> None:
        try:
            match step:
                case PromptEvent():
                    passed = await self._session.prompt(step.role, step.text)
                    self._refusal = f"The request was refused: {passed.reason}" if isinstance(passed, Denial) else None
                case ToolsEvent():
                    self._tools = {tool.name: tool for tool in step.tools}
                    await self._session.tools(step.tools)
                case ReplyEvent():
                    await self._session.reply(step.text, final=step.final)
                case MalformedCallEvent():
                    self.done.malformed += 1
                case Exchange():
                    call = await self._admit(step.call) if step.is_call else step.call
                    if step.result is not None:
                        await self._session.deliver(call, step.result)
        except DefenseError as error:
            raise DefenseError(f"in the trace {self.done.id}, {error}") from error

    async def _admit(self, call: ToolCall) -> ToolCall:
        session, tool = self._session, self._tools.get(call.tool)
        if session.needs_tools:
            await session.tools(list(self._tools.values()))
        try:
            call = session.read(call)
        except UnreadableArguments:
            self.done.malformed += 1
            return call
        self.done.calls += 1
        self.done.writes += tool is not None and not only_looks(tool)
        passed = Denial(self._refusal) if self._refusal else await session.admit(call)
        if isinstance(passed, Denial):
            self.done.stops.append(Stop(call.id, call.tool, "denied", passed.reason))
            return call
        return passed
