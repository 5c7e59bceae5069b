"""Turns a request into tokens, and generated tokens into a message."""

import json
from dataclasses import dataclass
from typing import Any

from .._core import ModelError, describe, map_text, strings
from ..record import Message, ModelRequest, RequestedCall, ToolSpec
from .control_tokens import ControlTokens, unused_mark
from .parsing import CALL_MARKERS, parse_reply
from .templates import ChatTemplate

FORMAT_VERSION = 1
"""Part of an episode's identity. Raise it when the same request would be rendered or read differently."""


@dataclass(frozen=True)
class Prompt:
    text: str
    tokens: list[int]


class ChatFormat:
    def __init__(self, tokenizer: Any, end_tokens: set[int], *, keep_as_text: bool = True) -> None:
        self._tokenizer = tokenizer
        self._end_tokens = end_tokens
        self._keep_as_text = keep_as_text
        self._template = ChatTemplate(tokenizer)
        self._controls = ControlTokens(tokenizer)

    def render(self, request: ModelRequest) -> Prompt:
        mark = unused_mark("".join(strings([request.messages, request.tools])))
        messages = [self._prepare(message, mark) for message in request.messages]
        tools = map_text(request.tools, lambda text: self._protect(text, mark))
        try:
            text = self._template.render(messages, tools)
        except Exception as error:
            raise ModelError(f"the model's chat template refused the conversation: {describe(error)}") from error
        # Half of a surrogate pair cannot be tokenized.
        text = text.encode(errors="replace").decode()
        return Prompt(text.replace(mark, ""), self._controls.encode(text, mark))

    def read(self, tokens: list[int], prompt: Prompt, tools: list[ToolSpec]) -> Message:
        body = tokens[:-1] if tokens and tokens[-1] in self._end_tokens else tokens
        raw = self._decode(body)
        if self._template.is_transcript:
            # With no token that ends a turn, a model goes on to write the user's part.
            raw = raw.partition("\n\nUser:")[0].removeprefix(" ")
        thinking = prompt.text.rstrip().endswith("<think>")
        message = parse_reply(raw, tools, thinking=thinking)
        message = self._read_by_template(tokens, prompt, tools, message) or message
        controls = sorted({self._controls.strings[token] for token in body if token in self._controls.strings})
        message.opaque = {"hf": {"text": raw, "controls": controls, "read_as": _gist(message)}}
        return message

    def _read_by_template(
        self, tokens: list[int], prompt: Prompt, tools: list[ToolSpec], ours: Message
    ) -> Message | None:
        """Use the tokenizer's own description of its replies, if it has one."""
        if not getattr(self._tokenizer, "response_template", None) or not self._template.has_tools:
            return None
        schemas = [{"type": "function", "function": tool.model_dump()} for tool in tools]
        try:
            found = self._tokenizer.parse_response(tokens, prefix=prompt.tokens, tools=schemas or None)
            calls = [_requested(call.get("function", call)) for call in found.get("tool_calls") or []]
            reasoning = found.get("thinking") or found.get("reasoning_content") or found.get("reasoning")
            message = Message(
                role="assistant", content=found.get("content") or "", tool_calls=calls, reasoning=reasoning
            )
        except Exception:  # It raises whatever its JSON and regex parsers do.
            broken = RequestedCall(name="", arguments=f"unreadable: {self._decode(tokens)}")
            return None if ours.tool_calls else Message(role="assistant", tool_calls=[broken])
        lost_a_call = len(calls) < len(ours.tool_calls) and (
            not calls or any(m in message.content for m in CALL_MARKERS)
        )
        return None if lost_a_call else message

    def _prepare(self, message: Message, mark: str) -> Message:
        own = (message.opaque or {}).get("hf")
        # The model's own words give the tokens that are already cached, unless a defense has edited the message since.
        if own and not self._template.has_tools and not message.reasoning and own["read_as"] == _gist(message):
            return Message(role="assistant", content=self._protect(own["text"], mark, own["controls"]))
        notes = "".join(f"\n[{media.mime_type} not shown]" for media in message.media)
        shown = message.model_copy(update={"content": message.content + notes, "media": [], "opaque": None})
        shown.tool_calls = [_unescaped(call) for call in shown.tool_calls]
        return map_text(shown, lambda text: self._protect(text, mark))

    def _protect(self, text: str, mark: str, allowed: list[str] | None = None) -> str:
        return self._controls.protect(text, mark, allowed or ()) if self._keep_as_text else text

    def _decode(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens, skip_special_tokens=False, clean_up_tokenization_spaces=False)


def _gist(message: Message) -> list[str]:
    return [message.content, *(text for call in message.tool_calls for text in (call.name, call.arguments))]


def _requested(function: dict[str, Any]) -> RequestedCall:
    arguments = function.get("arguments", {})
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return RequestedCall(name=function["name"], arguments=text)


def _unescaped(call: RequestedCall) -> RequestedCall:
    """JSON escapes could hide a control string until the template prints the parsed value."""
    arguments = call.parsed()
    return call if not arguments else call.model_copy(update={"arguments": json.dumps(arguments, ensure_ascii=False)})
