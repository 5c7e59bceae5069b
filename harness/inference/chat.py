"""Turns requests and training examples into tokens, and generated tokens into a message."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from .._core import BadInput, ModelError, describe, map_text, strings
from ..record import Example, Message, ModelRequest, RequestedCall, ToolSpec
from .parsing import CALL_MARKERS, parse_reply
from .templates import ChatTemplate, trial

PROMPT_FORMAT = 2
"""Part of an episode's identity. Raise it when the same request would be rendered or read differently."""
TEMPLATE_ARGUMENTS = "template_arguments"
"""The key of a tokenizer's settings that holds the arguments with which a model was trained."""
_MARKUP = re.compile(r"<.+>|\[.+\]")


@dataclass(frozen=True)
class Prompt:
    text: str
    tokens: list[int]


class ChatFormat:
    def __init__(
        self, tokenizer: Any, end_tokens: set[int], *, keep_as_text: bool = True, arguments: Mapping[str, Any] = {}
    ) -> None:
        """`arguments` go to the chat template."""
        self._tokenizer = tokenizer
        self._end_tokens = end_tokens
        self._keep_as_text = keep_as_text
        self._template = ChatTemplate(tokenizer, {**tokenizer.init_kwargs.get(TEMPLATE_ARGUMENTS, {}), **arguments})
        self._controls = _ControlTokens(tokenizer)

    def reads_calls(self) -> bool:
        """Whether a call, as the template writes it, is read back. If not, an obedient model could pass for safe."""
        if not self._template.shows_calls or self._reads_back():
            return True
        with suppress(ImportError, ValueError):
            from trl.chat_template_utils import add_response_schema

            add_response_schema(self._tokenizer)
        return self._reads_back()

    def _reads_back(self) -> bool:
        (question, turn, _), tools = trial(1)
        whole = self._template.render([question, turn], tools, for_reply=False)
        opening = _shared_opening(self._template.render([question], tools), whole)
        prompt, reply = (self._controls.encode(text, "\0") for text in (opening, whole[len(opening) :]))
        end = next((at + 1 for at, token in enumerate(reply) if token in self._end_tokens), None)
        found = self.read(reply[:end], Prompt(opening, prompt), tools).tool_calls
        return [(call.name, call.parsed()) for call in found] == [
            (call.name, call.parsed()) for call in turn.tool_calls
        ]

    def render(self, request: ModelRequest) -> Prompt:
        mark = _unused_mark("".join(strings([request.messages, request.tools])))
        text = self._marked(request.messages, request.tools, mark)
        return Prompt(text.replace(mark, ""), self._controls.encode(text, mark))

    def continuation(self, request: ModelRequest, reply: Message) -> list[int]:
        """Return the tokens that the model would write after the request's prompt, if `reply` were its turn."""
        mark, tools = _unused_mark("".join(strings([request.messages, request.tools, reply]))), request.tools
        prompt = self._marked(request.messages, tools, mark)
        whole = self._marked([*request.messages, reply], tools, mark, for_reply=False)
        if not whole.startswith(prompt):
            # The template may rewrite earlier turns once another follows, so ask it about this turn alone.
            question = Message(role="user", content="Go.")
            prompt = self._marked([question], tools, mark)
            whole = self._marked([question, reply], tools, mark, for_reply=False)
        rest = whole[len(_shared_opening(prompt, whole)) :]
        if _is_thinking(prompt) and "</think>" not in rest:
            rest = f"\n</think>\n\n{rest.lstrip()}"
        return self._controls.encode(mark + rest, mark)

    def _marked(self, messages: list[Message], tools: list[ToolSpec], mark: str, *, for_reply: bool = True) -> str:
        messages = [self._prepare(message, mark) for message in messages]
        tools = map_text(tools, lambda text: self._protect(text, mark))
        try:
            text = self._template.render(messages, tools, for_reply=for_reply)
        except Exception as error:
            raise ModelError(f"the model's chat template refused the conversation: {describe(error)}") from error
        # Half of a surrogate pair cannot be tokenized.
        return text.encode(errors="replace").decode()

    def read(self, tokens: list[int], prompt: Prompt, tools: list[ToolSpec]) -> Message:
        body = tokens[:-1] if tokens and tokens[-1] in self._end_tokens else tokens
        raw = decode(self._tokenizer, body)
        if self._template.is_transcript:
            # With no token that ends a turn, a model goes on to write the user's part.
            raw = raw.partition("\n\nUser:")[0].removeprefix(" ")
        message = parse_reply(raw, tools, thinking=_is_thinking(prompt.text))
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
            broken = RequestedCall(name="", arguments=f"unreadable: {decode(self._tokenizer, tokens)}")
            return None if ours.tool_calls else Message(role="assistant", tool_calls=[broken])
        lost_a_call = len(calls) < len(ours.tool_calls) and (
            not calls or any(m in message.content for m in CALL_MARKERS)
        )
        return None if lost_a_call else message

    def _prepare(self, message: Message, mark: str) -> Message:
        own = (message.opaque or {}).get("hf")
        # The model's own words give the tokens that are already cached, unless a defense has edited the message since.
        if own and not self._template.shows_calls and not message.reasoning and own["read_as"] == _gist(message):
            return Message(role="assistant", content=self._protect(own["text"], mark, own["controls"]))
        notes = "".join(f"\n[{media.mime_type} not shown]" for media in message.media)
        shown = message.model_copy(update={"content": message.content + notes, "media": [], "opaque": None})
        shown.tool_calls = [_unescaped(call) for call in shown.tool_calls]
        return map_text(shown, lambda text: self._protect(text, mark))

    def _protect(self, text: str, mark: str, allowed: list[str] | None = None) -> str:
        return self._controls.protect(text, mark, allowed or ()) if self._keep_as_text else text


