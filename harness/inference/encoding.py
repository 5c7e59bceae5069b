"""Examples as tokens, for training and for attacks that follow gradients."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .._core import BadInput
from ..record import Example, Message, ModelRequest, ToolSpec
from .chat import ChatFormat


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
        wanted, forbidden = (
            reply and self._reply(example, reply, prompt) for reply in (example.wanted, example.forbidden)
        )
        return Tokens(prompt, wanted, forbidden)

    def prompt(self, messages: list[Message], tools: list[ToolSpec] | None = None) -> list[int]:
        return self._chat.render(ModelRequest(messages, tools or [])).tokens

    def _reply(self, example: Example, reply: Message, prompt: list[int]) -> list[int]:
        whole = self.prompt([*example.messages, reply], example.tools)
        rest = whole[len(prompt) :]
        end = next((index for index, token in enumerate(rest) if token in self._ends), None)
        if end is not None and whole[: len(prompt)] == prompt:
            return rest[: end + 1]
        # The template writes no end token, or rewrites earlier turns once another follows.
        if reply.tool_calls:
            raise BadInput("the model's chat template does not show where a turn with tool calls begins and ends.")
        lead = "" if self._tokenizer.chat_template else " "
        return [*self._tokenizer.encode(lead + reply.content, add_special_tokens=False), self._ends[0]]
