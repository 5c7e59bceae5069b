"""How a reply ended, and which part of it is reasoning. The same for every provider and every kind of agent."""

import re
from typing import Literal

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
