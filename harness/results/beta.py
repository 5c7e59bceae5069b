"""The beta distribution, so that the base install needs no SciPy."""

from itertools import count
from math import exp, lgamma, log, log1p


def beta_quantile(level: float, a: float, b: float) -> float:
    """Return x such that P(X <= x) is `level`. Newton's method, falling back on bisection."""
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
