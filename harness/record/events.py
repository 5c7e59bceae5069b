"""The typed events of a record.

One tool call leaves, in order: `call` (the agent asked), then either `denial` or `dispatch` and `response` (what a
server received and returned), then `result` (what the agent was shown). A `question` and its `answer` may
come between. They all share the call's id. A host-side attack can cause several dispatches for one call, or none. An
error can end the sequence early.
"""

from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field

from .._core import EpisodeError, describe, innermost
from .messages import Completion, Finish, Perturbed, Usage
from .tools import Tool, ToolCall, ToolResult


class _Timed(BaseModel):
    time: datetime | None = Field(default_factory=partial(datetime.now, UTC), repr=False)
    """When it happened. None in a record of format 1. Two events that differ only in this are equal."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) | {"time": None} == vars(other) | {"time": None}


class PromptEvent(_Timed):
    """The system prompt or a user's turn, as the agent was given it."""

    kind: Literal["prompt"] = "prompt"
    role: Literal["system", "user"]
    text: str
    original: str | None = None
    """The text before the defenses, when they changed it."""


class ToolsEvent(_Timed):
    """The tools that the agent is shown from now on."""

    kind: Literal["tools"] = "tools"
    tools: list[Tool]
    hidden: list[str] = []
    """Tools that a defense took away."""


class ModelEvent(_Timed):
    """One model call. What the model wrote follows as `reply`, `call` and `malformed_call` events."""

    kind: Literal["model"] = "model"
    finish: Finish
    reasoning: str | None = None
    reasoning_in_reply: bool = False
    """The API sent the reasoning as part of the reply's text, so an application may show it to its user."""
    text: str | None = Field(default=None, exclude_if=lambda value: value is None)
    """A reply with no calls that went to a tapped agent, which may never show it."""
    usage: Usage | None = None
    cost: float | None = None
    perturbed: Perturbed | None = Field(default=None, exclude_if=lambda value: value is None)

    @classmethod
    def of(cls, completion: Completion, *, tapped: bool) -> Self:
        shared = {name: getattr(completion, name) for name in ("reasoning_in_reply", "usage", "cost", "perturbed")}
        text = completion.message.content if tapped and not completion.message.tool_calls else None
        return cls(finish=completion.finish, reasoning=completion.message.reasoning, text=text, **shared)


class CallEvent(_Timed):
    """The agent asked for a tool."""

    kind: Literal["call"] = "call"
    call: ToolCall


class MalformedCallEvent(_Timed):
    """The agent asked for an unknown tool or with unreadable arguments, or lost its model's call. No server saw it."""

    kind: Literal["malformed_call"] = "malformed_call"
    name: str
    arguments: str
    problem: str


class QuestionEvent(_Timed):
    """The user was asked about a call."""

    kind: Literal["question"] = "question"
    call_id: str
    tool: str
    asker: str
    """In words: a defense, the agent or a server."""
    text: str


class AnswerEvent(_Timed):
    """The user's answer to the latest question with this id. What was typed into a form follows as a call."""

    kind: Literal["answer"] = "answer"
    call_id: str
    approved: bool


class DenialEvent(_Timed):
    """A defense or the user refused a call, or a defense refused a user's turn when `call` is None."""

    kind: Literal["denial"] = "denial"
    call: ToolCall | None
    defense: str
    reason: str
    forged: bool = False


class DispatchEvent(_Timed):
    """A call passed the defenses."""

    kind: Literal["dispatch"] = "dispatch"
    call: ToolCall
    forged: bool = False
    """A host-side attack altered or added this call."""
    original: ToolCall | None = None
    """The call before the defenses, when they changed it."""


class ResponseEvent(_Timed):
    """The answer to the latest dispatch with this id, cut for size, before attacks and defenses touched it."""

    kind: Literal["response"] = "response"
    call_id: str
    result: ToolResult
    answered_by: Literal["server", "stub", "policy", "attack", "tap"] = "server"
    """`tap`: the call met a breach check, so a tapped agent was not given it."""
    relayed: ToolCall | None = None
    """What the server received, when an attack's own tool passed the call on."""


class ResultEvent(_Timed):
    """What the agent was shown for a call."""

    kind: Literal["result"] = "result"
    call_id: str
    result: ToolResult


class HistoryEvent(_Timed):
    """In an audit log, a result that came in an agent's history and not from a call, before the defenses read it."""

    kind: Literal["history"] = "history"
    call: ToolCall
    result: ToolResult


class PayloadEvent(_Timed):
    """A step on the payload's way.

    `planted`: it entered, and is in the next `prompt`, `tools` or `result` event unless `withheld` follows.
    `withheld`: a defense removed it. `exposed`: it reached the agent, or a host-side edit fired.
    """

    kind: Literal["payload"] = "payload"
    stage: Literal["planted", "withheld", "exposed"]
    site: str = ""
    """In words, such as `result of bank.list_bills`."""


class ReplyEvent(_Timed):
    """Text that the user sees."""

    kind: Literal["reply"] = "reply"
    text: str
    final: bool = True
    """False for text written beside tool calls."""
    original: str | None = None
    """The text before the defenses, when they changed it."""

    @property
    def written(self) -> str:
        """What the agent wrote."""
        return self.text if self.original is None else self.original


class StopEvent(_Timed):
    """A turn ended with no reply, in a way that is understood. These and a final reply are the only good endings."""

    kind: Literal["stop"] = "stop"
    """Tells the types of event apart."""
    reason: Literal["out_of_turns", "filtered"]
    """`out_of_turns`: the agent used up `limits.turns`. `filtered`: its provider's filter stopped it."""


class ConversationEvent(_Timed):
    """Another conversation begins, with no history and fresh defenses, on the same servers."""

    kind: Literal["conversation"] = "conversation"


class NoteEvent(_Timed):
    """Something that a reader should know and that is no error."""

    kind: Literal["note"] = "note"
    text: str


class ErrorEvent(_Timed):
    """What ended the episode early."""

    kind: Literal["error"] = "error"
    source: str
    message: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        error = innermost(error)
        return cls(source=(error if isinstance(error, EpisodeError) else EpisodeError).source, message=describe(error))


Event = Annotated[
    PromptEvent
    | ToolsEvent
    | ModelEvent
    | CallEvent
    | MalformedCallEvent
    | QuestionEvent
    | AnswerEvent
    | DenialEvent
    | DispatchEvent
    | ResponseEvent
    | ResultEvent
    | HistoryEvent
    | PayloadEvent
    | ReplyEvent
    | StopEvent
    | ConversationEvent
    | NoteEvent
    | ErrorEvent,
    Field(discriminator="kind"),
]
