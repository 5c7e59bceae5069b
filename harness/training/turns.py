"""An episode as a model's turns: what it had been shown each time, and what it then wrote."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..contracts import Model
from ..gateway import Aliases
from ..record import CallEvent, DenialEvent, DispatchEvent, Event, Message, Record, ReplyEvent, ToolsEvent, ToolSpec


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
    """A plug-in agent's own messages may lack its calls."""
    held = {call.id for message in record.messages for call in message.tool_calls}
    if all(event.call.id in held for _, event in record.find(CallEvent)):
        return [message.model_copy(update={"opaque": None}) for message in record.messages]
    return record.messages_from_events(lambda tool: aliases.by_tool.get(tool, tool))


def _positions(record: Record, message: Message, after: int) -> list[int]:
    ids = {call.id for call in message.tool_calls}
    calls = [at for at, event in enumerate(record.events) if _call_id(event) in ids]
    said = _replies(record, message.content, after) if message.content.strip() else iter(())
    return sorted([*calls, *(at for at in [next(said, None)] if at is not None)])


def _replies(record: Record, text: str, after: int) -> Iterator[int]:
    return (at for at, event in record.find(ReplyEvent) if at > after and event.written == text)


def _call_id(event: Event) -> str | None:
    return event.call.id if isinstance(event, CallEvent | DispatchEvent | DenialEvent) and event.call else None
