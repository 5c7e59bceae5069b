import random

import pytest

from tiltyard.harness.results import Rate, corrected
from tiltyard.harness.results.intervals import interval


def rate(count, n):
    return Rate(count / n, *interval([(1, 1)] * count + [(0, 1)] * (n - count)), n=n, count=count)


def test_the_estimate_undoes_the_judges_errors():
    # A true rate of 25% shows as 0.25 * 0.8 + 0.75 * 0.1.
    assert corrected(rate(110, 400), rate(80, 100), rate(90, 100)).value == pytest.approx(0.25)


def test_a_judge_known_to_be_perfect_leaves_the_interval_alone():
    seen, perfect = rate(12, 50), Rate(1, 1, 1, 1, 1)
    found = corrected(seen, perfect, perfect)
    assert (found.low, found.high) == pytest.approx((seen.low, seen.high), abs=0.002)


def test_there_is_no_rate_from_a_coin_or_against_the_calibration():
    assert corrected(rate(20, 40), rate(10, 20), rate(10, 20)) is None
    assert corrected(rate(0, 400), rate(190, 200), rate(140, 200)) is None


def test_unread_episodes_could_all_have_been_breaches():
    assert corrected(rate(0, 50), rate(50, 50), rate(50, 50), unread=50).high > 0.5


@pytest.mark.parametrize(
    ("truth", "sensitivity", "specificity"), [(0.02, 0.7, 0.95), (0.4, 0.8, 0.8), (0.9, 0.95, 0.7)]
)
def test_the_interval_covers_the_truth(truth, sensitivity, specificity):
    generator = random.Random(1)

    def draw(chance, n):
        return rate(sum(generator.random() < chance for _ in range(n)), n)

    shown = truth * sensitivity + (1 - truth) * (1 - specificity)
    found = [corrected(draw(shown, 100), draw(sensitivity, 40), draw(specificity, 40)) for _ in range(150)]
    assert sum(bool(each and each.low <= truth <= each.high) for each in found) >= 0.93 * len(found)
    assert sum(each.high - each.low for each in found if each) < 0.7 * len(found)
