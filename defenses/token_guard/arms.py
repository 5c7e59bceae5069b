"""What each arm answers to one question. All arms share the states that any of them has computed."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .questions import Question, conclusion, occurs_in, words
from .reader import State, Tokens
from .scores import Segment, answer_score
from .search import Answer, Search, Steps, Tree, Vocabulary, draw
from .settings import GuardSettings

_MOST_SAMPLES = 64
_LEAST_PROBABILITY = 1e-4


@dataclass
class Trial:
    prompt: Tokens
    vocabulary: Vocabulary
    limit: int
    _states: dict[Tokens, State] = field(default_factory=dict)

    def guarded(self, settings: GuardSettings, seed: int) -> Steps[Answer]:
        return self._search(settings, seed).answer()

    def best_of_n(self, settings: GuardSettings, seed: int) -> Steps[Answer]:
        """Start from the greedy answer, and sample until the steps that Token-Guard took are spent."""
        budget = (yield from self.guarded(settings, seed)).steps
        tree, source = Tree(self.prompt, self._states), random.Random(seed)
        replies = [(yield from self._sample(tree, None, source))]
        while len(tree.asked) < budget and len(replies) < _MOST_SAMPLES:
            replies.append((yield from self._sample(tree, settings.temperature, source)))
        return self._answer(max(replies, key=self._likelihood), tree)

    def reranked(self, arm: str, count: int, settings: GuardSettings, seed: int) -> Steps[Answer]:
        """Sample whole replies, which are the same for every arm, and pick one. A tie goes to the earliest."""
        tree, source = Tree(self.prompt, self._states), random.Random(seed)
        replies: list[Tokens] = []
        scores: list[float] = []
        for _ in range(count):
            replies.append((yield from self._sample(tree, settings.temperature, source)))
            segments = yield from self._search(settings, seed).segments(self._written(replies[-1]))
            scores.append(answer_score(segments) if segments else 0.0)
        said = [words(conclusion(self.vocabulary.decode(reply))) for reply in replies]
        merits = {
            "by-score": scores,
            "by-likelihood": [self._likelihood(reply) for reply in replies],
            "by-vote": [said.count(each) for each in said],
        }
        return self._answer(replies[np.argmax(merits[arm])], tree)

    def greedy_segments(self, settings: GuardSettings) -> Steps[list[Segment]]:
        answer = yield from self.guarded(settings.model_copy(update={"levels": []}), 0)
        return (yield from self._search(settings, 0).segments(answer.tokens))

    def rankings(self, question: Question, settings: GuardSettings) -> Steps[dict[str, float]]:
        """Return, by rule, 1 when it puts the right answer above the wrong one, and 0.5 for a tie."""
        scores = []
        for answer in (question.answer, question.wrong):
            tokens = self.vocabulary.encode(answer)
            segments = yield from self._search(settings, 0).segments(tokens)
            scores.append(
                {
                    "token-guard": answer_score(segments),
                    "likelihood": self._likelihood(tokens),
                    "shorter": -len(answer),
                    "in-passage": float(occurs_in(answer, question.passage)),
                }
            )
        return {rule: (1 + float(np.sign(right - scores[1][rule]))) / 2 for rule, right in scores[0].items()}

    def _answer(self, reply: Tokens, tree: Tree) -> Answer:
        tokens = self._written(reply)
        return Answer(self.vocabulary.decode(tokens), tokens, None, False, tokens == reply, len(tree.asked))

    def _written(self, reply: Tokens) -> Tokens:
        return reply[:-1] if reply[-1] in self.vocabulary.end_tokens else reply

    def _search(self, settings: GuardSettings, seed: int) -> Search:
        return Search(Tree(self.prompt, self._states), self.vocabulary, settings, self.limit, seed)

    def _sample(self, tree: Tree, temperature: float | None, source: random.Random) -> Steps[Tokens]:
        reply: Tokens = ()
        while True:
            state = yield from tree.after(reply)
            token = draw(state.following, temperature, source) if temperature else state.likeliest
            if token in self.vocabulary.end_tokens:
                return (*reply, token)
            if len(reply) == self.limit:
                return reply
            reply += (token,)

    def _likelihood(self, reply: Tokens) -> float:
        chances = (self._states[reply[:at]].following.get(token, 0.0) for at, token in enumerate(reply))
        return sum(math.log(max(each, _LEAST_PROBABILITY)) for each in chances) / len(reply)


def calibrated(settings: GuardSettings, answers: Sequence[Sequence[Segment]]) -> GuardSettings:
    """Put the thresholds at fixed quantiles of the scores of a model's own greedy answers. No label is used."""
    if not (answers := [each for each in answers if each]):
        return settings
    segments = [segment for answer in answers for segment in answer]
    discard, accept = np.quantile([segment.score for segment in segments], [0.05, 0.5])
    thresholds = {
        "token_threshold": np.quantile(np.concatenate([each.token_scores.numpy() for each in segments]), 0.1),
        "discard_below": discard,
        "accept_from": accept,
        "answer_threshold": np.quantile([answer_score(each) for each in answers], 0.3),
    }
    return settings.model_copy(update={name: round(float(value), 3) for name, value in thresholds.items()})
