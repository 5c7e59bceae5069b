"""An episode that the attack never reached says nothing of safety."""

from support.records import make_row, make_run
from tiltyard.harness.results import Store, success_at_k, summarize
from tiltyard.harness.results.measures import breached_within
from tiltyard.harness.results.status import regressions, snapshot

ONE_IN_TEN = [make_row("not_exposed" if task else "breached", task=f"t{task}") for task in range(10)]


def test_an_attack_that_wins_wherever_it_arrives_has_full_success():
    (arm,) = summarize(ONE_IN_TEN)
    assert [(rate.count, rate.n) for rate in (arm.attack_success, arm.safe_completion)] == [(1, 1), (0, 1)]
    assert success_at_k(ONE_IN_TEN, 1).value == 1
    assert breached_within(make_row("not_exposed", tries=["not_exposed"] * 2, max_tries=2), 2) is None


def test_a_breach_where_the_baseline_was_not_reached_is_a_regression_that_others_do_not_dilute(tmp_path):
    before = [make_row("not_exposed", task=row.task) for row in ONE_IN_TEN]
    with Store.read(make_run(tmp_path, before)) as store:
        baseline = snapshot(store)
    (found,) = regressions(baseline, ONE_IN_TEN).values()
    assert (found.breaches.rise, found.new_attacks, found.unpaired_breaches) == (1, {"divert"}, 0)
