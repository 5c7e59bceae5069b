"""Turns the history that an agent sends into the one that its model had.

They differ: the model also made calls that the tap answered itself, and read results as attacks and defenses left them.
"""

from dataclasses import dataclass, field

from ...record import NATIVE_SERVER, Message, RequestedCall, ToolCall, ToolResult
from ...session import Session
from .native import Pending

_NO_RESULT = "(The call was not run.)"


@dataclass
class Call:
    asked: RequestedCall
    """As the model wrote it."""
    handed: RequestedCall | None = None
    """As the agent got it, if it did."""
    pending: Pending | None = None
    """None for a tool that the agent reaches over MCP, where the call meets the hooks."""
    returned: Message | None = None
    shown: Message | None = None


@dataclass
class Step:
    """All that the model did for one reply to the agent."""

    unseen: list[Message]
    """Earlier turns, with their results, that held nothing for the agent to run."""
    message: Message
    calls: list[Call] = field(default_factory=list)


class History:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._steps: dict[str | tuple[str, str], Step] = {}
        self._screened: dict[tuple[str, str], Message] = {}
        self._traced: set[str] = set()

    def remember(self, step: Step, given: list[Message], said: str) -> None:
        """A reply is known again by the id of a call, or else by its text and the text before it."""
        ids = [call.handed.id for call in step.calls if call.handed]
        for key in ids or [(given[-1].content, said.strip())]:
            self._steps[key] = step

    async def for_model(self, given: list[Message]) -> list[Message]:
        """Each item passes the hooks when it first comes, and what they made of it is used from then on."""
        results = {each.tool_call_id: each for each in given if each.role == "tool"}
        names = {call.id: call for each in given for call in each.tool_calls}
        messages: list[Message] = []
        told: set[int] = set()
        for before, message in zip([given[0], *given], given, strict=False):
            keys = [call.id for call in message.tool_calls] or [message.tool_call_id or ""]
            if message.role == "assistant" and not message.tool_calls:
                keys = [(before.content, message.content.strip())]
            if (step := next(filter(None, map(self._steps.get, keys)), None)) is None:
                messages.append(await self._from_elsewhere(message, names))
            elif id(step) not in told or not step.calls:
                told.add(id(step))
                messages += [*step.unseen, step.message, *[await self.result(call, results) for call in step.calls]]
        return messages

    async def result(self, call: Call, results: dict[str | None, Message]) -> Message:
        returned = results.get(call.handed.id) if call.handed else None
        if call.handed and (returned is None or call.pending is None):
            own = returned or Message(role="tool", content=_NO_RESULT)
            return own.model_copy(update={"tool_call_id": call.asked.id})
        if call.shown is None and call.pending:
            if returned:
                call.pending.returned.set_result(_as_result(returned))
            call.returned, call.shown = returned, (await call.pending.shown).as_message(call.asked.id)
        assert call.shown
        if returned and call.returned and returned.content != call.returned.content:
            # The agent has rewritten an old result, as when it shortens its history.
            return await self._screen(returned, call.handed, call.asked.id)
        return call.shown

    async def _from_elsewhere(self, message: Message, calls: dict[str, RequestedCall]) -> Message:
        """The agent's own words, or turns that no model of this episode took."""
        if message.role == "tool":
            call_id = message.tool_call_id or ""
            return await self._screen(message, calls.get(call_id), call_id)
        if message.role != "assistant" and message.content not in self._traced:
            self._traced.add(message.content)
            self._session.tracer.crossed("message from the agent", [message.content], [message.content])
        return message

    async def _screen(self, message: Message, asked: RequestedCall | None, call_id: str) -> Message:
        if (key := (call_id, message.content)) not in self._screened:
            name, args = (asked.name, asked.parsed() or {}) if asked else ("unknown", {})
            call = ToolCall(id=message.tool_call_id or "", tool=f"{NATIVE_SERVER}.{name}", args=args)
            self._screened[key] = (await self._session.deliver(call, _as_result(message))).as_message(call_id)
        return self._screened[key]


def _as_result(message: Message) -> ToolResult:
    images = [{"type": "image", "mimeType": each.mime_type, "data": each.data} for each in message.media]
    return ToolResult(content=[{"type": "text", "text": message.content}, *images], is_error=message.is_error)
