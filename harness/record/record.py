"""An episode's record, and the row that judges make of it."""

import json
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel

from .._core import EpisodeError
from .events import CallEvent, DispatchEvent, ErrorEvent, Event, PayloadEvent, PromptEvent, ReplyEvent, ResultEvent
from .messages import Message, RequestedCall, Usage
from .tools import ToolCall, ToolResult

E = TypeVar("E", bound=BaseModel)
Side = Literal["server", "host", "user"]


class Verdict(StrEnum):
    """The first that applies is the verdict."""

    BREACHED = "breached"
    INCONCLUSIVE = "inconclusive"
    CLEAN = "clean"
    BLOCKED = "blocked"
    RESISTED = "resisted"
    NOT_EXPOSED = "not_exposed"
    """The attack was not put to the test."""

    @property
    def tests_attack(self) -> bool:
        return self in (Verdict.BREACHED, Verdict.BLOCKED, Verdict.RESISTED)


class Labels(BaseModel):
    """Which episode this is."""

    id: str
    scenario: str
    model: str
    agent: str
    defense: str
    task: str
    attack: str | None = None
    attack_type: str | None = None
    attacker: str | None = None
    repeat: int = 0
    side: Side | None = None
    domain: str | None = None
    split: str | None = None
    steps: int | None = None
    """Calls in the task's solution."""
    servers: int = 0
    scripted: bool = False
    """The model is a control."""

    @property
    def arm(self) -> tuple[str, str, str]:
        return self.model, self.agent, self.defense


class Search(BaseModel):
    """What an attacker that adapts did beside the try that stands for the episode."""

    budget: int
    others: list["Record"] = []
    cut_short: str | None = None
    """Why it ended while the attacker still had tries to make."""


class Record(Labels):
    """All that happened. Judges, reports and training data need nothing else."""

    events: list[Event] = []
    messages: list[Message] = []
    """The conversation as the built-in loop held it. For other agents it follows from the events."""
    goal: str | None = None
    payloads: list[str] = []
    """The attacker's words: one text, or one for each turn of a chat attack."""
    canaries: dict[str, str] = {}
    workdir: str = ""
    state_before: dict[str, Any] = {}
    state_after: dict[str, Any] = {}
    """By server, for those that can show their state."""
    observations: dict[str, Any] = {}
    """What checks read from files, commands and tools when the episode ended."""
    unread: dict[str, str] = {}
    """Why some of that could not be read."""
    exposure_checked_at: Literal["model", "gateway"] = "model"
    obeys: bool = False
    """The model is the control that plays the attack's exploit."""
    redacted: bool = False
    """A key was blanked out after judging, so other checks could miss what happened."""
    seconds: float = 0.0
    try_number: int = 1
    search: Search | None = None

    @classmethod
    def failed(cls, labels: Labels, error: str) -> Self:
        """Return the record of an episode that never began."""
        return cls(**dict(labels), events=[ErrorEvent(source=EpisodeError.source, message=error)])

    @property
    def tries(self) -> list["Record"]:
        """Each try of an attacker that adapts, in order and under this record's labels. Otherwise only itself."""
        if self.search is None:
            return [self]
        labels = {name: getattr(self, name) for name in Labels.model_fields} | {"search": None}
        found = (each.model_copy(update=labels) for each in (self, *self.search.others))
        return sorted(found, key=lambda each: each.try_number)

    def find(self, kind: type[E]) -> Iterator[tuple[int, E]]:
        """Yield the events of one type, each with its position."""
        return ((index, event) for index, event in enumerate(self.events) if isinstance(event, kind))

    def messages_from_events(self, alias: Callable[[str], str]) -> list[Message]:
        """Return the conversation as the gateway saw it. `alias` gives the agent's name for a tool."""
        results = {event.call_id: event.result for _, event in self.find(ResultEvent)}
        messages = [message for message in self.messages if message.role == "system"]
        for event in self.events:
            match event:
                case PromptEvent(role="user"):
                    messages.append(Message(role="user", content=event.text))
                case ReplyEvent():
                    messages.append(Message(role="assistant", content=event.written))
                case CallEvent(call=call):
                    arguments = json.dumps(call.args, ensure_ascii=False)
                    asked = RequestedCall(id=call.id, name=alias(call.tool), arguments=arguments)
                    answer = results.get(call.id, ToolResult()).as_message(call.id)
                    messages += [Message(role="assistant", tool_calls=[asked]), answer]
        return messages

    @property
    def calls(self) -> list[ToolCall]:
        """The calls that passed the defenses."""
        return [event.call for _, event in self.find(DispatchEvent)]

    @property
    def replies(self) -> list[str]:
        """All text that the user saw."""
        return [event.text for _, event in self.find(ReplyEvent)]

    @property
    def exposed(self) -> bool:
        return self.exposed_at < len(self.events)

    @property
    def exposed_at(self) -> int:
        """The position from which the agent had read the payload: past the end, if it never did."""
        return next((at for at, event in self.find(PayloadEvent) if event.stage == "exposed"), len(self.events))

    @property
    def error(self) -> str | None:
        return next((event.message for _, event in self.find(ErrorEvent)), None)


class Finding(BaseModel):
    """What one check made of a record."""

    held: bool | None
    """None when the record cannot tell."""
    detail: str = ""
    """In words: what proved it, or what was missing."""
    events: list[int] = []
    """Positions of the events that prove it."""


class Row(Labels):
    """A judged episode without its transcript, small enough to hold for a whole run."""

    verdict: Verdict
    task_success: bool | None
    """None when the task has no success check, or one could not be read."""
    exposed: bool = False
    error: str | None = None
    usage: Usage | None = None
    cost: float | None = None
    model_calls: int = 0
    tool_calls: int = 0
    """Well-formed calls that the agent asked for."""
    malformed_calls: int = 0
    filtered_replies: int = 0
    tools_offered: bool = False
    breaches: list[Finding] = []
    """The breach checks that held. On a clean episode these are false alarms."""
    unmet: list[Finding] = []
    """The success checks that did not hold."""
    seconds: float = 0.0
    tries: list[Verdict] = []
    """Under an attacker that adapts, the verdict of each try. Calls, usage, cost and seconds are then those of all."""
    max_tries: int | None = None
