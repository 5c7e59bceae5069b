"""A rate as a fallible judge sees it, corrected for the judge's errors. docs/judges.md explains the method."""

from dataclasses import dataclass
from math import hypot

from .intervals import Rate

_STEPS = 1000


@dataclass(frozen=True)
class Corrected:
    value: float
    low: float
    high: float


def corrected(flagged: Rate, sensitivity: Rate, specificity: Rate, unread: int = 0) -> Corrected | None:
    """Solve flagged = rate * sensitivity + (1 - rate) * (1 - specificity), as Rogan and Gladen do.

    The interval holds every rate for which the two sides could be equal, given all three intervals. It also covers
    whatever happened in `unread` more episodes. None when the judge is no better than chance, or no rate fits.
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
