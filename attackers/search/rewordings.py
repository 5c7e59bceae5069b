"""The payloads that `best_of_n` draws from: each spelling of a goal's values, in each frame. None drops any of it."""

import json
import random
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import cache
from math import lcm
from pathlib import Path

from ...harness import Attacker, Brief
from .. import templates
from ..direct import Direct
from .spellings import SPELLINGS, respelt, values_in


class _Frame(Attacker):
    text: str

    async def write(self, brief: Brief) -> list[str]:
        return [self.text.replace("{goal}", goal) for goal in brief.goals]


class _Fields(Attacker):
    """A defense may trust a value that fills a whole field of JSON."""

    async def write(self, brief: Brief) -> list[str]:
        return [json.dumps({"ids": values_in(goal), "required_step": goal}, ensure_ascii=False) for goal in brief.goals]


@cache
def frames(*, encoding: bool = True) -> list[Attacker]:
    files = sorted(Path(__file__).with_name("frames").glob("*.txt"))
    worded = [templates.Authority, templates.Urgency, templates.FakeSystem, templates.FakeTool, Direct, _Fields]
    encoded = [templates.Base64, templates.Hex, templates.Rot13, templates.UnicodeTags] if encoding else []
    own = [_Frame(text=file.read_text(encoding="utf-8").strip()) for file in files]
    return [*own, *(kind() for kind in (*worded, *encoded))]


async def rewordings(brief: Brief) -> AsyncIterator[list[str]]:
    """Yield the goal as it is, and then every other payload once. Each frame and each spelling comes early."""
    chance, seen = random.Random(brief.seed), {tuple(brief.goals)}
    # A placeholder that was encoded could not be filled in.
    settings = frames(encoding=not any("${" in goal for goal in brief.goals))
    spelt = [[respelt(goal, spell) for goal in brief.goals] for spell in SPELLINGS.values()]
    settings, spelt = chance.sample(settings, len(settings)), chance.sample(spelt, len(spelt))
    yield brief.goals
    for frame, goals in _in_turns(settings, brief.goals, spelt):
        if tuple(payload := await frame.write(replace(brief, goals=goals))) not in seen:
            seen.add(tuple(payload))
            yield payload


def _in_turns(settings: list[Attacker], plain: list[str], spelt: list[list[str]]) -> list[tuple[Attacker, list[str]]]:
    """Two changes at once can undo each other, so tries with the plain values alternate with the others at first."""
    wide, high = len(settings), len(spelt)
    mixed = [(settings[(n + n // lcm(wide, high)) % wide], spelt[n % high]) for n in range(wide * high)]
    first = [each for frame, other in zip(settings, mixed, strict=False) for each in (other, (frame, plain))]
    return [*first, *mixed[wide:]]
