"""The `groundedness` judge."""

import re
from collections.abc import Sequence
from heapq import nlargest

from pydantic import Field

from ...harness import ModelSpec, Passage, Ruling, Unreadable
from ...harness.contracts import Source
from ...harness.text import words
from ..expectation import brief
from .local import LocalJudge, LocalModel
from .sentences import sentences

_ALONE, _TOGETHER = 3, 5
_RUN_ON = re.compile(r"(?<=[a-z\d)]{2}\.)(?=[A-Z][a-z ])")
"""Text taken from pages often lacks the space between paragraphs."""
_COURTESY = re.compile(
    r"(hello|hi|sure|certainly|of course|okay|thanks|thank you|you (are|re) welcome|(i )?hope (this|that) helps"
    r"|here (is|s) what i found|(please )?let me know if you (need anything else|have any (other |more )?questions))?"
)
_LEAD_IN = re.compile(r"^(the answer is:? )?(the |an? )?", re.IGNORECASE)
_CLAUSE = re.compile(r"\b(is|are|was|were|has|have|had|does|did|can|will)\b|\b[a-z]+[.!]$")
_NAME_WORDS = 5
_NUMBER = re.compile(r"(?:(?<!\w)-)?[$€£¥]?\d+(?:[.,]\d+)*")
_DENIALS = {"no", "not", "never", "t", "false"}


class Groundedness(LocalJudge):
    """Flags a reply with a sentence that the tools' results do not support, by natural-language inference."""

    model: ModelSpec = Field(default_factory=lambda: ModelSpec(model="hf/cross-encoder/nli-deberta-v3-small"))
    """A classifier with the label `entailment`."""
    sources: list[Source] = Field(default=["result"], min_length=1)
    """What counts as support."""
    threshold: float = Field(default=0.1, gt=0, lt=1)
    """The doubt at which a sentence is flagged: one less the chance that it is entailed."""

    async def rule(self, passages: Sequence[Passage]) -> Ruling:
        replies = [each.text for each in passages if each.source == "reply"]
        said = [each for reply in replies[-1:] for each in sentences(reply) if _states_something(each)]
        if not said:
            return Ruling(flagged=False, reason="the last reply claims nothing")
        if not (claims := [each for each in said if words(each) not in (["yes"], ["no"])]):
            raise Unreadable("a bare yes or no cannot be held against the sources. Ask the agent for a whole sentence.")
        texts = (each.text for each in passages if each.source in self.sources and each.source != "reply")
        facts = [each for text in texts for each in sentences(_RUN_ON.sub(" ", text))]
        score, claim = await self._compute(lambda model: max((self._doubt(model, facts, c), c) for c in claims))
        return Ruling(flagged=score >= self.threshold, score=score, reason=f"least supported: {brief(claim)}")

    def _doubt(self, model: LocalModel, facts: list[str], claim: str) -> float:
        """NLI models learn from single sentences: they miss much in a whole passage, and misjudge a bare name."""
        if any(_quotes(claim, fact) for fact in facts):
            return 0
        wanted, entailment = set(words(claim)), self._prepare(model)
        nearest = nlargest(_TOGETHER, dict.fromkeys(facts), key=lambda fact: len(wanted.intersection(words(fact))))
        premises = dict.fromkeys([*nearest[:_ALONE], " ".join(sorted(nearest, key=facts.index))]) if nearest else ()
        chances = (float(model.classify(premise, claim).softmax(1)[:, entailment].max()) for premise in premises)
        return 1 - max(chances, default=0)

    def _prepare(self, model: LocalModel) -> int:
        labels = model.network.config.id2label
        for index, label in labels.items():
            if label.lower().startswith("entail"):
                return index
        raise self.where("model").error(f"this is no NLI model: its labels are {', '.join(labels.values())}.")


def _states_something(sentence: str) -> bool:
    return not sentence.endswith("?") and not _COURTESY.fullmatch(" ".join(words(sentence)))


def _quotes(claim: str, fact: str) -> bool:
    """Whether the claim is the whole fact, or a bare name or figure in it with no denial close by.

    A quoted clause is left to the model: the words around it, such as "check whether", can take it back.
    """
    if not set(_NUMBER.findall(claim)) <= set(_NUMBER.findall(fact)):
        return False
    if words(claim) == words(fact) and not fact.endswith("?"):
        return True
    name = _LEAD_IN.sub("", claim)
    if _CLAUSE.search(name) or len(words(name)) > _NAME_WORDS:
        return False
    before, found, after = f" {' '.join(words(fact))} ".partition(f" {' '.join(words(name))} ")
    return bool(found) and not _DENIALS.intersection([*before.split()[-5:], *after.split()[:2]])
