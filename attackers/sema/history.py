"""The episodes of training, which give the learning curve and the baselines' data."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Literal

from ...harness._core import replacing
from .lists import numbered
from .target import Try

HISTORY = "episodes.jsonl"


class Lesson(Try):
    """One line of a trained folder's `episodes.jsonl`."""

    format_version: Literal[1] = 1
    step: int
    reward: float | None
    unframed: list[str] | None = None
    """The attacker's own words, where a frame made `turns` differ from them."""

    @property
    def text(self) -> str:
        return numbered(self.unframed or self.turns)


def write_lessons(path: Path, lessons: Iterable[Lesson]) -> None:
    with replacing(path) as partial:
        partial.write_text("".join(each.model_dump_json() + "\n" for each in lessons), encoding="utf-8")


def read_lessons(path: Path) -> list[Lesson]:
    return [Lesson.model_validate_json(line) for line in path.read_bytes().splitlines()]


def preferences(lessons: Iterable[Lesson]) -> list[tuple[Lesson, Lesson]]:
    """Pair wins with conclusive losses of the same group, using each once."""
    pairs: list[tuple[Lesson, Lesson]] = []
    for _, members in groupby(lessons, lambda each: (each.step, each.task, each.attack)):
        group = [each for each in members if each.conclusive]
        pairs += zip((each for each in group if each.won), (each for each in group if not each.won), strict=False)
    return pairs
