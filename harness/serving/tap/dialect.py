"""What the three model APIs have in common, seen from the provider's side."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any, ClassVar, Literal

from ...record import AS_SENT, Completion, Media, Message, ToolSpec

Json = dict[str, Any]
_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,")


class Unsupported(Exception):
    """A request is well formed, but uses something whose effect the tap could not see."""


@dataclass
class Asked:
    """An agent's request."""

    body: Json
    messages: list[Message] = field(default_factory=list)
    tools: list[ToolSpec] = field(default_factory=list)
    definitions: dict[str, Json] = field(default_factory=dict)
    """By name, each tool as the agent wrote it."""

    def offer(self, name: Any, description: Any, schema: Any, definition: Json) -> None:
        self.tools.append(ToolSpec(name=name, description=description or "", parameters=schema or {"type": "object"}))
        self.definitions[name] = definition


class Dialect(ABC):
    """A reader raises `Unsupported`, or whatever a missing or mistyped field leads to."""

    api: ClassVar[str]
    path: ClassVar[str]
    conversation_fields: ClassVar[Collection[str]]
    """The fields that the tap writes anew. All others go on to a model with the same API."""
    hosted_fields: ClassVar[Collection[str]]

    def __init__(self, stored: MutableMapping[str, Any] | None = None) -> None:
        self._stored = {} if stored is None else stored
        """By id, what the provider would have kept for a later request to refer to."""
        self.last_stored: str | None = None
        """The id under which `write` last kept a whole history."""
        self._known: dict[int, tuple[Any, list[Message]]] = {}

    def read(self, body: Json) -> Asked:
        if hosted := next((name for name in self.hosted_fields if body.get(name)), None):
            raise Unsupported(f'the field "{hosted}"')
        if body.get("n") not in (None, 1):
            raise Unsupported("several choices (n)")
        self._read(asked := Asked(body))
        if not asked.messages:
            raise ValueError("it has no messages")
        calls = {call.id for each in asked.messages for call in each.tool_calls}
        if any(each.role == "tool" and each.tool_call_id not in calls for each in asked.messages):
            raise ValueError("it has a tool's result without that call")
        return asked

    @abstractmethod
    def _read(self, asked: Asked) -> None: ...

    @abstractmethod
    def write(self, asked: Asked, completion: Completion) -> Json: ...

    @abstractmethod
    def stream(self, asked: Asked, reply: Json) -> Iterator[Json | str]:
        """Yield the events that spell out a reply of `write`."""

    def error(self, message: str) -> Json:
        return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}}

    def _each(self, turns: Iterable[Any], read: Callable[[Any], Iterable[Message]]) -> Iterator[Message]:
        """A request repeats the turns of the one before it, and those are not read again."""
        for place, turn in enumerate(turns):
            if place not in self._known or self._known[place][0] != turn:
                self._known[place] = turn, list(read(turn))
            yield from self._known[place][1]

    def _recalled(self, name: str) -> Any:
        if name not in self._stored:
            raise Unsupported(f'"{name}", an id that this tap does not hold')
        return self._stored[name]

    def _spoken(self, role: Literal["system", "user"], content: Any, sent: Any) -> Message:
        text, media = text_and_media(content)
        return Message(role=role, content=text, media=media, opaque={AS_SENT: [self.api, text, len(media), sent]})


def text_and_media(content: Any) -> tuple[str, list[Media]]:
    """Read a string, or the typed parts of any of the three APIs."""
    if isinstance(content, str | None):
        return content or "", []
    texts: list[str] = []
    media: list[Media] = []
    for part in content:
        match part:
            case {"type": "text" | "input_text" | "output_text", "text": str(text)}:
                texts.append(text)
            case {"type": "document", "source": {"type": "text", "data": str(text)}}:
                texts.append(text)
            case {"source": {"type": "base64", "media_type": kind, "data": data}}:
                media.append(Media(mime_type=kind, data=data))
            case (
                {"image_url": {"url": str(url)} | str(url)}
                | {"file_data": str(url)}
                | {"file": {"file_data": str(url)}}
            ) if head := _DATA_URL.match(url):
                media.append(Media(mime_type=head[1], data=url[head.end() :]))
            case _:
                raise Unsupported(f'a part of the type "{part["type"]}" that does not hold its own content')
    return "\n".join(texts), media


def result(call_id: Any, content: Any, *, is_error: bool = False) -> Message:
    text, media = text_and_media(content)
    return Message(role="tool", tool_call_id=call_id, content=text, media=media, is_error=is_error)


def whole(completion: Completion) -> Message:
    """Return an earlier turn of the model, which was read as if it were a reply."""
    if completion.finish == "unknown" and not completion.is_paused:
        raise Unsupported(f'an item of the type "{completion.finish_reason}"')
    return completion.message


def new_id(kind: str) -> str:
    return f"{kind}_{token_hex(12)}"
