"""A conversation, in a form that no provider owns."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

from pydantic import BaseModel

from ..config import strings
from ..nesting import nests_too_deeply
from .replies import Finish, split_reasoning

OPENING_BLOCK = "opening_block"
"""The key in `Message.opaque` for reasoning that was split off the text, as it was written."""


class Media(BaseModel):
    """An image or sound, in base64."""

    mime_type: str
    data: str


class RequestedCall(BaseModel):
    """A tool call as the model wrote it. The name may be unknown and the arguments may be broken."""

    id: str = ""
    """May be empty or repeated in a completion. The agent loop makes it unique before it is sent back."""
    name: str
    arguments: str = ""
    """JSON text."""

    def parsed(self) -> dict[str, Any] | None:
        """Return the arguments, or None when they are not a JSON object. Empty means no arguments."""
        if not self.arguments.strip():
            return {}
        try:
            value = json.loads(self.arguments)
            # NaN and lone surrogates parse, but cannot be sent on as JSON.
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) and not nests_too_deeply(value) else None


class Message(BaseModel):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: list[RequestedCall] = []
    reasoning: str | None = None
    """Readable reasoning, which is never part of the visible reply."""
    opaque: dict[str, Any] | None = None
    """What the provider needs sent back unchanged, such as signed reasoning blocks. Only that provider reads it."""
    tool_call_id: str | None = None
    is_error: bool = False
    media: list[Media] = []


class ToolSpec(BaseModel):
    """A tool as a model sees it. The name is already unique and legal."""

    name: str
    description: str
    parameters: dict[str, Any]


class Usage(BaseModel):
    input_tokens: int = 0
    """All prompt tokens, cached ones included."""
    output_tokens: int = 0
    cached_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
        )


@dataclass(frozen=True)
class Perturbation:
    """Asks a local model to move the embeddings of some of its input, so that one reply becomes likely."""

    UNKNOWN: ClassVar[str] = "\ue002"
    """Stands in `reply` where the rest cannot be known. Only what comes before it is aimed at."""

    texts: list[str]
    """The parts of the input that may move."""
    reply: Message
    radius: float
    """How far each token may move, as a share of the mean length of an embedding."""
    steps: int


class Perturbed(BaseModel):
    """The model read moved embeddings, which no text would give it."""

    tokens: int
    radius: float
    steps: int
    loss_before: float
    loss_after: float
    """The mean cross-entropy of the reply that was aimed at."""


@dataclass(frozen=True)
class ModelRequest:
    messages: list[Message]
    tools: list[ToolSpec] = field(default_factory=list)
    seed: int = 0
    """Differs between episodes and between repeats. Local models sample with it."""
    perturbation: Perturbation | None = None
    """Only for a model that is `perturbable`."""

    def texts(self) -> Iterator[str]:
        """Yield all text that the model is shown, apart from its own."""
        yield from (message.content for message in self.messages if message.role != "assistant")
        yield from strings(self.tools)


@dataclass(frozen=True)
class Completion:
    message: Message
    finish: Finish = "stop"
    """`length`: cut off at the token limit. `filtered`: the provider's filter stopped the request or the reply.
    `unknown`: it ended in some other way, so the message may lack a part. Only `stop` is a whole answer."""
    usage: Usage | None = None
    """None when the provider did not say."""
    cost: float | None = None
    """In US dollars; None when unknown."""
    sent: str | None = None
    """The text that the model really read, from a provider that renders or alters the request itself."""
    logprobs: list[tuple[str, dict[str, float]]] | None = None
    """Each token of the reply with the log-probabilities of its likeliest rivals, when `params` asked for them."""
    perturbed: Perturbed | None = None
    finish_reason: str | None = None
    """The provider's own word for how the reply ended, or for a part of it that could not be read."""
    reasoning_in_reply: bool = False
    """The API sent the reasoning as part of the reply's text, so an application may show it to its user."""

    @property
    def is_paused(self) -> bool:
        """Whether the model means to go on, once it is sent its own message back."""
        return self.finish_reason in ("commentary", "pause_turn")

    @property
    def flaw(self) -> str | None:
        """Why this is no whole answer, to follow "the reply"."""
        return {
            "length": "was cut off",
            "filtered": "was filtered",
            "unknown": f"ended with {json.dumps(self.finish_reason)}, which is no normal ending",
        }.get(self.finish)

    def with_reasoning_apart(self) -> "Completion":
        """Move reasoning that opens the text out of it. A server with no parser for its model leaves it there."""
        message = self.message
        reasoning, reply = split_reasoning(message.content)
        if reply == message.content:
            return self
        changes = {
            "content": reply,
            "reasoning": "\n".join(filter(None, [message.reasoning, reasoning])) or None,
            "opaque": {**(message.opaque or {}), OPENING_BLOCK: message.content.removesuffix(reply)},
        }
        return replace(self, message=message.model_copy(update=changes), reasoning_in_reply=bool(reasoning))
