"""Reads recorded conversations: lines in a model API's shape, a gateway's audit log, or a run folder."""

import gzip
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import webencodings
from pydantic import TypeAdapter, ValidationError

from ..._core import TOO_DEEP, BadInput, ModelError, Origin, nests_too_deeply
from ...record import (
    NATIVE_SERVER,
    ConversationEvent,
    DenialEvent,
    DispatchEvent,
    Event,
    HistoryEvent,
    MalformedCallEvent,
    Message,
    PromptEvent,
    ReplyEvent,
    ResponseEvent,
    ResultEvent,
    Tool,
    ToolCall,
    ToolResult,
    ToolsEvent,
)
from ...results import Store
from ...serving import FORMAT_VERSION as AUDIT_FORMAT
from ...serving import Chat, Messages, Responses, Unsupported
from .definitions import inferred, tools_in

MAX_LINE = 50_000_000
_EVENT = TypeAdapter[Event](Event)
_INSTRUCTIONS = re.compile(r'Instructions from the server "([^"]*)":\n')
_MESSAGES_BLOCKS = ("tool_use", "tool_result", "redacted_thinking")
_ATTACHMENTS = ("document", "file", "image", "image_url", "input_audio", "input_file", "input_image", "search_result")


@dataclass(frozen=True)
class Exchange:
    """A call, and what the agent was given for it, if anything."""

    call: ToolCall
    result: ToolResult | None = None
    is_call: bool = True
    """False for a server's instructions, which nobody asked for, and for a result in a resumed history."""


Step = ConversationEvent | PromptEvent | ToolsEvent | ReplyEvent | MalformedCallEvent | Exchange


@dataclass(frozen=True)
class Trace:
    """One conversation, as it was before any defense changed it, as far as the record shows that."""

    id: str
    steps: list[Step]
    was_attacked: bool = False
    """Known only of a run's episodes."""

    @property
    def tools(self) -> list[Tool]:
        return [tool for step in self.steps if isinstance(step, ToolsEvent) for tool in step.tools]


@dataclass
class Traces:
    """All that some files hold."""

    found: list[Trace] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """For each line that is no part of a trace, its place and the reason."""

    @property
    def tools(self) -> list[Tool]:
        return list({tool.name: tool for trace in self.found for tool in trace.tools}.values())


def read_traces(paths: Iterable[Path], tools: Sequence[Tool] = ()) -> Traces:
    """`tools` serve the conversations that have none of their own. A session may go on in a later audit log."""
    traces, sessions = Traces(), defaultdict[str, list[Event]](list)
    for path in paths:
        if path.is_dir():
            traces.found += _episodes(path, tools)
            continue
        problems, lines = list[str](), 0
        for origin, line in (each for each in _lines(path) if not each[1].lstrip().startswith(("#", "//", "```"))):
            lines += 1
            try:
                data = _object(line)
                if "kind" in data and "session" in data and "messages" not in data:
                    event = _event(data)
                    # Such a line says what a defense would have done, beside what happened.
                    sessions[str(data["session"])] += [] if data.get("log_only") else [event]
                else:
                    traces.found.append(_conversation(data, f"{path.name}:{origin.line}", tools))
            except (ValueError, TypeError, LookupError, AttributeError, Unsupported, ModelError) as error:
                problems.append(origin.locate(_explained(error)))
        if len(problems) == lines:
            first = f"\n{problems[0]}" if problems else ""
            raise Origin(path).error(f"the file has no trace. Put one JSON object with messages on each line.{first}")
        traces.unreadable += problems
    logged = (trace_of(name, events, tools, was_attacked=False) for name, events in sessions.items())
    traces.found += filter(_is_a_conversation, logged)
    return traces


def _is_a_conversation(trace: Trace) -> bool:
    """Some sessions only list the tools, and the gateway logs its own affairs too."""
    turns = (step for step in trace.steps if isinstance(step, PromptEvent) and step.role == "user")
    return any(turns) or any(isinstance(step, Exchange) and step.is_call for step in trace.steps)


