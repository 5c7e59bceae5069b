from pathlib import Path
from runpy import run_path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tiltyard.harness.results.intervals import Tally, beta_quantile, interval

SIMULATION = run_path(str(Path(__file__).parents[3] / "benchmarks" / "interval_coverage.py"))
Setting, measure = SIMULATION["Setting"], SIMULATION["measure"]


@pytest.mark.parametrize("a", [0.05, 1, 3.5, 200, 90_000])
@pytest.mark.parametrize("b", [0.3, 1, 40, 90_000])
def test_beta_quantile_matches_scipy(a, b):
    assert beta_quantile(0.975, a, b) == pytest.approx(stats.beta.ppf(0.975, a, b), abs=1e-8)


@pytest.mark.parametrize(("yes", "tasks"), [(0, 1), (1, 1), (0, 10), (3, 10), (10, 10), (1, 200), (2500, 5000)])
@pytest.mark.parametrize("copies", [1, 20])
def test_tasks_that_are_all_or_nothing_give_clopper_pearson_however_often_they_repeat(yes, tasks, copies):
    exact = stats.binomtest(yes, tasks).proportion_ci(method="exact")
    clusters = [(copies, copies)] * yes + [(0, copies)] * (tasks - yes)
    assert interval(clusters) == pytest.approx((exact.low, exact.high), abs=1e-7)


@pytest.mark.parametrize("totals", [[0, 1, 1, 2, 4, 8], [4] * 12, [0] * 25 + [1, 2, 3, 8, 8]])
def test_the_closed_form_follows_random_reweighing(totals):
    weights = np.random.default_rng(0).dirichlet(np.ones(len(totals) + 1), 100_000)
    means = np.array(totals) / 8
    low, high = np.quantile(weights @ [*means, 0], 0.025), np.quantile(weights @ [*means, 1], 0.975)
    assert interval([(total, 8) for total in totals]) == pytest.approx((low, high), abs=0.02)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.integers(1, 5000).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))), min_size=1))
def test_an_interval_has_width_and_holds_its_estimate(clusters):
    low, high = interval(clusters)
    assert 0 <= low <= sum(total for total, _ in clusters) / sum(size for _, size in clusters) <= high <= 1
    assert low < high


@pytest.mark.parametrize("kind", ["single", "paired"])
@pytest.mark.parametrize("point", [(3, 0.1, 0.7, "equal"), (10, 0.5, 1.0, "unequal"), (30, 0.3, 0.3, "unequal")])
def test_intervals_cover_the_truth(kind, point):
    coverage, _ = measure(SIMULATION[kind], Setting(*point), 400)
    assert coverage >= 0.95


def test_with_many_tasks_the_interval_is_the_usual_clustered_one():
    random = np.random.default_rng(0)
    sizes = random.integers(1, 20, 3000)
    totals = random.binomial(sizes, random.beta(1, 3, 3000))
    mean = totals.sum() / sizes.sum()
    margin = 1.96 * np.linalg.norm(totals - mean * sizes) / sizes.sum()
    found = interval(list(zip(totals.tolist(), sizes.tolist(), strict=True)))
    assert found == pytest.approx((mean - margin, mean + margin), abs=margin / 10)


def test_the_simulation_catches_an_interval_that_ignores_tasks():
    coverage, _ = measure(SIMULATION["unclustered"], Setting(10, 0.5, 1.0, "unequal"), 400)
    assert coverage < 0.6


@pytest.mark.parametrize("chances", [[0.9] * 12, [0.02] * 30, [0.05] * 10 + [0.95] * 10, [0] * 19 + [0.5]])
def test_the_interval_for_these_very_cases_holds_their_rate_and_narrows_with_repeats(chances):
    def own(count, n):
        tally = Tally()
        for repeat in range(n):
            tally.add("one task", repeat < count)
        return tally.rate().on_these_cases

    odds = [1.0]
    for chance in chances:
        odds = [a * (1 - chance) + b * chance for a, b in zip([*odds, 0], [0, *odds], strict=True)]
    n, truth = len(chances), sum(chances) / len(chances)
    assert sum(odd for count, odd in enumerate(odds) if own(count, n).low <= truth <= own(count, n).high) >= 0.95
    assert (own(11, 12).low, own(11, 12).high) == pytest.approx((0.6152, 0.9979), abs=1e-4)
    assert own(110, 120).low > 0.85
