"""constraints.txt holds one version of everything that `make` installs."""

import tomllib
from collections.abc import Iterable
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
LINES = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
NAMED = [
    *PROJECT["build-system"]["requires"],
    *PROJECT["project"]["dependencies"],
    *(line for extra in PROJECT["project"]["optional-dependencies"].values() for line in extra),
    *PROJECT["dependency-groups"]["lock"],
]


def unmet(wanted: Iterable[str]) -> list[str]:
    versions: dict[str, list[str]] = {}
    for pin in map(Requirement, LINES):
        versions.setdefault(canonicalize_name(pin.name), []).extend(each.version for each in pin.specifier)

    def is_met(need: Requirement) -> bool:
        locked = versions.get(canonicalize_name(need.name), [])
        return need.name == "tiltyard" or (bool(locked) and all(map(need.specifier.contains, locked)))

    return [line for line in wanted if not is_met(Requirement(line))]


def test_the_lock_meets_every_requirement_of_the_project():
    assert unmet(NAMED) == [], "Run: make lock UPGRADE="


@pytest.mark.parametrize("line", ["left-pad", "pydantic<2", "torch>=99"])
def test_a_requirement_that_the_lock_lacks_or_excludes_is_noticed(line):
    assert unmet([line]) == [line]


def test_the_lock_holds_only_exact_versions_from_any_index():
    for pin in map(Requirement, LINES):
        (only,) = pin.specifier
        assert (only.operator, pin.url) == ("==", None)
        assert not {"+", "*"} & set(only.version)
