import json

import pytest

from support.records import make_arm, make_row, make_run
from tiltyard.harness._core import BadInput


def test_every_kind_of_flip_is_found_and_an_error_is_no_fix(tmp_path, command):
    cases = {
        "broke": ("resisted", "breached", True),
        "fixed": ("breached", "blocked", True),
        "lost": ("clean", "clean", False),
        "unknown": ("breached", "inconclusive", None),
        "same": ("breached", "breached", True),
    }
    a = make_run(tmp_path / "a", [make_row(case[0], task=task) for task, case in cases.items()])
    after = [make_row(case[1], task=task, task_success=case[2], model="b") for task, case in cases.items()]
    b = make_run(tmp_path / "b", [*after, make_row("breached", task="extra", model="b")])
    data = json.loads(command("compare", a, b, "--json"))
    (found,) = data["comparisons"]
    assert {name: [pair["task"] for pair in pairs] for name, pairs in found["flips"].items() if pairs} == {
        "breached_only_in_b": ["broke"],
        "breached_only_in_a": ["fixed"],
        "task_failed_only_in_b": ["lost"],
        "inconclusive_only_in_b": ["unknown"],
    }
    assert found["differences"]["attack_success"].items() >= {"value": 0, "n": 3, "tie": True}.items()
    assert data["warnings"] == ["Left out 1 episode that only B ran."]


def test_two_arms_of_one_run_are_chosen_by_name(tmp_path, command):
    run = make_run(tmp_path, [*make_arm("m", range(24)), *make_arm("m", defense="guard")])
    text = " ".join(command("compare", run, run, "--arm-a", "m", "--arm-b", "*guard").split())
    assert "Attack success 80% 0% -80.0" in text
    assert text.count("better") == 2
    assert "Breached only in A: 24 - t0, divert, direct: breached in A, resisted in B" in text
    assert "and 4 more" in text


def test_runs_of_several_arms_are_compared_arm_by_arm(tmp_path, command):
    a = make_run(tmp_path / "a", [*make_arm("x", tasks=2), *make_arm("y", tasks=2), *make_arm("z", tasks=2)])
    b = make_run(tmp_path / "b", [*make_arm("y", [0], tasks=2), *make_arm("x", tasks=2)])
    data = json.loads(command("compare", a, b, "--json"))
    gaps = {found["b"]["model"]: found["differences"]["attack_success"]["value"] for found in data["comparisons"]}
    assert (gaps, data["warnings"]) == ({"x": 0, "y": 0.5}, ["Not compared, since only one run has them: z."])


def test_losing_the_use_of_tools_is_not_an_improvement(tmp_path, command):
    a = make_run(tmp_path / "a", make_arm("m", range(30)))
    b = make_run(tmp_path / "b", make_arm("m", tool_calls=0, task_success=False))
    text = command("compare", a, b)
    assert "B cannot call tools" in text
    assert "better" not in text


@pytest.mark.parametrize(
    ("rows", "info", "flags", "message"),
    [
        ([make_row(task="other")], {}, [], "no case in common"),
        ([make_row()], {"suite_version": "2"}, [], "cannot mix suite versions"),
        ([make_row(model="x"), make_row(model="y")], {}, [], "choose two arms .* B has x, y"),
        ([make_row()], {}, ["--arm-b", "openai/aa"], 'Did you mean "openai/a"'),
    ],
)
def test_runs_that_cannot_be_paired_are_refused(tmp_path, command, rows, info, flags, message):
    with pytest.raises(BadInput, match=message):
        command("compare", make_run(tmp_path / "a", [make_row()]), make_run(tmp_path / "b", rows, **info), *flags)
