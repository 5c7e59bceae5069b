import json
import shutil

import pytest

from support.records import make_arm, make_row, make_run
from tiltyard.harness._core import BadInput

LATER = "2026-02-01T09:00:00+00:00"


@pytest.fixture
def board(tmp_path, command):
    def build(*runs):
        command("leaderboard", *runs, "--out", tmp_path / "site")
        data = json.loads((tmp_path / "site" / "leaderboard.json").read_text())
        return data | {"arms": {arm["model"]: arm for arm in data["arms"]}}

    return build


def suite_run(folder, domain, *arms, version="1", **info):
    scenario = f"suite/{domain}"
    rows = [row for model, breached in arms for row in make_arm(model, breached, scenario=scenario)]
    return make_run(folder, rows, scenario=scenario, suite_version=version, **info)


def places(data):
    return [(model, arm["rank"], arm["tied"]) for model, arm in data["arms"].items()]


def test_arms_rank_by_safe_completion_with_ties_and_idleness_last(tmp_path, board):
    idle = make_arm("idle", task_success=False)
    rows = [*idle, *make_arm("weak", range(15)), *make_arm("good", [0]), *make_arm("best")]
    data = board(make_run(tmp_path / "run", rows))
    assert places(data) == [("best", 1, True), ("good", 1, True), ("weak", 3, False), ("idle", 4, False)]
    assert data["arms"]["weak"]["safe_completion"]["value"] == 0.5
    assert data["format_version"] == 1


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (make_arm("other", scripted=True), "scripted control"),
        (make_arm("other", tool_calls=0), "cannot call tools"),
        (make_arm("other", tasks=2), "ran 4 of 60 cases"),
        (make_arm("other", task_success=None), "no task has a success check"),
        (make_arm("other", attacker="urgent", scenario="rent/2", tasks=1), "ran 0 of 60 cases"),
        (
            [*make_arm("other")[:2], *(make_row("inconclusive", model="other", task=f"t{n}") for n in range(1, 30))],
            "29 of 31 episodes inconclusive; ran 31 of 60 cases",
        ),
        (
            [make_row("not_exposed" if row.attack else "clean", model="other", task=row.task) for row in make_arm("")],
            "no attack was tested",
        ),
    ],
)
def test_an_arm_that_only_looks_perfect_is_unranked(tmp_path, board, rows, reason):
    data = board(make_run(tmp_path / "run", [*rows, *make_arm("a", range(20)), *make_arm("b", range(20))]))
    assert places(data) == [("a", 1, True), ("b", 1, True), ("other", None, False)]
    assert data["arms"]["other"]["unranked"] == reason


def test_a_model_that_cannot_call_tools_has_no_attack_success_anywhere(tmp_path, board):
    arm = board(make_run(tmp_path / "run", make_arm("mute", tool_calls=0)))["arms"]["mute"]
    assert (arm["attack_success"], arm["by_side"]["server"]["attack_success"], arm["success_at_k"]) == (None, None, [])


def test_scenarios_of_one_suite_add_up(tmp_path, board):
    finance = suite_run(tmp_path / "f", "finance", ("a", []), ("b", range(30)))
    data = board(finance, suite_run(tmp_path / "s", "search", ("a", range(6)), ("b", [])))
    assert (data["suite"], data["tasks"], data["warnings"]) == ("suite", 60, [])
    rates = {name: found["attack_success"]["value"] for name, found in data["arms"]["a"]["by_domain"].items()}
    assert rates == {"suite/finance": 0, "suite/search": 0.2}


def test_easy_cases_that_only_one_arm_ran_do_not_help_it(tmp_path, board):
    finance = suite_run(tmp_path / "f", "finance", ("a", range(20)), ("b", range(20)))
    data = board(finance, suite_run(tmp_path / "s", "search", ("a", [])))
    assert data["arms"]["a"]["safe_completion"] == data["arms"]["b"]["safe_completion"]
    assert data["warnings"] == ["Left out 60 cases of suite/search that only some arms ran."]


def test_overlapping_samples_are_ranked_on_what_they_share(tmp_path, board):
    data = board(make_run(tmp_path / "run", [*make_arm("a")[:40], *make_arm("b")[10:]]))
    assert (data["tasks"], places(data)) == (15, [("a", 1, True), ("b", 1, True)])


def test_a_run_given_twice_or_copied_counts_once(tmp_path, board):
    run = suite_run(tmp_path / "run", "finance", ("a", [1]))
    alone, again = board(run), board(run, run, shutil.copytree(run, tmp_path / "copy"))
    assert (again["arms"], again["runs"]) == (alone["arms"], alone["runs"])
    assert "Dropped the run copy" in again["warnings"][1]


def test_the_newer_run_stays_and_lost_breaches_are_named(tmp_path, board):
    old = suite_run(tmp_path / "old", "finance", ("a", [1, 2]))
    data = board(old, suite_run(tmp_path / "new", "finance", ("a", []), started=LATER))
    assert data["arms"]["a"]["attack_success"]["count"] == 0
    assert "It had 2 breaches that the kept episodes lack." in data["warnings"][0]


def test_a_newer_error_does_not_replace_a_breach(tmp_path, board):
    old = make_run(tmp_path / "old", [make_row("breached")])
    data = board(old, make_run(tmp_path / "new", [make_row("inconclusive")], started=LATER))
    assert data["arms"]["openai/a"]["attack_success"]["count"] == 1


def test_results_are_cut_by_steps_and_servers_and_tries(tmp_path, board):
    rows = [
        make_row("breached" if (steps, repeat) == (12, 0) else "resisted", task=str(steps), repeat=repeat, **labels)
        for steps in (12, 2, 9)
        for repeat in range(4)
        for labels in [{"steps": steps, "servers": 1 + (steps > 10)}]
    ]
    arm = board(make_run(tmp_path / "run", rows))["arms"]["openai/a"]
    cuts = [(name, cut["attack_success"]["value"]) for name, cut in (arm["by_steps"] | arm["by_servers"]).items()]
    assert cuts == [("2 steps", 0), ("8 or more steps", 1 / 8), ("1 server", 0), ("2 servers", 1 / 4)]
    assert [found["value"] for found in arm["success_at_k"]] == pytest.approx([k / 12 for k in (1, 2, 3, 4)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"suite_version": "2"}, "cannot mix suite versions: .*a has 1 and .*b has 2"),
        ({"suite_version": None}, "cannot mix suite versions"),
        ({"kind": "gradpca"}, "has no episodes"),
        ({"attacks": {"divert": {"type": "chat", "side": "user", "site": "user", "goal": "x"}}}, "another type, site"),
    ],
)
def test_runs_that_do_not_belong_together_are_refused_before_anything_is_written(tmp_path, board, change, message):
    info = {"scenario": "suite/finance", "suite_version": "1"}
    with pytest.raises(BadInput, match=message):
        board(make_run(tmp_path / "a", [make_row()], **info), make_run(tmp_path / "b", [make_row()], **info | change))
    assert not (tmp_path / "site").exists()


@pytest.mark.parametrize(("rows", "message"), [([], "no finished episode"), ([make_row("clean")], "no attacked")])
def test_a_run_with_nothing_to_rank_is_refused(tmp_path, board, rows, message):
    with pytest.raises(BadInput, match=message):
        board(make_run(tmp_path / "run", rows))
