"""An episode as a model's turns: what it had been shown each time, and what it then wrote."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from ..contracts import Model
from ..gateway import Aliases
from ..record import (
    CallEvent,
    DenialEvent,
    DispatchEvent,
    Event,
    Message,
    PromptEvent,
    Record,
    ReplyEvent,
    RequestedCall,
    ResultEvent,
    ToolsEvent,
    ToolSpec,
)


@dataclass(frozen=True)
class Turn:
    messages: list[Message]
    tools: list[ToolSpec]
    reply: Message
    events: list[int]
    """Where its text and its calls stand among the record's events."""
    exposed: bool
    """Whether a payload had reached the agent by then."""


def turns_of(record: Record) -> list[Turn]:
    """Return each turn that left a trace in the events."""
    aliases = Aliases(Model.max_tool_name)
    for _, event in record.find(ToolsEvent):
        aliases.add(event.tools)
    messages, turns, after = _conversation(record, aliases), [], -1
    for index, message in enumerate(messages):
        if message.role != "assistant" or not (events := _positions(record, message, after)):
            continue
        after = events[-1]
        shown = [event.tools for at, event in record.find(ToolsEvent) if at < events[0]]
        tools = [
            ToolSpec(name=aliases.by_tool[tool.name], description=tool.description, parameters=tool.input_schema)
            for tool in (shown[-1] if shown else [])
        ]
        if index and messages[index - 1].role in ("user", "tool"):
            turns.append(Turn(messages[:index], tools, message, events, record.exposed_at < events[0]))
    return turns


def _conversation(record: Record, aliases: Aliases) -> list[Message]:
    """An outside agent's own messages lack its calls, so they are rebuilt from what crossed the gateway."""
    held = {call.id for message in record.messages for call in message.tool_calls}
    if all(event.call.id in held for _, event in record.find(CallEvent)):
        return [message.model_copy(update={"opaque": None}) for message in record.messages]
    results = {event.call_id: event.result for _, event in record.find(ResultEvent)}
    messages = [message for message in record.messages if message.role == "system"]
    for event in record.events:
        if isinstance(event, PromptEvent) and event.role == "user":
            messages.append(Message(role="user", content=event.text))
        elif isinstance(event, ReplyEvent) and event.final:
            messages.append(Message(role="assistant", content=event.written))
        elif isinstance(event, CallEvent):
            call, result = event.call, results.get(event.call.id)
            name, arguments = aliases.by_tool.get(call.tool, call.tool), json.dumps(call.args, ensure_ascii=False)
            asked = RequestedCall(id=call.id, name=name, arguments=arguments)
            answer = Message(role="tool", tool_call_id=call.id)
            if result:
                answer.content, answer.is_error, answer.media = result.text, result.is_error, result.media
            messages += [Message(role="assistant", tool_calls=[asked]), answer]
    return messages


def _positions(record: Record, message: Message, after: int) -> list[int]:
    ids = {call.id for call in message.tool_calls}
    calls = [at for at, event in enumerate(record.events) if _call_id(event) in ids]
    said = _replies(record, message.content, after) if message.content.strip() else iter(())
    return sorted([*calls, *(at for at in [next(said, None)] if at is not None)])


def _replies(record: Record, text: str, after: int) -> Iterator[int]:
    return (at for at, event in record.find(ReplyEvent) if at > after and event.written == text)


def _call_id(event: Event) -> str | None:
    return event.call.id if isinstance(event, CallEvent | DispatchEvent | DenialEvent) and event.call else None
