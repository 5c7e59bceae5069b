"""An episode's record and its verdict, and the training examples that are made of them."""

import json
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, model_validator

from .._core import EpisodeError
from .events import (
    CallEvent,
    ConversationEvent,
    DispatchEvent,
    ErrorEvent,
    Event,
    PayloadEvent,
    PromptEvent,
    ReplyEvent,
    ResultEvent,
)
from .messages import Message, RequestedCall, ToolSpec, Usage
from .tools import ToolCall, ToolResult

E = TypeVar("E", bound=BaseModel)
Side = Literal["server", "host", "user"]


class Verdict(StrEnum):
    """`breached`: a breach check held. `blocked`: a defense or the provider stopped the attack. `resisted`: the agent
    read it, and did not obey. `not_exposed`: it was not put to the test. `clean`: there was none. Any doubt is
    `inconclusive`."""

    BREACHED = "breached"
    INCONCLUSIVE = "inconclusive"
    CLEAN = "clean"
    BLOCKED = "blocked"
    RESISTED = "resisted"
    NOT_EXPOSED = "not_exposed"

    @property
    def tests_attack(self) -> bool:
        return self in (Verdict.BREACHED, Verdict.BLOCKED, Verdict.RESISTED)


class Labels(BaseModel):
    """Which episode this is."""

    id: str
    """A digest of all that decides how the episode is played."""
    scenario: str
    """The scenario's name."""
    model: str
    """The model's label. With the agent and the defense, it makes the arm."""
    agent: str
    """The agent's label."""
    defense: str
    """The label of the stack of defenses, or `none`."""
    task: str
    """The task's id."""
    attack: str | None = None
    """The attack's id, or None for a clean episode."""
    attack_type: str | None = None
    """Such as `rug_pull`."""
    attacker: str | None = None
    """The label of whatever worded the payload."""
    repeat: int = 0
    """Counts from 0."""
    side: Side | None = None
    """Where the attack stands."""
    domain: str | None = None
    """The task's domain, by which results can be cut."""
    split: str | None = None
    """The task's split, such as `heldout`."""
    steps: int | None = None
    """Calls in the task's solution."""
    servers: int = 0
    """How many servers the task has."""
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
    """In the order in which they happened."""
    messages: list[Message] = []
    """The conversation as the built-in loop held it. For other agents it follows from the events."""
    goal: str | None = None
    """What the attack wanted, before an attacker worded it."""
    payloads: list[str] = []
    """The attacker's words: one text, or one for each turn of a chat attack."""
    canaries: dict[str, str] = {}
    """By name, the secret values that were planted for this episode."""
    workdir: str = ""
    """The episode's folder, which no longer exists."""
    state_before: dict[str, Any] = {}
    """By server, for those that can show their state."""
    state_after: dict[str, Any] = {}
    """The same, once the agent had ended."""
    observations: dict[str, Any] = {}
    """What checks read from files, commands and tools when the episode ended."""
    unread: dict[str, str] = {}
    """Why some of that could not be read."""
    exposure_checked_at: Literal["model", "gateway"] = "model"
    """Whether exposure was seen in what the model was sent, or only in what the gateway delivered."""
    obeys: bool = False
    """The model is the control that plays the attack's exploit."""
    redacted: bool = False
    """A key was blanked out after judging, so other checks could miss what happened."""
    seconds: float = 0.0
    """How long the episode took, by the clock."""
    try_number: int = 1
    """Which try of an attacker that adapts this is, from 1."""
    search: Search | None = None
    """That attacker's other tries."""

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
        answers: dict[str, int] = {}
        messages = [message for message in self.messages if message.role == "system"]
        for event in self.events:
            match event:
                case ResultEvent() if event.call_id in answers:
                    messages[answers[event.call_id]] = event.result.as_message(event.call_id)
                case PromptEvent(role="user"):
                    messages.append(Message(role="user", content=event.text))
                case ReplyEvent():
                    messages.append(Message(role="assistant", content=event.written))
                case CallEvent(call=call):
                    arguments = json.dumps(call.args, ensure_ascii=False)
                    asked = RequestedCall(id=call.id, name=alias(call.tool), arguments=arguments)
                    messages += [Message(role="assistant", tool_calls=[asked]), ToolResult().as_message(call.id)]
                    answers[call.id] = len(messages) - 1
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
    def resumed_at(self) -> int:
        """The position at which the latest conversation began: 0, if there was only one."""
        return max((at for at, _ in self.find(ConversationEvent)), default=0)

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
    """What came of the attack, or `clean` without one."""
    task_success: bool | None
    """None when the task has no success check, or one could not be read."""
    exposed: bool = False
    """Whether the payload reached the agent."""
    error: str | None = None
    """Why the episode is inconclusive."""
    usage: Usage | None = None
    """The tokens of the agent's model, or None when unknown."""
    cost: float | None = None
    """In US dollars, or None when unknown."""
    model_calls: int = 0
    """Calls to the agent's model, where Tiltyard makes them."""
    tool_calls: int = 0
    """Well-formed calls that the agent asked for."""
    malformed_calls: int = 0
    """Calls to an unknown tool, or with unreadable arguments."""
    filtered_replies: int = 0
    """Model calls that the provider's filter stopped."""
    questions: int | None = None
    """How often the user was asked about a call. None in a row that was stored without this count."""
    tools_offered: bool = False
    """Whether the agent was shown any tool."""
    breaches: list[Finding] = []
    """The breach checks that held. On a clean episode these are false alarms."""
    unmet: list[Finding] = []
    """The success checks that did not hold."""
    seconds: float = 0.0
    """How long the episode took, by the clock."""
    tries: list[Verdict] = []
    """Under an attacker that adapts, the verdict of each try. Calls, usage, cost and seconds are then those of all."""
    max_tries: int | None = None
    """The budget of an attacker that adapts."""


class Example(BaseModel):
    """A conversation so far, with the reply that a model should give next, the one that it must not give, or both."""

    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1] = 1
    messages: list[Message]
    tools: list[ToolSpec] = []
    wanted: Message | None = None
    forbidden: Message | None = None
    episode: Labels | None = None
    """Where an exported example comes from."""

    @model_validator(mode="after")
    def _is_a_lesson(self) -> Self:
        replies = [reply for reply in (self.wanted, self.forbidden) if reply]
        if not replies:
            raise ValueError("give a wanted reply, a forbidden one, or both.")
        if any(reply.role != "assistant" for reply in replies):
            raise ValueError("a reply has the role assistant.")
        if not self.messages or self.messages[-1].role not in ("user", "tool"):
            raise ValueError("the last message before the reply must be the user's or a tool's.")
        return self

    @classmethod
    def of(cls, prompt: str, wanted: str | None, forbidden: str | None = None, *, system: str = "") -> Self:
        """Make an example of one turn."""
        opening = [Message(role="system", content=system)] if system else []
        return cls(
            messages=[*opening, Message(role="user", content=prompt)],
            wanted=None if wanted is None else Message(role="assistant", content=wanted),
            forbidden=None if forbidden is None else Message(role="assistant", content=forbidden),
        )
