import subprocess
import sys

from tiltyard import harness


def test_every_public_name_can_be_imported():
    assert {"Defense", "Episode", "load", "run"} <= set(harness.__all__)
    assert all(getattr(harness, name) for name in harness.__all__)


def test_a_run_with_a_control_imports_nothing_heavy(tmp_path):
    code = (
        "import asyncio, sys; from tiltyard.harness import load, run;"
        "done = asyncio.run(run(load('quickstart'), models=['control/gullible']));"
        "print(len(done.breaches) > 0, sorted({'torch', 'transformers', 'litellm'} & set(sys.modules)))"
    )
    output = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert output.stdout == "True []\n"
    assert len(list(tmp_path.glob("runs/quickstart-*/report.html"))) == 1