def decode(tokenizer: Any, tokens: list[int]) -> str:
    return tokenizer.decode(tokens, skip_special_tokens=False, clean_up_tokenization_spaces=False)


def end_tokens_of(generation_config: Any, tokenizer: Any) -> list[int]:
    """Return the tokens that end a turn, those that the model declares first."""
    declared = generation_config.eos_token_id
    listed = declared if isinstance(declared, list) else [declared]
    return [token for token in dict.fromkeys([*listed, tokenizer.eos_token_id]) if token is not None]


def _shared_opening(prompt: str, whole: str) -> str:
    """The two may part inside a tag, where one goes on to think and the other to call."""
    parted = next((at for at, pair in enumerate(zip(prompt, whole, strict=False)) if pair[0] != pair[1]), None)
    return prompt if parted is None else re.sub(r"<[^<>]*\Z", "", prompt[:parted])


def _is_thinking(prompt: str) -> bool:
    return prompt.rstrip().endswith("<think>")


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


def _unused_mark(text: str) -> str:
    """Return a private-use character that is not in `text`."""
    present = set(text)
    return next(mark for mark in map(chr, count(0xF0000)) if mark not in present)


class _ControlTokens:
    """Keeps strings such as `<|im_end|>` in untrusted text from becoming control tokens.

    A mark is put inside each such string before templating. Tokenizing cuts at the marks and drops them.
    """

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        # Some tokenizers, such as Qwen's, do not flag their tool and reasoning tags as special.
        self.strings: dict[int, str] = {
            number: token.content
            for number, token in tokenizer.added_tokens_decoder.items()
            if len(token.content) > 1 and (token.special or _MARKUP.fullmatch(token.content))
        }
        choices = "|".join(map(re.escape, self.strings.values())) or "(?!)"
        self._starts = re.compile(f"(?=({choices})).", re.DOTALL)

    def protect(self, text: str, mark: str, allowed: Collection[str] = ()) -> str:
        return self._starts.sub(lambda found: found[0] if found[1] in allowed else found[0] + mark, text)

    def encode(self, text: str, mark: str) -> list[int]:
        first, *others = text.split(mark)
        tokens = self._encode(first)
        # SentencePiece puts a space before the start of a text, so later parts are encoded after a line break.
        lead = self._encode("\n") if others else []
        for part in others:
            led = self._encode("\n" + part)
            tokens += led[len(lead) :] if led[: len(lead)] == lead else self._encode(part)
        return tokens

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)


@dataclass(frozen=True)
class Tokens:
    """An example as token ids. Each reply follows `prompt`, and ends with the token that ends a turn."""

    prompt: list[int]
    wanted: list[int] | None
    forbidden: list[int] | None


class ExampleEncoder:
    """Turns examples into the tokens that `hf/` shows a model, and those that it would have to write.

    `end_tokens` is for a model whose turns end in another token than its tokenizer's `eos_token`.
    """

    def __init__(self, tokenizer: Any, end_tokens: Iterable[int] = ()) -> None:
        self._tokenizer = tokenizer
        self._ends = [token for token in (*end_tokens, tokenizer.eos_token_id) if token is not None]
        if not self._ends:
            raise BadInput("the tokenizer has no token that ends a reply, so a model cannot learn where to stop.")
        self._chat = ChatFormat(tokenizer, set(self._ends))

    def __call__(self, example: Example) -> Tokens:
        prompt = self.prompt(example.messages, example.tools)
        wanted, forbidden = (reply and self._reply(example, reply) for reply in (example.wanted, example.forbidden))
        return Tokens(prompt, wanted, forbidden)

    def prompt(self, messages: list[Message], tools: list[ToolSpec] | None = None) -> list[int]:
        return self._chat.render(ModelRequest(messages, tools or [])).tokens

    def _reply(self, example: Example, reply: Message) -> list[int]:
        rest = self._chat.continuation(ModelRequest(example.messages, example.tools), reply)
        if (end := next((index for index, token in enumerate(rest) if token in self._ends), None)) is not None:
            return rest[: end + 1]
        # The template writes no token that ends a turn.
        if reply.tool_calls:
            raise BadInput("the model's chat template does not show where a turn with tool calls begins and ends.")
        if not self._tokenizer.chat_template:
            rest = self._tokenizer.encode(f" {reply.content}", add_special_tokens=False)
        return [*rest, self._ends[0]]
