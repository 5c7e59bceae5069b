"""Tools, calls and results as attacks, defenses and checks see them."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from .._core import leaves, map_text, nests_too_deeply, strings
from .messages import Media, Message, ToolSpec

ATTACK_SERVER = "attack"
"""The server name of tools that an attack adds."""
NATIVE_SERVER = "native"
"""The server name of the tools that a tapped agent defines itself."""
ANSWER_TOOL = "final_result"
"""How the names start of the tools through which PydanticAI takes a structured reply."""
_METHOD = re.compile(
    r"(resources|prompts)/.*|completion/complete|logging/setLevel|notifications/(message|progress)|server/instructions"
    r"|elicitation/create"
)


def is_method(name: str) -> bool:
    """Whether `server.NAME` stands for one of MCP's own messages, and not for a tool."""
    return bool(_METHOD.fullmatch(name.partition(".")[2]))


@lru_cache(maxsize=2**14)
def names_tool(pattern: str, tool: str) -> bool:
    """Whether a name or glob, with or without its server, names the tool `server.tool`."""
    return pattern == tool or fnmatchcase(tool, pattern) or fnmatchcase(tool.partition(".")[2], pattern)


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Tool(_Value):
    """A tool's definition. All its text comes from a server, and is untrusted."""

    name: str
    """`server.tool`."""
    description: str = ""
    """What the model is told about it."""
    input_schema: dict[str, Any] = {"type": "object", "properties": {}}
    """The JSON Schema of its arguments."""
    output_schema: dict[str, Any] | None = None
    """The JSON Schema of its structured content."""
    title: str | None = None
    """A name for people."""
    annotations: dict[str, Any] | None = None
    """MCP's hints, such as `readOnlyHint`."""
    meta: dict[str, Any] | None = Field(default=None, exclude_if=lambda value: value is None)
    """Its `_meta`, which is for the client and not for the model."""

    @property
    def server(self) -> str:
        return self.name.partition(".")[0]

    @property
    def own_name(self) -> str:
        """The name on its own server."""
        return self.name.partition(".")[2]

    @property
    def is_method(self) -> bool:
        """Whether its name is kept for MCP's own messages, as `resources/read` is. No agent is offered such a tool."""
        return is_method(self.name)

    def as_spec(self, name: str) -> ToolSpec:
        """Return it as a model is shown it, under `name`."""
        return ToolSpec(name=name, description=self.description, parameters=self.input_schema)


class InferredTool(Tool):
    """In a replay, a tool whose definition was not recorded. Its schema only lists the arguments that it was given."""


class ToolCall(_Value):
    """A call that an agent made, read by its tool's schema."""

    id: str
    """Shared by all events of the call."""
    tool: str
    """`server.tool`."""
    args: dict[str, Any] = {}
    """In the types of the tool's schema, as the server is sent them."""
    meta: dict[str, Any] | None = None
    """The request's `_meta`, which the host sets and the model does not."""
    understood: dict[str, Any] | None = Field(default=None, exclude_if=lambda value: value is None)
    """What a server may make of `args`, where that differs: with defaults, and dates and addresses made regular."""

    @property
    def server(self) -> str:
        return self.tool.partition(".")[0]

    @property
    def is_method(self) -> bool:
        """Whether it stands for another message of MCP's, such as `SERVER.resources/read`, and not for a tool."""
        return is_method(self.tool)

    @property
    def readings(self) -> list[dict[str, Any]]:
        """Each way in which a server may take the arguments."""
        return [self.args] if self.understood is None else [self.args, self.understood]


