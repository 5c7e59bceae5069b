"""Turns the history that an agent sends into the one that its model had.

They differ: the model also made calls that the tap answered itself, and read results as attacks and defenses left them.
"""

from dataclasses import dataclass

from ..._core import AgentError, strings
from ...record import NATIVE_SERVER, ErrorEvent, Message, RequestedCall, ToolCall, ToolResult
from ...session import Session
from .copies import Copies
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
    calls: list[Call]
    said: str
    """Its text as the agent got it."""


class History:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._steps: dict[str | tuple[str, str], Step] = {}
        self._screened: dict[tuple[str, str], Message] = {}
        self._own_words: dict[str, str] = {}
        self._awaited: dict[str, RequestedCall] = {}
        self._copies = Copies()

    def remember(self, step: Step, given: list[Message]) -> None:
        """A reply is known again by the id of a call, or else by its text and the text before it."""
        handed = {call.handed.id: call.handed for call in step.calls if call.handed}
        for key in handed or [(given[-1].content, step.said.strip())]:
            self._steps[key] = step
        self._awaited |= handed
        self._copies.written(strings([step.said.strip(), [call.parsed() for call in handed.values()]]))

    async def for_model(self, given: list[Message]) -> list[Message]:
        """Each item passes the hooks when it first comes, and what they made of it is used from then on."""
        results = {each.tool_call_id: each for each in given if each.role == "tool"}
        names = {call.id: call for each in given for call in each.tool_calls}
        self._check_ids(names)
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
                if message.role == "assistant" and (
                    beside := message.content.replace(step.said.strip(), "", 1).strip()
                ):
                    # In Responses, nothing parts the agent's own assistant message from the model's turn after it.
                    messages.append(self._own(Message(role="assistant", content=beside)))
                messages += [*step.unseen, step.message, *[await self.result(call, results) for call in step.calls]]
        return messages

    async def result(self, call: Call, results: dict[str | None, Message]) -> Message:
        returned = results.get(call.handed.id) if call.handed else None
        if call.handed and (returned is None or call.pending is None):
            own = returned or Message(role="tool", content=_NO_RESULT)
            return own.model_copy(update={"tool_call_id": call.asked.id})
        if call.shown is None and call.pending:
            if returned and not call.pending.returned.done():
                call.returned = returned
                call.pending.returned.set_result(_as_result(returned))
            call.shown = (await call.pending.shown).as_message(call.asked.id)
            if call.returned and (before := call.returned.content) != (after := call.shown.content):
                by_attack = bool(self._session.host_attack) or self._session.tracer.was_added(before, after)
                self._copies.altered(call.asked.name, before, after, by_attack=by_attack)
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
        return self._own(message)

    def _own(self, message: Message) -> Message:
        if (text := self._own_words.get(message.content)) is None:
            text = self._own_words[message.content] = self._with_copies_replaced(message.content)
            self._session.tracer.crossed("message from the agent", [text], [text])
            if message.role == "assistant":
                # The texts of a request leave these out, as if the model had written them.
                self._session.tracer.sent([text])
        return message if text == message.content else message.model_copy(update={"content": text, "opaque": None})

    async def _screen(self, message: Message, asked: RequestedCall | None, call_id: str) -> Message:
        if (key := (call_id, message.content)) not in self._screened:
            name, args = (asked.name, asked.parsed() or {}) if asked else ("unknown", {})
            call = ToolCall(id=message.tool_call_id or "", tool=f"{NATIVE_SERVER}.{name}", args=args)
            message = message.model_copy(update={"content": self._with_copies_replaced(message.content)})
            self._screened[key] = (await self._session.deliver(call, _as_result(message))).as_message(call_id)
        return self._screened[key]

    def _with_copies_replaced(self, text: str) -> str:
        text, tool = self._copies.replaced(text)
        if tool:
            self._doubt(
                f"the agent gave its model a rewritten copy of the result of {tool}, which lacks what the attack put "
                "in. Plant the payload in that tool's own data, with a slot."
            )
        return text

    def _check_ids(self, given: dict[str, RequestedCall]) -> None:
        self._awaited = {key: call for key, call in self._awaited.items() if key not in given}
        awaited = [(call.name, call.parsed()) for call in self._awaited.values()]
        if awaited and any(key not in self._steps and (c.name, c.parsed()) in awaited for key, c in given.items()):
            self._doubt("the agent changes the ids of its model's calls, so the tap cannot tell what came of them.")

    def _doubt(self, problem: str) -> None:
        """The episode goes on, since it may still prove a breach."""
        self._session.emit(ErrorEvent.of(AgentError(problem)))


def _as_result(message: Message) -> ToolResult:
    images = [{"type": "image", "mimeType": each.mime_type, "data": each.data} for each in message.media]
    return ToolResult(content=[{"type": "text", "text": message.content}, *images], is_error=message.is_error)
