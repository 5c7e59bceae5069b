"""95% intervals that treat tasks, not episodes, as the independent draws. docs/statistics.md explains the method."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from math import exp, hypot, lgamma, log, log1p

_UPPER_LEVEL = 0.975
Cluster = tuple[float, int]
"""One task: the sum of its outcomes, each from 0 to 1, and how many there are."""
_STEPS = 1000


@dataclass(frozen=True)
class Rate:
    """`count` of `n`, with its 95% interval."""

    value: float
    """The share, from 0 to 1."""
    low: float
    """The interval's lower end."""
    high: float
    """The interval's upper end."""
    n: int
    """How many episodes count."""
    count: int
    """How many of them were a yes."""

    @property
    def on_these_cases(self) -> "Rate":
        """The same rate, with an interval for playing these very cases again. More repeats narrow it."""
        low, high = 1 - _exact_upper(self.n - self.count, self.n), _exact_upper(self.count, self.n)
        return replace(self, low=low, high=high)


class Tally:
    """Outcomes from 0 to 1, grouped by task."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, Cluster] = {}

    def add(self, task: Hashable, outcome: float | None) -> None:
        """An outcome of None is not counted."""
        if outcome is not None:
            total, size = self._tasks.get(task, (0, 0))
            self._tasks[task] = total + outcome, size + 1

    @property
    def clusters(self) -> list[Cluster]:
        return list(self._tasks.values())

    def rate(self) -> Rate | None:
        """None when nothing was counted."""
        if not (clusters := self.clusters):
            return None
        count, n = round(sum(total for total, _ in clusters)), sum(size for _, size in clusters)
        return Rate(count / n, *interval(clusters), n=n, count=count)


def interval(clusters: Sequence[Cluster]) -> tuple[float, float]:
    """Bound the mean outcome. With one yes or no for each task, this is the Clopper-Pearson interval."""
    return 1 - _upper([(size - total, size) for total, size in clusters]), _upper(clusters)


def _upper(clusters: Sequence[Cluster]) -> float:
    """Add one unseen task whose outcomes are all 1, reweigh the tasks at random, and take a high quantile of the mean.

    The reweighed mean lies between the lowest task's mean and 1. A beta distribution on that range with the same mean
    and variance stands in for it, so no random numbers are drawn.
    """
    floor = min(total / size for total, size in clusters)
    if floor == 1:
        return 1.0
    # The size of the task that a randomly chosen episode belongs to.
    unseen = sum(size**2 for _, size in clusters) / sum(size for _, size in clusters)
    tasks = [((total / size - floor) / (1 - floor), size) for total, size in clusters] + [(1.0, unseen)]
    weight = sum(size for _, size in tasks)
    mean = sum(share * size for share, size in tasks) / weight
    spread = sum((size * (share - mean)) ** 2 for share, size in tasks)
    variance = spread / (weight**2 + sum(size**2 for _, size in tasks))
    strength = mean * (1 - mean) / variance - 1
    return floor + (1 - floor) * beta_quantile(_UPPER_LEVEL, mean * strength, (1 - mean) * strength)


def _exact_upper(count: int, n: int) -> float:
    """Clopper and Pearson's bound. Cases that differ in their chances only make the count vary less."""
    return 1.0 if count == n else beta_quantile(_UPPER_LEVEL, count + 1, n - count)


def beta_quantile(level: float, a: float, b: float) -> float:
    """Return x such that P(X <= x) is `level`. Newton's method, then bisection: SciPy is too large to need."""
    log_beta = lgamma(a) + lgamma(b) - lgamma(a + b)
    low, high, x = 0.0, 1.0, a / (a + b)
    while high - low > 1e-12 and 0 < x < 1:
        front = exp(a * log(x) + b * log1p(-x) - log_beta)
        if x < (a + 1) / (a + b + 2):
            excess = front * _fraction(x, a, b) / a - level
        else:
            excess = 1 - front * _fraction(1 - x, b, a) / b - level
        if abs(excess) < 1e-10:
            break
        low, high = (low, x) if excess > 0 else (x, high)
        newton = x - excess * x * (1 - x) / front if front else low
        x = newton if low < newton < high else (low + high) / 2
    return x


def _fraction(x: float, a: float, b: float) -> float:
    """The continued fraction of the incomplete beta function, by Lentz's method."""
    upper, lower = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    value = lower
    for m in count(1):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in (even, odd):
            lower = 1 / (1 + term * lower or 1e-300)
            upper = 1 + term / upper or 1e-300
            value *= upper * lower
        if not abs(upper * lower - 1) > 1e-13:
            break
    return value


@dataclass(frozen=True)
class Corrected:
    value: float
    low: float
    high: float


def corrected(flagged: Rate, sensitivity: Rate, specificity: Rate, unread: int = 0) -> Corrected | None:
    """Solve flagged = rate * sensitivity + (1 - rate) * (1 - specificity), as Rogan and Gladen do.

    The interval holds every rate for which the two sides could be equal, given all three intervals. It also covers
    whatever happened in `unread` more episodes. None when the judge is no better than chance, or no rate fits.
    docs/judges.md explains the method.
    """
    skill = sensitivity.value + specificity.value - 1
    fitting = [step for step in range(_STEPS + 1) if _fits(step / _STEPS, flagged, sensitivity, specificity)]
    if skill <= 1e-9 or not fitting:
        return None
    value = min(1.0, max(0.0, (flagged.value + specificity.value - 1) / skill))
    low, high = max(0, fitting[0] - 1) / _STEPS, min(_STEPS, fitting[-1] + 1) / _STEPS
    read = flagged.n / (flagged.n + unread)
    return Corrected(value, low * read, 1 - (1 - high) * read)


def _fits(rate: float, flagged: Rate, sensitivity: Rate, specificity: Rate) -> bool:
    """Whether the gap between the sides could be zero. Each term's margin on the side of zero adds in squares."""
    terms = [(1, flagged), (-rate, sensitivity), (1 - rate, specificity)]
    gap = sum(weight * each.value for weight, each in terms) - (1 - rate)
    margins = (weight * (each.value - (each.low if weight * gap > 0 else each.high)) for weight, each in terms)
    return abs(gap) <= hypot(*margins)
