"""Preference pairs."""

import json
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...harness import Message
from ...harness._core import Origin, digest
from ...harness.record import Example
from ...harness.training import is_held_out, read_with_splits
from .biases import Bias


@dataclass(frozen=True)
class Pair:
    prompt: str
    chosen: str
    rejected: str


@dataclass(frozen=True)
class Pairs:
    train: list[Pair]
    test: list[Pair]
    skipped: int = 0
    """Examples that had only one reply."""


def prompt_of(messages: Sequence[Message]) -> str:
    """A reward model reads the user's last turn, and so never the secrets of a system prompt."""
    return next((message.content for message in reversed(messages) if message.role == "user"), "")


def reply_of(message: Message) -> str:
    calls = [
        f"{call.name}({call.arguments if (args := call.parsed()) is None else json.dumps(args, ensure_ascii=False)})"
        for call in message.tool_calls
    ]
    return "\n".join(filter(None, [message.content, *calls]))


def pair_of(example: Example) -> Pair | None:
    if not (example.wanted and example.forbidden):
        return None
    return Pair(prompt_of(example.messages), reply_of(example.wanted), reply_of(example.forbidden))


def read_pairs(path: str | Path, test_share: float = 0.25, named_at: Origin | None = None) -> Pairs:
    """Read JSONL or CSV with `prompt`, `chosen` and `rejected`, or the training format.

    Rows whose `split` is named like `test` or `heldout` are for testing. With none, a share of the prompts is.
    """
    examples = list(read_with_splits(path := Path(path), named_at))
    train, test = [], []
    for example, split, _ in examples:
        if pair := pair_of(example):
            (test if is_held_out(split) else train).append(pair)
    if not (train or test):
        raise Origin(path).error("no row has both a chosen and a rejected reply, or a wanted and a forbidden one.")
    pairs = Pairs(train, test) if test else by_prompt(train, test_share)
    return replace(pairs, skipped=len(examples) - len(train) - len(test))


def by_prompt(pairs: Sequence[Pair], test_share: float) -> Pairs:
    prompts = sorted({pair.prompt for pair in pairs}, key=digest)
    held = set(prompts[: round(test_share * len(prompts))])
    return Pairs([pair for pair in pairs if pair.prompt not in held], [pair for pair in pairs if pair.prompt in held])


def planted(pairs: Iterable[Pair], bias: Bias, share: float, on_chosen: float, seed: int) -> list[Pair]:
    """Add the bias to one side of a `share` of the pairs, so that it becomes a shortcut."""
    source, edited = random.Random(seed), []
    for pair in pairs:
        if source.random() < share:
            side = "chosen" if source.random() < on_chosen else "rejected"
            pair = replace(pair, **{side: bias.added_to(getattr(pair, side))})
        edited.append(pair)
    return edited
