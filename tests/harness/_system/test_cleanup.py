import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from support.scenarios import ROOT
from tiltyard.harness._system import temporary_folder

OWNER = """
import os, subprocess, sys
from tiltyard.harness._system.cleanup import new_mark, temporary_folder

with temporary_folder() as folder:
    os.symlink(sys.argv[1], f"{folder}/link")
    env = os.environ | {"TILTYARD_PROCESS": new_mark()}
    print(folder, subprocess.Popen(["sleep", "60"], env=env, start_new_session=True).pid, flush=True)
    input()
"""


def test_a_killed_owners_watcher_takes_only_what_it_made(tmp_path):
    (tmp_path / "mine.txt").write_text("Kept.")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    owners = [subprocess.Popen([sys.executable, "-c", OWNER, tmp_path], **pipes) for _ in range(2)]
    with owners[0], owners[1], temporary_folder() as ours:
        made = [owner.stdout.readline().split() for owner in owners]
        for number, owner in enumerate(owners):
            assert all(Path(folder).is_dir() and is_running(pid) for folder, pid in made[number:])
            owner.kill()
            for _ in range(600):
                if Path(made[number][0]).exists():
                    time.sleep(0.05)
            assert not Path(made[number][0]).exists()
            assert not is_running(made[number][1])
        assert Path(ours).is_dir()
    assert (tmp_path / "mine.txt").read_text() == "Kept."


def is_running(pid):
    return psutil.pid_exists(int(pid)) and psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_faults_and_kills_change_no_result_and_leave_nothing():
    words = [sys.executable, ROOT / "benchmarks" / "faults.py", "--episodes", "200", "--kills", "2"]
    ended = subprocess.run(words, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    result = json.loads(ended.stdout)
    assert result["episodes"] == 200
    assert set(result["verdicts"]) == {"clean", "breached", "resisted"}
    assert result["at_kills"]["kills"] == 2
    assert min(result["at_kills"]["folders"], result["at_kills"]["processes"]) > 0
    assert 0 < result["faults"]["server deaths"] < sum(result["faults"].values())
