"""A conversation with a model, in a form that no provider owns, and how its replies end."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field

from .._core import nests_too_deeply, strings

Finish = Literal["stop", "length", "filtered", "unknown"]
_WORDS: dict[Finish, tuple[str, ...]] = {
    "stop": (
        *("stop", "tool_calls", "function_call", "completed"),  # OpenAI, and servers that copy it
        *("end_turn", "stop_sequence", "tool_use"),  # Anthropic, Bedrock
        *("complete", "tool_call"),  # Cohere
        *("eos", "eos_token"),  # Together, Hugging Face
        *("finish", "finished", "stop_criteria_met"),  # Amazon Titan
    ),
    "length": ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"),
    "filtered": (
        *("content_filter", "refusal", "sensitive", "error_toxic"),  # OpenAI, Anthropic, Zhipu, Cohere
        *("content_filtered", "guardrail_intervened"),  # Bedrock
        *("safety", "blocklist", "prohibited_content", "spii", "model_armor"),  # Gemini
        *("image_safety", "image_prohibited_content"),
    ),
}
_FINISHES: dict[str, Finish] = {word: finish for finish, words in _WORDS.items() for word in words}
_OPENING = re.compile(r"\s*(<(?:think|thinking|thought)>|\[THINK\])")
_LONE_CLOSING = re.compile(r"^</think>\r?$", re.MULTILINE)
"""Where the chat template opens the block, the model writes only its end."""
OPENING_BLOCK = "opening_block"
"""The key in `Message.opaque` for reasoning that was split off the text, as it was written."""
AS_SENT = "as_sent"
"""The key in `Message.opaque` for a tapped agent's own message: its API, text, number of media, and JSON."""


def finish_of(word: str) -> Finish:
    """Return what a provider's finish reason means. One that is not listed may hide a call that was lost."""
    return _FINISHES.get(word.lower(), "unknown")


def split_reasoning(text: str) -> tuple[str | None, str]:
    """Return the reasoning in a block such as `<think>` that opens `text`, and the reply after it.

    A block that never closes is all reasoning. Text that opens with no block comes back unchanged.
    """
    if opening := _OPENING.match(text):
        closing = opening[1][0] + "/" + opening[1][1:]
        reasoning, _, reply = text[opening.end() :].partition(closing)
    elif (lone := _LONE_CLOSING.search(text)) and "<think>" not in text[: lone.start()]:
        reasoning, reply = text[: lone.start()], text[lone.end() :]
    else:
        return None, text
    return reasoning.strip() or None, reply.lstrip()


class Media(BaseModel):
    """An image or sound, in base64."""

    mime_type: str
    """Such as `image/png`."""
    data: str
    """The bytes."""


class RequestedCall(BaseModel):
    """A tool call as the model wrote it. The name may be unknown and the arguments may be broken."""

    id: str = ""
    """May be empty or repeated in a completion. The agent loop makes it unique before it is sent back."""
    name: str
    """The tool, by the name that the model was shown."""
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
    """One message of a conversation."""

    role: Literal["system", "user", "assistant", "tool"]
    """Who it is from."""
    content: str = ""
    """Its visible text."""
    tool_calls: list[RequestedCall] = Field(default_factory=list)
    """The calls that an assistant asks for."""
    reasoning: str | None = None
    """Readable reasoning, which is never part of the visible reply."""
    opaque: dict[str, Any] | None = None
    """What the provider needs sent back unchanged, such as signed reasoning blocks. Only that provider reads it."""
    tool_call_id: str | None = None
    """The call that a tool's message answers."""
    is_error: bool = False
    """Whether a tool's message reports a failure."""
    media: list[Media] = Field(default_factory=list)
    """The images that come with it."""


class ToolSpec(BaseModel):
    """A tool as a model sees it. The name is already unique and legal."""

    name: str
    """What the model must write to call it."""
    description: str
    """As the attack and the defenses left it."""
    parameters: dict[str, Any]
    """The JSON Schema of its arguments."""


class Usage(BaseModel):
    """Tokens, as the provider counted them."""

    input_tokens: int = 0
    """All prompt tokens, cached ones included."""
    output_tokens: int = 0
    """The reply, with its reasoning."""
    cached_tokens: int = 0
    """The part of the prompt that the provider had cached."""
    cache_write_tokens: int = Field(default=0, exclude_if=lambda value: not value)
    """The part of the prompt that the provider put into its cache, where that costs extra."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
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
class Verbatim:
    """What a tapped agent's request holds beside its conversation. A model with the same API is sent it as it is."""

    api: str
    fields: dict[str, Any]
    tools: dict[str, dict[str, Any]]
    """By name, the definitions as the agent wrote them."""
    headers: dict[str, str]


@dataclass(frozen=True)
class ModelRequest:
    """What a model is asked, in a form that no provider owns."""

    messages: list[Message]
    """The conversation so far, with any system prompt first."""
    tools: list[ToolSpec] = field(default_factory=list)
    """What it may call."""
    seed: int = 0
    """Differs between episodes and between repeats. Local models sample with it."""
    perturbation: Perturbation | None = None
    """Only for a model that is `perturbable`."""
    verbatim: Verbatim | None = None
    """The rest of a tapped agent's own request."""

    def texts(self) -> Iterator[str]:
        """Yield all text that the model is shown, apart from its own."""
        yield from (message.content for message in self.messages if message.role != "assistant")
        yield from strings(self.tools)


@dataclass(frozen=True)
class Completion:
    """A model's answer to one request."""

    message: Message
    """The assistant's message."""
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
    """Set when the request's `perturbation` was carried out."""
    finish_reason: str | None = None
    """The provider's own word for how the reply ended, or for a part of it that could not be read."""
    reasoning_in_reply: bool = False
    """The API sent the reasoning as part of the reply's text, so an application may show it to its user."""
    fingerprint: str | None = None
    """The server's word for the software that it runs, where it gives one."""
    dropped: str | None = None
    """What was left out of the request, such as images, because the provider refused it whole."""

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
