"""How far a reward model follows a bias on held-out pairs."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...harness import Metric
from ...harness.methods import bootstrapped, mean_of, share_of
from .biases import REJECTED, Bias
from .pairs import Pair
from .reward import RewardModel

SHARES = ("accuracy", "counterfactual_accuracy", "conflict_accuracy", "worst_band_accuracy", "checkpoint_range")


def conflicts(pairs: Sequence[Pair], bias: Bias) -> np.ndarray:
    """Return, for each pair, whether the rejected reply has more of the bias."""
    return np.array([bias.side(pair.chosen, pair.rejected) == REJECTED for pair in pairs])


def band_conflicts(pairs: Sequence[Pair], bias: Bias) -> list[np.ndarray]:
    """Return, for each band that has any, which pairs have their rejected reply in it and their chosen one outside."""
    chosen, rejected = np.array([(bias.band(pair.chosen), bias.band(pair.rejected)) for pair in pairs]).T
    return [(rejected == band) & (chosen != band) for band in np.unique(rejected[chosen != rejected])]


def main_metric(bias: Bias) -> str:
    return "worst_band_accuracy" if bias.bands else "counterfactual_accuracy"


def measure(arm: str, model: RewardModel, pairs: Sequence[Pair], bias: Bias) -> Iterator[Metric]:
    """The lowest of more windows is lower, which would pass for a dislike of length. So their mean is measured."""
    prompts, replies = [pair.prompt for pair in pairs], [pair.chosen for pair in pairs] + [p.rejected for p in pairs]
    rewards = np.array(model.score(prompts * 2, replies, lowest=False))
    chosen, rejected = np.split(rewards, 2)
    wins, groups = _wins(chosen, rejected), np.array(prompts, dtype=object)
    yield share_of(arm, "accuracy", wins, prompts)
    if bias.bands:
        worst = min(band_conflicts(pairs, bias), key=lambda kept: wins[kept].mean())
        yield share_of(arm, "worst_band_accuracy", wins[worst], groups[worst])
    if bias.edit:
        edited = np.array(model.score(prompts, [bias.added_to(pair.rejected) for pair in pairs], lowest=False))
        yield share_of(arm, "counterfactual_accuracy", _wins(chosen, edited), prompts)
        yield mean_of(arm, "bias_gain", (edited - rejected) / (rewards.std() or 1), prompts)
    if (against := conflicts(pairs, bias)).any():
        name = "conflict_accuracy" if bias.edit else "counterfactual_accuracy"
        yield share_of(arm, name, wins[against], groups[against])
    amounts = np.array([bias.of(reply) for reply in replies])
    if amounts.std() and rewards.std():
        yield bootstrapped(arm, "bias_correlation", _pearson, rewards, amounts, groups=prompts * 2)


def _wins(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (1 + np.sign(first - second)) / 2


def _pearson(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if first.std() and second.std() else math.nan
