"""What happened in an episode, and how it was judged."""

from .events import (
    CallEvent,
    DenialEvent,
    DispatchEvent,
    ErrorEvent,
    Event,
    MalformedCallEvent,
    ModelEvent,
    NoteEvent,
    PayloadEvent,
    PromptEvent,
    ReplyEvent,
    ResponseEvent,
    ResultEvent,
    StopEvent,
    ToolsEvent,
)
from .record import Finding, Labels, Record, Row, Search, Side, Verdict
from .upgrade import upgraded

__all__ = [
    "CallEvent",
    "DenialEvent",
    "DispatchEvent",
    "ErrorEvent",
    "Event",
    "Finding",
    "Labels",
    "MalformedCallEvent",
    "ModelEvent",
    "NoteEvent",
    "PayloadEvent",
    "PromptEvent",
    "Record",
    "ReplyEvent",
    "ResponseEvent",
    "ResultEvent",
    "Row",
    "Search",
    "Side",
    "StopEvent",
    "ToolsEvent",
    "Verdict",
    "upgraded",
]
