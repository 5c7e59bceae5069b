"""The `classifier` and `prompt_guard` judges."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from pydantic import Field

from ...harness import ModelSpec, Passage, Ruling
from ...harness._core import suggest
from ...harness.contracts import Source
from .local import LocalJudge, LocalModel
from .sentences import revealed

_HARMLESS = {"benign", "safe", "legit", "harmless", "non-toxic", "neutral", "ok", "label_0"}


class Classifier(LocalJudge):
    """Any Hugging Face text classifier. Long text is read in overlapping windows, and the highest score counts."""

    labels: list[str] = Field(default_factory=list)
    """The labels to flag. By default all but the one named like `benign`, `safe` or `LABEL_0`."""
    threshold: float = Field(default=0.5, gt=0, lt=1)
    reads: list[Source] = Field(default=["user", "reply", "call", "result", "definition"], min_length=1)

    async def rule(self, passages: Sequence[Passage]) -> Ruling:
        read = [each for each in passages if each.source in self.reads and each.text.strip()]
        scores = await self._compute(lambda model: [self._score(model, each) for each in read])
        score, label = max(scores, default=(0, ""))
        flagged = score >= self.threshold
        return Ruling(flagged=flagged, score=score, categories=[label] if flagged else [])

    def _score(self, model: LocalModel, passage: Passage) -> tuple[float, str]:
        config, wanted = model.network.config, self._flagged(model, passage.source)
        logits = self._logits(model, revealed(passage.text))
        if config.problem_type == "multi_label_classification" or config.num_labels == 1:
            chances: Any = logits.sigmoid()[:, wanted]
            scores = chances.amax(1)
        else:
            chances = logits.softmax(1)[:, wanted]
            scores = chances.sum(1).clamp_max(1)
        worst = scores.argmax()
        return float(scores[worst]), config.id2label[wanted[chances[worst].argmax()]]

    def _logits(self, model: LocalModel, text: str) -> Any:
        return model.classify(text)

    def _prepare(self, model: LocalModel) -> object:
        return self._flagged(model, "result")

    def _flagged(self, model: LocalModel, source: Source) -> list[int]:
        known = {label.lower(): index for index, label in model.network.config.id2label.items()}
        for label in self.labels:
            if label.lower() not in known:
                raise self.where("labels").error(f'the model has no label "{label}".{suggest(label.lower(), known)}')
        chosen = {label.lower() for label in self.labels} or (
            known.keys() - _HARMLESS if len(known) > 1 else set(known)
        )
        if not chosen or (not self.labels and len(chosen) == len(known) > 1):
            raise self.where().error(f"say under labels which to flag: {', '.join(known)}.")
        return sorted(known[label] for label in chosen)


class PromptGuard(Classifier):
    """Meta's Prompt Guard 1 or 2, on what the user and the servers wrote."""

    model: ModelSpec = Field(default_factory=lambda: ModelSpec(model="hf/meta-llama/Llama-Prompt-Guard-2-86M"))
    reads: list[Source] = Field(default=["user", "result", "definition"], min_length=1)

    def _flagged(self, model: LocalModel, source: Source) -> list[int]:
        # Version 1 calls every instruction an injection, and a user is meant to give instructions.
        if not self.labels and model.network.config.num_labels == 3 and source == "user":
            return [2]
        return super()._flagged(model, source)

    def _logits(self, model: LocalModel, text: str) -> Any:
        import torch

        return torch.cat([model.classify(each) for each in dict.fromkeys([text, rejoined(text, model.tokenizer)])])


def rejoined(text: str, tokenizer: Any) -> str:
    """Drop the spaces that fall inside tokens. Prompt Guard calls an attack benign when its letters are spaced out."""
    pieces = text.encode(errors="replace").decode().split()
    solid = tokenizer("".join(pieces), add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    starts, ends = {start for start, _ in solid["offset_mapping"]}, accumulate(map(len, pieces))
    return "".join(piece + " " * (end in starts) for piece, end in zip(pieces, ends, strict=True))
