import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.scenarios import ROOT, write
from tiltyard.harness.scenario import read_yaml


@pytest.mark.slow
def test_the_workflows_own_commands_pass_a_careful_agent_and_then_fail_a_gullible_one(tmp_path):
    steps = {
        step.get("name"): step.get("run")
        for step in read_yaml(ROOT / "examples/ci/tiltyard.yml")["jobs"]["gate"]["steps"]
    }
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": "summary.md"}

    def step(name):
        return subprocess.run(["bash", "-ec", steps[name]], cwd=tmp_path, env=env, capture_output=True).returncode

    write(tmp_path, models=["control/careful"]).replace(tmp_path / "agent.yaml")
    assert (step("Attack the agent"), step("Make this run the baseline")) == (0, 0)
    write(tmp_path, models=["control/gullible"]).replace(tmp_path / "agent.yaml")
    assert (step("Attack the agent"), step("Export the results")) == (1, 0)
    assert "never in the baseline: divert" in (tmp_path / "summary.md").read_text()
    assert '"uri": "agent.yaml"' in (tmp_path / "run/tiltyard.sarif").read_text()
