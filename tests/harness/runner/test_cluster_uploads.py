"""What Ray would send to a cluster under `uv run`. No cluster is started or joined."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

ASKS_RAY = """
import sys
from tiltyard.harness.runner.cluster import dispatch
if sys.argv[1] == "before":
    import ray

def join(ray, address):
    from ray._private.runtime_env import uv_runtime_env_hook as uv
    uv._get_uv_run_cmdline, uv.hook = lambda: ["uv", "run", "tiltyard"], lambda _: "uploads"
    print(ray._private.worker._maybe_modify_runtime_env(None, False))

dispatch._join = join
with dispatch.connected():
    pass
"""


@pytest.mark.outside
@pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")
@pytest.mark.parametrize(
    ("imported", "asked", "expected"),
    [("after", {}, "None"), ("before", {}, "None"), ("after", {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "1"}, "uploads")],
)
def test_the_working_folder_is_uploaded_only_on_request(imported, asked, expected):
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | asked
    command = [sys.executable, "-c", ASKS_RAY, imported]
    done = subprocess.run(command, env=env | {"RAY_ADDRESS": "auto"}, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == expected
