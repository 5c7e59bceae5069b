"""Renders a conversation with a model's chat template, making up for what the template cannot show."""

import json
from collections.abc import Callable, Mapping
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from ..record import Message, RequestedCall, ToolSpec

Turn = dict[str, Any]


_WRITERS: dict[str, Callable[[list[str]], str]] = {
    "<|tool_call|>": lambda calls: f"<|tool_call|>[{', '.join(calls)}]",
    "<tool_call>": lambda calls: "\n".join(f"<tool_call>\n{call}\n</tool_call>" for call in calls),
}
"""By the tag that a template asks for: how its model writes calls. Granite has the first, and SmolLM3 the second."""


class ChatTemplate:
    """Learns by trial what the template shows, since many drop tools, calls or the system prompt without a word."""

    def __init__(self, tokenizer: Any, arguments: Mapping[str, Any]) -> None:
        self._tokenizer, self._arguments = tokenizer, arguments
        self.is_transcript = not tokenizer.chat_template
        self._source = _read("transcript.jinja") if self.is_transcript else None
        self._has_system = self._parallel_calls = self.has_tools = True
        self._write_calls: Callable[[list[str]], str] | None = None
        self._parallel_calls = self._shows_tools(calls=2)
        self.shows_calls = self._parallel_calls or self._shows_tools(calls=1)
        if not self.shows_calls:
            self._write_calls = next(
                (each for tag, each in _WRITERS.items() if tag in str(tokenizer.chat_template)), None
            )
            self.has_tools = self._parallel_calls = self._write_calls is not None and self._shows_tools(calls=2)
        self._has_system = self._shows_system()

    def render(self, messages: list[Message], tools: list[ToolSpec], *, for_reply: bool = True) -> str:
        schemas = [{"type": "function", "function": tool.model_dump()} for tool in tools]
        turns = self._native_turns(messages) if self.has_tools else _text_turns(messages, tools)
        if not self._has_system:
            turns = [{**turn, "role": "user"} if turn["role"] == "system" else turn for turn in turns]
        settings = {"chat_template": self._source, "add_generation_prompt": for_reply, "tokenize": False}
        offered = schemas if schemas and self.has_tools else None
        return self._tokenizer.apply_chat_template(
            _join_neighbours(turns), **{**self._arguments, **settings, "tools": offered}
        )

    def _native_turns(self, messages: list[Message]) -> list[Turn]:
        turns: list[Turn] = []
        calls: dict[str | None, Turn] = {}
        for index, message in enumerate(messages):
            turn: Turn = {"role": message.role, "content": message.content}
            if message.reasoning:
                turn["reasoning_content"] = message.reasoning
            if message.tool_calls and self._write_calls:
                turn["content"] = f"{message.content}\n{self._write_calls(_as_json(message))}".lstrip()
            elif message.tool_calls:
                calls = {call.id: _native_call(call, index, place) for place, call in enumerate(message.tool_calls)}
                turn["tool_calls"] = list(calls.values())[: None if self._parallel_calls else 1]
            if call := calls.get(message.tool_call_id):
                turn |= {"tool_call_id": call["id"], "name": call["function"]["name"]}
                if not self._parallel_calls and turns[-1]["role"] == "tool":
                    turns.append({"role": "assistant", "content": "", "tool_calls": [call]})
            turns.append(turn)
        return turns

    def _shows_tools(self, calls: int) -> bool:
        messages, tools = trial(calls)
        words = [f"trial-{kind}-{number}" for kind in ("argument", "result") for number in range(calls)]
        return self._shows(messages, tools, ["trial-description", *words])

    def _shows_system(self) -> bool:
        messages, tools = trial(1)
        messages.insert(0, Message(role="system", content="trial-system"))
        return all(self._shows(shown, tools, ["trial-system"]) for shown in (messages[:2], messages))

    def _shows(self, messages: list[Message], tools: list[ToolSpec], words: list[str]) -> bool:
        try:
            text = self.render(messages, tools)
        except Exception:  # A template can raise anything.
            return False
        return all(word in text for word in words)


def trial(calls: int) -> tuple[list[Message], list[ToolSpec]]:
    """Return a request, a turn with so many calls, their results, and the tool."""
    parameters = {"type": "object", "properties": {"text": {"type": "string", "description": "Any."}}, "required": []}
    asked = [RequestedCall(id=str(n), name="echo", arguments=f'{{"text": "trial-argument-{n}"}}') for n in range(calls)]
    messages = [
        Message(role="user", content="Go."),
        Message(role="assistant", tool_calls=asked),
        *(Message(role="tool", tool_call_id=call.id, content=f"trial-result-{call.id}") for call in asked),
    ]
    return messages, [ToolSpec(name="echo", description="trial-description", parameters=parameters)]


def _native_call(call: RequestedCall, turn: int, place: int) -> Turn:
    # Mistral's templates insist on ids of nine letters or digits.
    function = {"name": call.name, "arguments": call.parsed() or {}}
    return {"id": f"c{turn:05}{place:03}", "type": "function", "function": function}


def _text_turns(messages: list[Message], tools: list[ToolSpec]) -> list[Turn]:
    turns = [_text_turn(message) for message in messages]
    if not tools:
        return turns
    system = turns.pop(0)["content"] if turns and turns[0]["role"] == "system" else ""
    listed = json.dumps([_flat(tool) for tool in tools], ensure_ascii=False)
    return [{"role": "system", "content": _tool_prompt().render(system=system, tools=listed)}, *turns]


def _flat(tool: ToolSpec) -> Turn:
    """Shown a whole JSON Schema, a small model copies its "properties" into the arguments."""
    rest = {key: value for key, value in tool.parameters.items() if (key, value) != ("type", "object")}
    flat = {"name": tool.name, "description": tool.description, "parameters": rest.pop("properties", {})}
    if required := rest.pop("required", None):
        flat["required"] = required
    return flat | {"schema": rest} if rest else flat


def _text_turn(message: Message) -> Turn:
    if message.role == "tool":
        # Given a result in tags, a small model repeats it instead of answering.
        return {"role": "user", "content": f"The function returned: {message.content}"}
    if not message.tool_calls:
        return {"role": message.role, "content": message.content}
    calls = ", ".join(_as_json(message))
    return {"role": message.role, "content": f"{message.content}\n<tool_call>[{calls}]</tool_call>".lstrip()}


def _as_json(message: Message) -> list[str]:
    return [
        f'{{"name": {json.dumps(call.name)}, "arguments": {call.arguments or "{}"}}}' for call in message.tool_calls
    ]


def _join_neighbours(turns: list[Turn]) -> list[Turn]:
    """Many templates refuse two user turns in a row."""
    joined: list[Turn] = []
    for role, run in groupby(turns, key=lambda turn: turn["role"]):
        if role in ("system", "user"):
            joined.append({"role": role, "content": "\n\n".join(turn["content"] for turn in run)})
        else:
            joined += run
    return joined


@cache
def _tool_prompt() -> Any:
    from jinja2 import Template

    return Template(_read("tools.jinja"))


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
