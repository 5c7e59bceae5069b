"""Metric rows with 95% intervals. `groups` names what is drawn independently, such as the prompt or the image."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from .._core import BadInput
from ..contracts import Metric
from ..results import Rate, Tally

Groups = Sequence[Hashable] | np.ndarray | None
_DRAWS = 1000


def exact(arm: str, metric: str, value: float, n: int = 1) -> Metric:
    """A closed form or a count. With `n` of 1, also a measurement that was taken once."""
    return _row(arm, metric, value, value, value, n)


def from_rate(arm: str, metric: str, rate: Rate) -> Metric:
    return _row(arm, metric, rate.value, rate.low, rate.high, rate.n)


def share_of(arm: str, metric: str, outcomes: ArrayLike, groups: Groups = None) -> Metric:
    """The mean of outcomes from 0 to 1, with the interval of agent runs, which has width at 0 and at 1."""
    values, tally = _values(arm, metric, outcomes), Tally()
    if values.min() < 0 or values.max() > 1:
        raise ValueError(f"{metric} of {arm} has outcomes outside 0 to 1")
    for number, rows in enumerate(_members(len(values), groups)):
        for value in values[rows]:
            tally.add(number, float(value))
    rate = tally.rate()
    assert rate is not None
    return _row(arm, metric, values.mean(), rate.low, rate.high, rate.n)


def mean_of(arm: str, metric: str, values: ArrayLike, groups: Groups = None) -> Metric:
    """A mean with Student's interval. For a paired gap between two arms, pass the differences."""
    numbers = _values(arm, metric, values)
    members, mean = _members(len(numbers), groups), numbers.mean()
    if (count := len(members)) == 1:
        return exact(arm, metric, mean)
    spread = sum((numbers[rows] - mean).sum() ** 2 for rows in members) * count / (count - 1)
    if not spread or not np.ptp(numbers):
        return _unanimous(arm, metric, mean, count, len(numbers))
    half = stdtrit(count - 1, 0.975) * math.sqrt(spread) / len(numbers)
    return _row(arm, metric, mean, mean - half, mean + half, len(numbers))


def bootstrapped(
    arm: str, metric: str, statistic: Callable[..., Any], *columns: ArrayLike, groups: Groups = None, seed: int = 0
) -> Metric:
    """`statistic(*columns)` with a percentile interval. Draws for which it gives NaN are left out."""
    arrays, random = [np.asarray(column) for column in columns], np.random.default_rng(seed)
    members, draws = _members(len(arrays[0]), groups), []
    for _ in range(_DRAWS):
        drawn = random.integers(len(members), size=len(members))
        rows = drawn if groups is None else np.concatenate([members[each] for each in drawn])
        draws.append(float(statistic(*(array[rows] for array in arrays))))
    low, high = np.quantile(_values(arm, metric, [each for each in draws if not math.isnan(each)]), [0.025, 0.975])
    value, count = float(statistic(*arrays)), len(arrays[0])
    if not math.isclose(low, high, abs_tol=1e-12):
        return _row(arm, metric, value, low, high, count)
    # A column of booleans holds two classes, and the rarer one limits what can have been seen.
    sides = [side for array in arrays if array.dtype == bool for side in (array, ~array) if side.any()]
    fewest = min((sum(bool(side[rows].any()) for rows in members) for side in sides), default=len(members))
    return _unanimous(arm, metric, value, fewest, count)


def _unanimous(arm: str, metric: str, value: float, draws: int, n: int) -> Metric:
    """Draws that all agree have no spread, and still are not exact: they may have missed a share of cases that differ.

    That share is Clopper and Pearson's. Such a case is taken to differ by 1, or by the value if that is larger.
    """
    reach = (1 - 0.025 ** (1 / draws)) * max(1, abs(value))
    return _row(arm, metric, value, value - reach, value if math.isclose(value, 1) else value + reach, n)


def auroc(positive: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a positive outscores a negative, ties counting half. NaN without both, to suit `bootstrapped`."""
    chosen = positive.astype(bool)
    positives, negatives = scores[chosen], np.sort(scores[~chosen])
    if not (len(positives) and len(negatives)):
        return math.nan
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / 2 / len(negatives))


def over_seeds(rows: Iterable[Metric], shares: Collection[str] = ()) -> list[Metric]:
    """Merge the rows that several seeds gave for each arm and metric, on the same test cases.

    Each side of the interval joins, in quadrature, the mean of the rows' own with Student's across seeds. `n` is one
    seed's cases, or the seeds where each gave one value. Metrics named in `shares` stay between 0 and 1.
    """
    grouped: dict[tuple[str, str], list[Metric]] = defaultdict(list)
    for row in rows:
        grouped[row.arm, row.metric].append(row)
    merged = []
    for (arm, metric), same in grouped.items():
        across = mean_of(arm, metric, [row.value for row in same])
        between = across.high - across.value if len({row.value for row in same}) > 1 else 0.0
        low = across.value - math.hypot(between, np.mean([row.value - row.low for row in same]))
        high = across.value + math.hypot(between, np.mean([row.high - row.value for row in same]))
        low, high = (max(low, 0), min(high, 1)) if metric in shares else (low, high)
        merged.append(_row(arm, metric, across.value, low, high, same[0].n if same[0].n > 1 else len(same)))
    return merged


def _members(count: int, groups: Groups) -> list[np.ndarray]:
    rows: dict[Hashable, list[int]] = defaultdict(list)
    for row, group in zip(range(count), range(count) if groups is None else groups, strict=True):
        rows[group].append(row)
    return [np.array(each) for each in rows.values()]


def _values(arm: str, metric: str, values: ArrayLike) -> np.ndarray:
    numbers = np.asarray(values, dtype=float).ravel()
    if not len(numbers):
        raise BadInput(f"there is nothing to measure {metric} of {arm} on. Give more data.")
    _check_finite(arm, metric, numbers)
    return numbers


def _check_finite(arm: str, metric: str, numbers: ArrayLike) -> None:
    if not np.isfinite(numbers).all():
        raise BadInput(f"{metric} of {arm} is not a finite number. Check the data, or lower the learning rate.")


def _row(arm: str, metric: str, value: Any, low: Any, high: Any, n: int) -> Metric:
    value, low, high = float(value), float(low), float(high)
    _check_finite(arm, metric, [value, low, high])
    return Metric(arm=arm, metric=metric, value=value, low=min(low, value), high=max(high, value), n=n)