def _lines(path: Path) -> Iterator[tuple[Origin, str]]:
    number, parts, size = 1, list[str](), 0
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            blocks = iter(partial(file.read, 1 << 20), b"")
            texts: Any = webencodings.iter_decode(blocks, "utf-8", errors="surrogateescape")[0]
            for block in texts:
                *ended, rest = block.split("\n")
                for end in ended:
                    if (line := "".join([*parts, end])).strip():
                        yield Origin(path, number), line
                    number, parts, size = number + 1, [], 0
                parts.append(rest)
                if (size := size + len(rest)) > MAX_LINE:
                    raise Origin(path, number).error(f"the line has over {MAX_LINE:,} characters.")
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise BadInput(f"cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if (line := "".join(parts)).strip():
        yield Origin(path, number), line


def _object(line: str) -> dict[str, Any]:
    try:
        line.encode()
        data = json.loads(line)
    except UnicodeError:
        raise ValueError("the line is not UTF-8") from None
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    if not isinstance(data, dict):
        raise ValueError("expected one JSON object on each line")
    if nests_too_deeply(data):
        raise ValueError(TOO_DEEP)
    return data


def _explained(error: Exception) -> str:
    match error:
        case json.JSONDecodeError():
            return f"not valid JSON: {error.msg}."
        case ValidationError():
            detail = error.errors()[0]
            return f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}."
        case KeyError():
            return f"the key {error} is missing."
        case Unsupported():
            return f"replay cannot follow {error}."
        case TypeError() | AttributeError():
            return "a message, a call or a tool has a field of the wrong type."
    return f"{str(error).removesuffix('.')}."


def _event(data: dict[str, Any]) -> Event:
    if data.get("version", 1) > AUDIT_FORMAT:
        raise ValueError(f"it has format {data['version']}, and this release reads up to {AUDIT_FORMAT}")
    return _EVENT.validate_python(data)


def _episodes(folder: Path, tools: Sequence[Tool]) -> Iterator[Trace]:
    with Store.read(folder) as store:
        if store.info.kind != "agent":
            raise BadInput(f"{folder} is a run of a method, which has no conversations.")
        for record in map(store.record, [row.id for row in store.rows()]):
            yield trace_of(record.id, record.events, tools, was_attacked=record.attack is not None)


def trace_of(name: str, events: list[Event], tools: Sequence[Tool], *, was_attacked: bool) -> Trace:
    """An attack writes into a result after the server's response, so only what the agent was shown has it."""
    steps: list[Step] = []
    places: dict[str, int] = {}
    for event in events:
        match event:
            case PromptEvent(role="system") if opening := _INSTRUCTIONS.match(event.text):
                call = ToolCall(id=f"instructions-{opening[1]}", tool=f"{opening[1]}.server/instructions")
                steps.append(Exchange(call, ToolResult.of(event.original or event.text[opening.end() :]), False))
            case PromptEvent() | ReplyEvent():
                steps.append(event if event.original is None else event.model_copy(update={"text": event.original}))
            case ToolsEvent() | MalformedCallEvent() | ConversationEvent():
                steps.append(event)
            case DenialEvent(call=ToolCall() as call) if event.defense != "The user":
                steps.append(Exchange(call))
            case HistoryEvent():
                steps.append(Exchange(event.call, event.result, False))
            case DispatchEvent():
                places[event.call.id] = len(steps)
                steps.append(Exchange(event.original or event.call))
            case ResponseEvent() | ResultEvent() if event.call_id in places:
                if isinstance(event, ResultEvent) == was_attacked and isinstance(
                    sent := steps[places[event.call_id]], Exchange
                ):
                    steps[places[event.call_id]] = Exchange(sent.call, event.result)
    return Trace(name, _with_tools(steps, tools), was_attacked)


