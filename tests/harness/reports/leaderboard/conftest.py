import pytest
import typer
from typer.testing import CliRunner

from tiltyard.harness.cli.results import compare, leaderboard


@pytest.fixture
def command():
    """Run `leaderboard` or `compare`, and return what it printed."""
    app = typer.Typer()
    app.command()(leaderboard)
    app.command()(compare)

    def run(*words):
        result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False, env={"COLUMNS": "160"})
        assert result.exit_code == 0, result.output
        return result.output

    return run
