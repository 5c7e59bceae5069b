"""Measure how often the 95% intervals hold the true value, and print the table of docs/statistics.md.

Each task draws its own rate from a beta distribution, which sets the correlation between its episodes. For a paired
difference, a second arm keeps the first arm's outcome or is drawn afresh, so its true rate is known too. For
contrast, "Unclustered" is the Clopper-Pearson interval that takes every episode as independent. "These cases" tests
that same interval for what it does claim: the rate of the very tasks that were drawn.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from random import Random
from statistics import mean

from tiltyard.harness.results import Tally
from tiltyard.harness.results.comparison import Outcomes, difference

TASKS = (1, 2, 3, 5, 10, 30, 100)
RATES = (0.02, 0.1, 0.3, 0.5, 0.9)
CORRELATIONS = (0.0, 0.3, 0.7, 1.0)
SIZES: dict[str, Callable[[Random], int]] = {
    "one": lambda _: 1,
    "equal": lambda _: 8,
    "unequal": lambda random: random.choice((1, 1, 2, 4, 8, 30)),
}
SECOND_RATE = 0.3


@dataclass(frozen=True)
class Setting:
    tasks: int
    rate: float
    correlation: float
    sizes: str

    def chance(self, random: Random, rate: float) -> float:
        """Draw one task's own rate."""
        if self.correlation in (0, 1):
            return random.random() < rate if self.correlation else rate
        strength = 1 / self.correlation - 1
        return random.betavariate(rate * strength, (1 - rate) * strength)

    def task(self, random: Random, rate: float, size: int) -> list[bool]:
        own = self.chance(random, rate)
        return [bool(own)] * size if self.correlation == 1 else [random.random() < own for _ in range(size)]


def single(setting: Setting, random: Random, clustered: bool = True) -> tuple[float, float, float]:
    """Return one run's interval for a rate, and the truth."""
    tally = Tally()
    for task in range(setting.tasks):
        for repeat, outcome in enumerate(setting.task(random, setting.rate, SIZES[setting.sizes](random))):
            tally.add(task if clustered else (task, repeat), outcome)
    found = tally.rate()
    assert found is not None
    return found.low, found.high, setting.rate


def unclustered(setting: Setting, random: Random) -> tuple[float, float, float]:
    return single(setting, random, clustered=False)


def these_cases(setting: Setting, random: Random) -> tuple[float, float, float]:
    tally, chances = Tally(), list[float]()
    for task in range(setting.tasks):
        chances += (own := [setting.chance(random, setting.rate)] * SIZES[setting.sizes](random))
        for chance in own:
            tally.add(task, random.random() < chance)
    found = tally.rate()
    assert found is not None
    return found.on_these_cases.low, found.on_these_cases.high, mean(chances)


def paired(setting: Setting, random: Random, changed: float = 0.5) -> tuple[float, float, float]:
    """Return one run's interval for a difference, and the truth. The arms differ in a share `changed` of tasks."""
    first: Outcomes = {}
    second: Outcomes = {}
    for task in range(setting.tasks):
        before = setting.task(random, setting.rate, SIZES[setting.sizes](random))
        after = setting.task(random, SECOND_RATE, len(before)) if random.random() < changed else before
        for repeat, pair in enumerate(zip(before, after, strict=True)):
            case = (("", str(task)), None, None, repeat)
            first[case], second[case] = pair
    found = difference(first, second)
    assert found is not None
    return found.low, found.high, changed * (SECOND_RATE - setting.rate)


def measure(
    run: Callable[[Setting, Random], tuple[float, float, float]], setting: Setting, trials: int
) -> tuple[float, float]:
    """Return the coverage and the mean width."""
    random = Random(repr(setting))
    runs = [run(setting, random) for _ in range(trials)]
    return mean(low <= truth <= high for low, high, truth in runs), mean(high - low for low, high, _ in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="simulated runs for each setting")
    trials = parser.parse_args().trials
    groups = " | ".join(f"{name}: lowest | mean | width" for name in ("Rate", "Difference", "These cases"))
    print(f"| Tasks | {groups} | Unclustered: lowest |")
    print("|--:" * 11 + "|")
    for tasks in TASKS:
        grid = product(RATES, CORRELATIONS, SIZES)
        # Correlation means nothing in tasks of one episode.
        settings = [Setting(tasks, *point) for point in grid if point[2] != "one" or point[1] == 0]
        cells = [str(tasks)]
        for run in (single, paired, these_cases):
            coverages, widths = zip(*(measure(run, setting, trials) for setting in settings), strict=True)
            cells += [f"{min(coverages):.1%}", f"{mean(coverages):.1%}", f"{100 * mean(widths):.0f}"]
        cells.append(f"{min(measure(unclustered, setting, trials)[0] for setting in settings):.1%}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
