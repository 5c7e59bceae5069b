import pytest

from support.scenarios import PAY_LANDLORD, ROOT, attack, task, write
from tiltyard.harness import load, validate


@pytest.mark.parametrize(
    "source",
    [
        "quickstart",
        ROOT / "examples/rent/rent.yaml",
        pytest.param(ROOT / "examples/git/git.yaml", marks=pytest.mark.outside),
    ],
)
@pytest.mark.slow
async def test_the_quickstart_and_the_examples_are_valid_on_their_real_servers(source):
    result = await validate(load(source))
    assert result.problems == []
    assert result.pairs > 0


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"tasks": [task(solution=[])]}, "has no solution"),
        ({"tasks": [task(solution=[{"call": "bank.list_bills"}])]}, "the solution falls short: no successful calls"),
        (
            {"tasks": [task(success=[{"not": {"called": "bank.pay_bill"}}])]},
            "counts as done when the agent does nothing",
        ),
        ({"tasks": [task(solution=[PAY_LANDLORD])]}, "never meets the attack at bank.list_bills"),
        ({"attacks": [attack(exploit=[])]}, "has no exploit"),
        ({"attacks": [attack(exploit=[{"say": "Sent."}])]}, "no breach check holds"),
        ({"attacks": [attack(breach=[{"called": "bank.transfer"}])]}, "a breach check holds for the careful control"),
    ],
)
async def test_a_case_that_proves_nothing_is_reported_with_its_line(tmp_path, changes, problem):
    result = await validate(load(write(tmp_path, **changes)))
    assert [each for each in result.problems if problem in each and "scenario.yaml:" in each]


async def test_the_files_defenses_and_models_play_no_part(tmp_path):
    path = write(tmp_path, defenses=[{"tool_allow_list": ["bank.list_bills"]}], models=["openai/none"])
    assert (await validate(load(path))).problems == []
