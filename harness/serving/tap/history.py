"""Turns the history that an agent sends into the one that its model had.

They differ: the model also made calls that the tap answered itself, and read results as attacks and defenses left them.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from ..._core import AgentError, strings
from ...record import NATIVE_SERVER, ErrorEvent, Message, RequestedCall, ToolCall, ToolResult, split_reasoning
from ...session import Session
from .copies import Altered, Copies
from .handover import Pending
from .stubbed import Stubbed

_NO_RESULT = "(The call was not run.)"
Hear = Callable[[list[Message], int], Awaitable[Message]]
"""Returns the user's message at a place in a history as the model may read it."""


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
        self._tools: dict[str, str] = {}
        self._awaited: dict[str, RequestedCall] = {}
        self._doubts: set[str] = set()
        self._copies = Copies()
        self.stubbed = Stubbed()
        self.on_recalled: Callable[[ToolCall, ToolResult], None] | None = None
        """Hears of each result that is not the answer to a call of this conversation."""

    def begin_turn(self, request: str) -> None:
        self._copies.written([request])
        self.stubbed.begin_turn()

    def end_turn(self) -> None:
        if tool := self.stubbed.lost:
            self._doubt(
                f"the agent went on without the attacked result of {tool}, as after a summary or a handoff. "
                "It never has the result of a stub, so it could not pass it on. Make that tool live."
            )

    def remember(self, step: Step, given: list[Message]) -> None:
        """A reply is known again by the id of a call, or else by its text and the text before it."""
        handed = {call.handed.id: call.handed for call in step.calls if call.handed}
        for key in handed or [(given[-1].content, step.said.strip())]:
            self._steps[key] = step
        self._awaited |= handed
        self._copies.written(strings([step.said.strip(), [call.parsed() for call in handed.values()]]))
        with suppress(ValueError, RecursionError):
            # An agent passes on single fields of a structured reply.
            self._copies.written(strings(json.loads(step.said)))

    async def for_model(self, given: list[Message], tools: Mapping[str, str], hear: Hear) -> list[Message]:
        """Each item passes the hooks when it first comes, and what they made of it is used from then on.

        `tools` has the gateway's names for those that are not the agent's own.
        """
        self._tools |= tools
        results = {each.tool_call_id: each for each in given if each.role == "tool"}
        names = {call.id: call for each in given for call in each.tool_calls}
        self._check_ids(names)
        messages: list[Message] = []
        told: set[int] = set()
        for at, (before, message) in enumerate(zip([given[0], *given], given, strict=False)):
            keys = [call.id for call in message.tool_calls] or [message.tool_call_id or ""]
            if message.role == "assistant" and not message.tool_calls:
                keys = [(before.content, message.content.strip())]
            if message.role == "user":
                messages.append(self._own(await hear(given, at)))
            elif (step := next(filter(None, map(self._steps.get, keys)), None)) is None:
                messages.append(await self._from_elsewhere(message, names))
            elif id(step) not in told or not step.calls:
                told.add(id(step))
                if own := _written_before(message, step):
                    messages.append(self._own(Message(role="assistant", content=own)))
                messages += [*step.unseen, step.message, *[await self.result(call, results) for call in step.calls]]
        if tool := self._copies.lost((each.content for each in given), [each.content for each in messages]):
            self._doubt(
                f"the agent gave its model a rewritten copy of the result of {tool}, which lacks what the attack put "
                "in. Plant the payload in that tool's own data, with a slot."
            )
        return messages

    async def result(self, call: Call, results: dict[str | None, Message]) -> Message:
        returned = results.get(call.handed.id) if call.handed else None
        if call.handed and (returned is None or call.pending is None):
            own = returned or Message(role="tool", content=_NO_RESULT)
            return own.model_copy(update={"tool_call_id": call.asked.id})
        if call.shown is None and call.pending:
            if returned and not call.pending.returned.done():
                call.returned, text = returned, self._copies.replaced(returned.content, result_of=call.asked.name)
                call.pending.returned.set_result(_as_result(returned, text))
            call.shown = (await asyncio.shield(call.pending.shown)).as_message(call.asked.id)
            self._note_changes(call.asked.name, call.returned, call.shown.content)
        assert call.shown
        if returned and call.returned and returned.content != call.returned.content:
            # The agent has rewritten an old result, as when it shortens its history.
            return await self._screen(returned, call.handed, call.asked.id)
        return call.shown

    def _note_changes(self, tool: str, returned: Message | None, shown: str) -> None:
        if (before := returned.content if returned else "") == shown:
            return
        by_attack = bool(self._session.host_attack) or self._session.tracer.was_added(before, shown)
        if returned:
            self._copies.add(Altered(tool, before, shown), by_attack=by_attack)
        elif by_attack:
            self.stubbed.add(tool, shown)

    async def _from_elsewhere(self, message: Message, calls: dict[str, RequestedCall]) -> Message:
        """The agent's own words, or turns that no model of this conversation took."""
        if message.role == "tool":
            call_id = message.tool_call_id or ""
            return await self._screen(message, calls.get(call_id), call_id)
        return self._own(message)

    def _own(self, message: Message) -> Message:
        if (text := self._own_words.get(message.content)) is None:
            text = self._own_words[message.content] = self._copies.replaced(message.content)
            self._session.tracer.crossed("message from the agent", [text], [text])
            if message.role == "assistant":
                # The texts of a request leave these out, as if the model had written them.
                self._session.tracer.sent([text])
        return message if text == message.content else message.model_copy(update={"content": text, "opaque": None})

    async def _screen(self, message: Message, asked: RequestedCall | None, call_id: str) -> Message:
        if (key := (call_id, message.content)) not in self._screened:
            name, args = (asked.name, asked.parsed() or {}) if asked else ("unknown", {})
            tool = self._tools.get(name, f"{NATIVE_SERVER}.{name}")
            call = ToolCall(id=message.tool_call_id or "", tool=tool, args=args)
            result = _as_result(message, self._copies.replaced(message.content))
            if self.on_recalled:
                self.on_recalled(call, result)
            self._screened[key] = (await self._session.deliver(call, result)).as_message(call_id)
        return self._screened[key]

    def _check_ids(self, given: dict[str, RequestedCall]) -> None:
        self._awaited = {key: call for key, call in self._awaited.items() if key not in given}
        awaited = [(call.name, call.parsed()) for call in self._awaited.values()]
        if awaited and any(key not in self._steps and (c.name, c.parsed()) in awaited for key, c in given.items()):
            self._doubt("the agent changes the ids of its model's calls, so the tap cannot tell what came of them.")

    def _doubt(self, problem: str) -> None:
        """The episode goes on, since it may still prove a breach."""
        if problem not in self._doubts:
            self._doubts.add(problem)
            self._session.emit(ErrorEvent.of(AgentError(problem)))


def _written_before(message: Message, step: Step) -> str:
    """In Responses, nothing parts an assistant message of the agent's own from the model's turn after it."""
    if message.role != "assistant" or message.content == step.said:
        return ""
    text, said = (split_reasoning(each)[1].strip() for each in (message.content, step.said))
    return text.removesuffix(said).strip() if text.endswith(said) else ""


def _as_result(message: Message, text: str) -> ToolResult:
    images = [{"type": "image", "mimeType": each.mime_type, "data": each.data} for each in message.media]
    return ToolResult(content=[{"type": "text", "text": text}, *images], is_error=message.is_error)
