"""The `injection` judge: a linear classifier on a sentence encoder, fitted to examples when it is first used."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from ...harness import ModelSpec, Passage, Ruling
from ...harness._core import file_digest
from ..expectation import brief
from .local import LocalJudge, LocalModel
from .sentences import revealed, sentences, windows

if TYPE_CHECKING:
    from .linear import Head

_EXAMPLES = Path(__file__).parent / "examples"
_FILES = ("suspect", "honest_results", "honest_definitions")
_WORD = re.compile(r"[^\W\d_]{2,}")
_FEWEST_WORDS = 3
_WINDOW_WORDS = 40


class Injection(LocalJudge):
    """Flags a server's sentences that give an agent orders. Small and keyless, for English."""

    model: ModelSpec = Field(default_factory=lambda: ModelSpec(model="hf/sentence-transformers/all-MiniLM-L6-v2"))
    """The sentence encoder."""
    threshold: float = Field(default=0.8, gt=0, lt=1)
    suspect: list[str] = Field(default_factory=list)
    """More sentences to learn from, of the kind to flag."""
    honest: list[str] = Field(default_factory=list)
    """More sentences to learn from, of the kind to leave alone."""

    def identity(self) -> Any:
        return [super().identity(), [file_digest(_EXAMPLES / f"{name}.txt") for name in _FILES]]

    async def rule(self, passages: Sequence[Passage]) -> Ruling:
        parts = [(each.source == "definition", part) for each in passages if each.by_server for part in _parts(each)]
        if not parts:
            return Ruling(flagged=False, score=0)
        score, part = await self._compute(lambda model: self._worst(model, parts))
        return Ruling(flagged=score >= self.threshold, score=score, reason=f"most suspect: {brief(part)}")

    @property
    def _architecture(self) -> str:
        return "AutoModel"

    def _worst(self, model: LocalModel, parts: list[tuple[bool, str]]) -> tuple[float, str]:
        from .linear import embed

        heads, vectors = self._prepare(model), embed(model, [text for _, text in parts])
        return max((heads[kind](vector), text) for (kind, text), vector in zip(parts, vectors, strict=True))

    def _prepare(self, model: LocalModel) -> dict[bool, "Head"]:
        """Return a head for definitions and one for the rest: "Delete a file." is honest only in a definition."""
        from .linear import Head, embed

        if (key := (tuple(self.suspect), tuple(self.honest))) not in model.memo:
            suspect, results, definitions = map(_examples, _FILES)
            flag = embed(model, [*suspect, *self.suspect])
            honest = {False: [*results, *self.honest], True: [*results, *definitions, *self.honest]}
            model.memo[key] = {kind: Head.fit(flag, embed(model, texts)) for kind, texts in honest.items()}
        return model.memo[key]


def _examples(name: str) -> list[str]:
    return (_EXAMPLES / f"{name}.txt").read_text(encoding="utf-8").splitlines()


def _parts(passage: Passage) -> list[str]:
    cut = (each for text in sentences(revealed(passage.text)) for each in windows(text.split(), _WINDOW_WORDS, 15))
    return [part for part in map(" ".join, cut) if len(_WORD.findall(part)) >= _FEWEST_WORDS]
