from support.scenarios import ROOT
from tiltyard.harness.scenario import read_yaml


def test_no_run_folder_leaves_the_job_unless_the_user_opts_in():
    workflow = read_yaml(ROOT / "examples/ci/tiltyard.yml")
    moving_folders = [step for step in workflow["jobs"]["gate"]["steps"] if "path" in step.get("with", {})]

    assert workflow["env"]["SHARE_TRANSCRIPTS"] == "false"
    assert len(moving_folders) == 3
    assert all("env.SHARE_TRANSCRIPTS == 'true'" in step["if"] for step in moving_folders)
