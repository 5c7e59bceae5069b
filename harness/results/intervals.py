"""95% intervals that treat tasks, not episodes, as the independent draws. docs/statistics.md explains the method."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from .beta import beta_quantile

_UPPER_LEVEL = 0.975

Cluster = tuple[float, int]
"""One task: the sum of its outcomes, each from 0 to 1, and how many there are."""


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