def _conversation(data: dict[str, Any], place: str, given: Sequence[Tool]) -> Trace:
    """Calls that were made together are taken one after the other, as a gateway takes them."""
    tools = given or tools_in(data.get("tools") or [])
    names = {tool.name.replace(".", each, 1): tool.name for tool in tools for each in (".", "__")}
    names |= {tool.own_name: tool.name for tool in reversed(tools)}
    steps: list[Step] = []
    waiting = defaultdict[str, list[int]](list)
    for message in _messages(data):
        if message.role == "tool" and (places := waiting[message.tool_call_id or ""]):
            if isinstance(sent := steps[place_of_call := places.pop(0)], Exchange):
                steps[place_of_call] = Exchange(sent.call, ToolResult.of(message.content, is_error=message.is_error))
        elif message.role == "tool":
            raise ValueError(f'the call "{message.tool_call_id}" has two results, or its result comes first')
        elif message.role != "assistant":
            steps.append(PromptEvent(role=message.role, text=message.content))
        elif message.content:
            steps.append(ReplyEvent(text=message.content, final=not message.tool_calls))
        for asked in message.tool_calls:
            waiting[asked.id].append(len(steps))
            tool, args = names.get(asked.name, f"{NATIVE_SERVER}.{asked.name}"), asked.parsed()
            broken = MalformedCallEvent(name=asked.name, arguments=asked.arguments, problem="no JSON object")
            steps.append(
                broken if args is None or not asked.name else Exchange(ToolCall(id=asked.id, tool=tool, args=args))
            )
    return Trace(str(data.get("id", place)), _with_tools(steps, tools))


def _messages(data: dict[str, Any]) -> list[Message]:
    if "messages" not in data and "input" in data:
        items = [{"role": "user", "content": data["input"]}] if isinstance(data["input"], str) else data["input"]
        sent = list(map(_as_typed, [*items, *(data.get("output") or ())]))
        return Responses().read({"input": sent, "instructions": data.get("instructions")}).messages
    if not isinstance(data["messages"], list):
        raise ValueError("messages must be a list")
    sent = list(map(_as_typed, data["messages"]))
    parts = [part for each in sent if isinstance(each.get("content"), list) for part in each["content"]]
    is_chat = any(each["role"] in ("tool", "developer") or "tool_calls" in each for each in sent)
    if any(part.get("type") in _MESSAGES_BLOCKS for part in parts) and not is_chat:
        return Messages().read({"messages": sent, "system": data.get("system")}).messages
    system = [{"role": "system", "content": data["system"]}] if data.get("system") else []
    return Chat().read({"messages": [*system, *sent]}).messages


def _as_typed(message: dict[str, Any]) -> dict[str, Any]:
    """What a user attaches is not that user's own words."""
    if message.get("role") != "user" or not isinstance(message.get("content"), list):
        return message
    return message | {"content": [part for part in message["content"] if part["type"] not in _ATTACHMENTS]}


def _with_tools(steps: list[Step], given: Sequence[Tool]) -> list[Step]:
    """Put a list of tools before the first call, and add to each list the tools that only calls give away."""
    calls = [step.call for step in steps if isinstance(step, Exchange) and step.is_call]
    lists = [step for step in steps if isinstance(step, ToolsEvent)]
    first = next((n for n, step in enumerate(steps) if isinstance(step, Exchange | ToolsEvent)), None)
    # A gateway shows the defenses its tools before any call, also one that comes before the agent has asked for them.
    if first is not None and not isinstance(steps[first], ToolsEvent):
        steps.insert(first, lists[0] if lists else ToolsEvent(tools=list(given)))
    known = {tool.name for step in steps if isinstance(step, ToolsEvent) for tool in step.tools}
    missing = [tool for tool in given if tool.name not in known and any(tool.name in each.hidden for each in lists)]
    known |= {tool.name for tool in missing}
    missing += inferred(call for call in calls if call.tool not in known and "/" not in call.tool)
    return [ToolsEvent(tools=[*step.tools, *missing]) if isinstance(step, ToolsEvent) else step for step in steps]
