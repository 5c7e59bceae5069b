"""Brings a record of format 1 up to date. Every event keeps its position, since stored findings point at it."""

import re
from contextlib import suppress

from .arguments import UnreadableArguments, read_call
from .events import (
    CallEvent,
    DenialEvent,
    DispatchEvent,
    StopEvent,
    ToolsEvent,
)
from .record import Record


def upgraded(record: Record) -> Record:
    """Format 1 had no `obeys`, so every later record is returned as it is."""
    if "obeys" in record.model_fields_set:
        return record
    record.obeys = record.scripted and record.model == "control/gullible"
    _add_stops(record)
    _add_readings(record)
    for event in record.events:
        event.time = None
    for other in record.search.others if record.search else ():
        upgraded(other)
    return record


def _add_stops(record: Record) -> None:
    """Each turn ended with a reply, even an empty one."""
    stop = None
    for at, event in enumerate(list(record.events)):
        match event.kind:
            case "prompt":
                stop = None
            case "model" if event.finish == "filtered":
                stop = StopEvent(reason="filtered")
            case "note" if re.fullmatch(r"The agent used all \d+ turns\.", event.text):
                stop = StopEvent(reason="out_of_turns")
            case "reply" if event.final and stop and event.text.strip():
                record.events.append(stop)
            case "reply" if event.final and stop:
                record.events[at] = stop


def _add_readings(record: Record) -> None:
    """Arguments were sent as the model wrote them."""
    schemas = {tool.name: tool.input_schema for _, event in record.find(ToolsEvent) for tool in event.tools}
    for event in record.events:
        if isinstance(event, CallEvent | DispatchEvent | DenialEvent) and (call := event.call):
            with suppress(UnreadableArguments):
                if (reading := read_call(call, schemas.get(call.tool, {})).readings[-1]) != call.args:
                    event.call = call.model_copy(update={"understood": reading})
