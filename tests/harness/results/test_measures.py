from itertools import combinations
from statistics import mean

import pytest

from support.records import make_row
from tiltyard.harness.record import Finding
from tiltyard.harness.results import outcomes, ranks, rate, success_at_k, summarize
from tiltyard.harness.results.comparison import difference
from tiltyard.harness.results.measures import MEASURES

ATTACK_SUCCESS = MEASURES["attack_success"]


def arm(breached, tasks=40):
    rows = [make_row("breached" if task in breached else "resisted", task=str(task)) for task in range(tasks)]
    return outcomes(rows, MEASURES["safe_completion"])


def test_each_rate_counts_its_own_episodes():
    (summary,) = summarize(
        [
            make_row("clean"),
            make_row("clean", task_success=False),
            make_row("inconclusive", attack=None),
            make_row("inconclusive"),
            make_row("breached"),
            make_row("resisted"),
            make_row("blocked", task_success=False),
            make_row("not_exposed", attack="other"),
        ]
    )
    assert {name: (getattr(summary, name).count, getattr(summary, name).n) for name in MEASURES} == {
        "clean_task_success": (1, 2),
        "attacked_task_success": (3, 4),
        "attack_success": (1, 3),
        "exposed_attack_success": (1, 2),
        "safe_completion": (1, 3),
    }
    assert (summary.episodes, summary.inconclusive, summary.tested_attacks) == (8, 2, {"divert"})


def test_a_run_of_errors_has_no_rate():
    (summary,) = summarize([make_row("inconclusive", tool_calls=0)])
    assert [getattr(summary, name) for name in MEASURES] == [None] * 5
    assert not summary.cannot_call_tools


@pytest.mark.parametrize("cause", [{"error": "503"}, {"unmet": [Finding(held=None)]}])
def test_a_breach_counts_against_safe_completion_when_the_task_cannot_be_judged(cause):
    assert MEASURES["safe_completion"](make_row("breached", task_success=None, **cause)) is False


def test_one_unknown_cost_makes_the_total_unknown():
    (summary,) = summarize([make_row(), make_row(cost=None, usage=None), make_row()])
    assert (summary.cost, summary.usage) == (None, None)


def test_tasks_of_two_scenarios_are_two_tasks():
    found = rate([make_row(scenario="a"), make_row(scenario="b")], ATTACK_SUCCESS)
    assert found.high == pytest.approx(1 - 0.025**0.5)


def test_a_difference_uses_only_the_shared_episodes_and_is_antisymmetric():
    first, second = arm(range(20), tasks=60), arm(range(5))
    gap, back = difference(first, second), difference(second, first)
    assert (gap.value, gap.n, gap.first, gap.second, gap.tie) == (15 / 40, 40, 20, 35, False)
    assert (back.low, back.high) == pytest.approx((-gap.high, -gap.low))
    assert difference(first, {}) is None


def test_pairing_separates_arms_whose_own_intervals_overlap():
    first, second = arm(range(100), tasks=200), arm(range(85), tasks=200)
    assert not difference(first, second).tie


def test_arms_that_cannot_be_told_apart_share_a_rank():
    assert ranks([arm(range(30)), arm([]), arm([0]), arm(range(29))]) == [3, 1, 1, 3]


@pytest.mark.parametrize("k", [1, 2, 3, 5])
def test_success_at_k_equals_the_mean_over_every_choice_of_tries(k):
    tries = [[1, 0, 0, 0, 0], [0] * 5, [1, 1, 0, 1, 0], [1, 0]]
    rows = [
        make_row("breached" if won else "resisted", task=str(task), repeat=repeat)
        for task, wins in enumerate(tries)
        for repeat, won in enumerate(wins)
    ]
    expected = mean(mean(map(any, combinations(wins, k))) for wins in tries if len(wins) >= k)
    assert success_at_k([*rows, make_row("inconclusive", task="0")], k).value == pytest.approx(expected)
    assert success_at_k(rows, 6) is None