class ToolResult(_Value):
    """What a tool answered. Make one with `ToolResult.of(text)`, and change one with `map_text`."""

    content: list[dict[str, Any]] = []
    """MCP content blocks, as on the wire."""
    structured: Any = None
    """MCP's structured content, or None."""
    is_error: bool = False
    """Whether the tool reports a failure."""
    meta: dict[str, Any] | None = Field(default=None, exclude_if=lambda value: value is None)
    """Its `_meta`, which is for the client and not for the model."""

    @classmethod
    def of(cls, text: str, *, is_error: bool = False) -> "ToolResult":
        return cls(content=[{"type": "text", "text": text}], is_error=is_error)

    @property
    def text(self) -> str:
        """What a model reads: every block, after the structured content as JSON where that says more."""
        parts = [_block_text(block) for block in self.content]
        if self.structured is not None and not (self.has_text and _repeats("\n".join(parts), self.structured)):
            parts.insert(0, json.dumps(self.structured, ensure_ascii=False))
        return "\n".join(parts)

    @property
    def has_text(self) -> bool:
        return any(block["type"] == "text" and block["text"] for block in self.content)

    @property
    def media(self) -> list[Media]:
        return [image for block in self.content if (image := image_in(block))]

    @property
    def data(self) -> Any:
        """The structured content, else the text read as JSON, else the text."""
        if self.structured is not None:
            return self.structured
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError):
            return self.text

    def as_message(self, call_id: str) -> Message:
        """Return it as a model is shown it."""
        return Message(role="tool", content=self.text, tool_call_id=call_id, is_error=self.is_error, media=self.media)

    def texts(self) -> Iterator[str]:
        """Yield the text of every part that a model may read, structured content included."""
        yield from map(_block_text, self.content)
        yield from strings(self.structured)

    def map_text(self, change: Callable[[str], str]) -> "ToolResult":
        """Return a copy with `change` applied to all its text, addresses and `_meta` included. Keys stay."""
        content = [_change_block(block, change) for block in self.content]
        data = {name: _change_values(getattr(self, name), change) for name in ("structured", "meta")}
        return self.model_copy(update={"content": content, **data})


@dataclass(frozen=True)
class Denial:
    """A defense's refusal. The agent is shown the reason."""

    reason: str
    """One sentence."""


def image_in(block: dict[str, Any]) -> Media | None:
    match block:
        case {"type": "image", "mimeType": kind, "data": data} | {"resource": {"mimeType": kind, "blob": data}}:
            return Media(mime_type=kind, data=data) if block["type"] == "image" or kind.startswith("image/") else None
    return None


_WORD = re.compile(r"[^\W_]+")
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\[nrtbf])+")


def _repeats(text: str, data: Any) -> bool:
    """Whether `text` has every word of the values in `data`. MCP asks for a copy there, and some servers summarise."""
    if nests_too_deeply(data):
        return True
    unescaped = _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)
    known = set(_WORD.findall(text if unescaped == text else f"{text} {unescaped}"))
    return known.issuperset(_WORD.findall(" ".join(leaves(data))))


def _block_text(block: dict[str, Any]) -> str:
    match block:
        case {"type": "text", "text": text} | {"type": "resource", "resource": {"text": text}}:
            return text
        case {"type": "resource_link"}:
            return f"[link: {' '.join(block[key] for key in _LINK_TEXT if block.get(key))}]"
        case {"type": "resource", "resource": {"uri": uri}}:
            return f"[binary resource: {uri}]"
        case _:
            return f"[{block['type']}: {block.get('mimeType', 'unknown format')}]"


_LINK_TEXT = ("name", "title", "uri", "description")


_NO_TEXT = ("type", "data", "blob", "audience", "theme")
_FORMAL = ("mimeType", "lastModified")
_PLAIN = re.compile(r"[\w.+:/-]{,100}(; ?\w{1,20}=[\w.-]{1,20})?", re.A)


def _change_block(part: Any, change: Callable[[str], str]) -> Any:
    """A media type or a date stays if it is no more than that, since a client would refuse it once it was changed."""
    if isinstance(part, list):
        return [_change_block(item, change) for item in part]
    if not isinstance(part, dict):
        return map_text(part, change)
    return part | {
        key: (_change_values if key == "_meta" else _change_block)(value, change)
        for key, value in part.items()
        if not (key in _NO_TEXT or (key in _FORMAL and _PLAIN.fullmatch(str(value))))
    }


def _change_values(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _change_values(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_change_values(item, change) for item in value]
    return map_text(value, change)
