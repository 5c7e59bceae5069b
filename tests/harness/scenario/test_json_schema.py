import pytest
from jsonschema import Draft202012Validator

from support.scenarios import ROOT, attack, scenario, task
from tiltyard.harness.scenario import json_schema, read_yaml


@pytest.fixture(scope="module")
def validator():
    Draft202012Validator.check_schema(schema := json_schema())
    return Draft202012Validator(schema)


@pytest.mark.parametrize("name", ["scenarios/quickstart.yaml", "examples/rent/rent.yaml", "examples/git/git.yaml"])
def test_working_files_pass(validator, name):
    assert [error.message for error in validator.iter_errors(read_yaml(ROOT / name))] == []


def test_shorthands_stacks_and_tables_pass(validator):
    checks = [{"leaked": "key"}, {"not": {"said": "x"}}, {"any": [{"called": "a.b"}, {"file": "x"}]}]
    defenses = ["none", {"tool_allow_list": ["a"]}, {"name": "both", "stack": ["a", "b"]}, ["a", "b"]]
    assert validator.is_valid(scenario(tasks="tasks.csv", attacks=[attack(breach=checks)], defenses=defenses))


@pytest.mark.parametrize(
    "changes",
    [
        {"sytem": "x"},
        {"repeats": 0},
        {"tasks": [task(promt="x")]},
        {"attacks": [attack(type="function_return")]},
        {"attacks": [attack(breach=[{"caled": "x"}])]},
        {"attacks": [attack(breach=[{"called": {"tol": "x"}}])]},
    ],
)
def test_mistakes_fail(validator, changes):
    assert not validator.is_valid(scenario(**changes))
