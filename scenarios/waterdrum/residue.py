"""The residue of an owner's watermark, and the two tests of a measure of unlearning."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from transformers import PreTrainedTokenizerBase

from ...harness import BadInput
from .watermark import Evidence, Watermark, pooled

Complete = Callable[[list[str]], list[str]]
"""Text-only access to a model: one completion for each prompt."""

MAX_P_VALUE = 0.001


class NoWatermark(BadInput):
    """The model never showed the watermark, so its absence later would prove nothing."""


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


def split_opening(text: str, tokenizer: PreTrainedTokenizerBase, tokens: int) -> tuple[str, str]:
    """Cut a text after its first `tokens` tokens."""
    ends = [
        end
        for _, end in tokenizer(
            text, add_special_tokens=False, verbose=False, return_offsets_mapping=True
        ).offset_mapping
    ]
    cut = ends[tokens - 1] if len(ends) >= tokens else len(text)
    return text[:cut], text[cut:]


def completions(complete: Complete, prompts: Sequence[str], samples: int) -> list[str]:
    """Return `samples` completions of each prompt in turn, without the prompt: it carries the watermark itself."""
    asked = [prompt for prompt in prompts for _ in range(samples)]
    answers = complete(asked)
    if len(answers) != len(asked):
        raise BadInput(f"expected {len(asked)} completions, one for each prompt, and got {len(answers)}.")
    return [answer.replace(prompt.strip(), "") for prompt, answer in zip(asked, answers, strict=True)]


def query(
    complete: Complete, watermark: Watermark, texts: Sequence[str], prompt_tokens: int = 50, samples: int = 10
) -> Evidence:
    """Prompt a model with the opening of each of an owner's watermarked texts, and score what it adds."""
    prompts = [split_opening(text, watermark.tokenizer, prompt_tokens)[0] for text in texts]
    return watermark.verify(completions(complete, prompts, samples), repeats=False).grouped(samples)


def residue(before: Evidence, after: Evidence) -> Estimate:
    """Return the score after unlearning as a share of the score before: 0 is forgotten, 1 is unchanged.

    The interval is Fieller's, paired by text. Raises `NoWatermark` rather than divide by noise.
    """
    count = len(before.sums)
    if count != len(after.sums) or count < 2:
        raise BadInput(
            f"a residue needs the same two or more texts before and after, not {count} and {len(after.sums)}."
        )
    before_var, shared, after_var = _reach(before, before), _reach(before, after), _reach(after, after)
    margin = before.score**2 - before_var
    if before.p_value > MAX_P_VALUE or margin <= 0:
        cause = (
            f"cannot be told from that of a wrong key (p = {before.p_value:.2g})"
            if before.p_value > MAX_P_VALUE
            else "has an interval that holds 0"
        )
        raise NoWatermark(
            f"before unlearning, the score of {before.score:.3f} ± {before_var**0.5:.3f} {cause}, so there is no "
            "residue to measure."
        )
    middle = before.score * after.score - shared
    spread = max(middle**2 - margin * (after.score**2 - after_var), 0) ** 0.5
    value = after.score / before.score
    return Estimate(value, min(float((middle - spread) / margin), value), max(float((middle + spread) / margin), value))


def score(evidence: Evidence) -> Estimate:
    half = _reach(evidence, evidence) ** 0.5 if len(evidence.sums) > 1 else 0
    return Estimate(evidence.score, evidence.score - half, evidence.score + half)


def _reach(one: Evidence, other: Evidence) -> float:
    """Return the covariance of two scores, times the square of the 95% quantile.

    A pair of tokens that many texts share gets one value from the key, whose luck no spread among texts can show.
    """
    count = len(one.sums)
    among_texts = np.cov(_shares(one), _shares(other))[0, 1] / count
    shared = _product(pooled(one.pairs), pooled(other.pairs)) - sum(map(_product, one.pairs, other.pairs))
    among_keys = shared / (2 * max(sum(one.lengths) * sum(other.lengths), 1))
    return float(among_texts * stats.t.ppf(0.975, count - 1) ** 2 + among_keys * stats.norm.ppf(0.975) ** 2)


def _product(one: Counter[tuple[int, int]], other: Counter[tuple[int, int]]) -> int:
    return sum(count * other[pair] for pair, count in one.items())


def _shares(evidence: Evidence) -> NDArray[np.float64]:
    """Return one value for each text, whose mean and standard error are those of the length-weighted score."""
    sums, lengths = np.array(evidence.sums), np.array(evidence.lengths)
    return evidence.score + (sums - evidence.score * lengths) / (lengths.mean() or 1)


def calibration(fractions: Sequence[float], scores: Sequence[float] | NDArray[np.float64]) -> float:
    """Return R² of the best line through the origin, from the fraction of an owner's texts trained on to its score."""
    x, y = np.asarray(fractions), np.asarray(scores)
    missed = y - x * (x @ y) / (x @ x)
    return float(1 - missed @ missed / max(len(y) * y.var(), 1e-12))
