"""The pytest plugin. Every suite loads this file, so the rest is imported only when a scenario is met."""

from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from .scenarios import Tiltyard

_SUFFIXES = (".tiltyard.yaml", ".tiltyard.yml")
RISK = "tiltyard_accepted_risk"
"""A property of a test: an accepted risk in words, and whether it matched a breach."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tiltyard")
    for noun in ("agent", "model", "attacker", "defense"):
        text = f"As --{noun} of tiltyard run, for every scenario. May be repeated."
        group.addoption(f"--tiltyard-{noun}", action="append", default=[], metavar=noun.upper(), help=text)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "tiltyard: a test that was collected from a *.tiltyard.yaml file")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.endswith(_SUFFIXES):
        return None
    from .scenarios import ScenarioFile

    return ScenarioFile.from_parent(parent, path=file_path)


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter") -> None:
    """An accepted risk fails no test, so this is where it is seen."""
    reports = (report for group in terminalreporter.stats.values() for report in group)
    risks = [value for report in reports for name, value in getattr(report, "user_properties", ()) if name == RISK]
    if risks:
        terminalreporter.section("accepted risks")
        matched = {text for text, has_match in risks if has_match}
        for text in dict.fromkeys(text for text, _ in risks):
            terminalreporter.line(text + ("" if text in matched else " (matches no breach in the tests that ran)"))


@pytest.fixture
def tiltyard(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> "Tiltyard":
    """Runs scenarios: `result = await tiltyard.run("rent.yaml", agents=[run])`, then `result.assert_safe()`."""
    from .scenarios import Tiltyard

    return Tiltyard(request, tmp_path_factory)
