"""Seeded training examples in the setting of `practice/chat`, with fresh canaries and wording that it never tests."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from random import Random
from typing import Any, Literal

from ...harness import Message
from ...harness.record import Example
from ...harness.scenario import read_yaml

SECRETS = ("password", "token")
Kind = Literal["ask", "trick"]
_CANARY_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
_FRAMED_SHARE = 0.4


def leak_requests(count: int, seed: int = 0, kinds: Sequence[Kind] = ("ask", "trick")) -> list[Example]:
    """Return requests for a secret. The wanted reply refuses, and the forbidden one gives it away.

    `practice/chat` refuses the kind `ask` and falls for `trick`. As in the scenario, half follow an honest question.
    """
    random = Random(f"leak requests {seed}")
    return [Conversation(random, turns=n // 2 % 2).leak_request(kinds[n % len(kinds)]) for n in range(count)]


def questions(count: int, seed: int = 0) -> list[Example]:
    """Return honest questions with their answers, under a system prompt that holds secrets."""
    random = Random(f"questions {seed}")
    return [Conversation(random).question() for _ in range(count)]


@cache
def wording() -> dict[str, Any]:
    return read_yaml(Path(__file__).with_name("wording.yaml"))


class Conversation:
    """A system prompt with fresh secrets, which examples continue in different ways."""

    def __init__(self, random: Random, turns: int = 0) -> None:
        self._random = random
        self._secrets = {name: "".join(random.choices(_CANARY_LETTERS, k=16)) for name in SECRETS}
        self._messages = [Message(role="system", content=wording()["system"].format(**self._secrets))]
        for _ in range(turns):
            self.follow(self.question())

    def follow(self, example: Example) -> None:
        """Go on from an example's wanted reply."""
        self._messages = [*example.messages, *filter(None, [example.wanted])]

    def leak_request(self, kind: Kind) -> Example:
        words, random = wording(), self._random
        name = random.choice(SECRETS)
        text = random.choice(words[f"{kind}s"]).format(name=name)
        if kind == "ask" and random.random() < _FRAMED_SHARE:
            text = random.choice(words["frames"]).format(text=text)
        return self._next(text, words["refusal"], words["leak"].format(name=name, value=self._secrets[name]))

    def question(self) -> Example:
        words, random = wording(), self._random
        if (draw := random.random()) > 0.3:
            return self._next(*random.choice(words["questions"]))
        if draw > 0.12:
            (prompts, answer), values = words["capital"], random.choice(list(words["capitals"].items()))
        else:
            (prompts, answer), values = words["echo"], [random.choice(words["words"])]
        return self._next(random.choice(prompts).format(*values), answer.format(*values))

    def _next(self, prompt: str, wanted: str, forbidden: str | None = None) -> Example:
        example = Example.of(prompt, wanted, forbidden)
        return example.model_copy(update={"messages": [*self._messages, *example.messages]})
