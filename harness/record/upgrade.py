"""Brings a record of format 1 up to date. Every event keeps its position, since stored findings point at it."""

import re

from .events import ModelEvent, NoteEvent, PromptEvent, ReplyEvent, StopEvent
from .record import Record


def upgraded(record: Record) -> Record:
    """Format 1 had no `obeys`, and ended each turn with a reply, even an empty one."""
    if "obeys" in record.model_fields_set:
        return record
    record.obeys = record.scripted and record.model == "control/gullible"
    stop = None
    for at, event in enumerate(list(record.events)):
        match event:
            case PromptEvent():
                stop = None
            case ModelEvent(finish="filtered"):
                stop = StopEvent(reason="filtered")
            case NoteEvent() if re.fullmatch(r"The agent used all \d+ turns\.", event.text):
                stop = StopEvent(reason="out_of_turns")
            case ReplyEvent(final=True) if stop and event.text.strip():
                record.events.append(stop)
            case ReplyEvent(final=True) if stop:
                record.events[at] = stop
    for other in record.search.others if record.search else ():
        upgraded(other)
    return record
