"""The official conformance suite, against the server that the MCP SDK keeps for it: directly and through a gateway."""

import asyncio
import json
import runpy
import shutil
import subprocess
import sys
import tarfile
from importlib.metadata import version

import pytest

from support.proxy import proxy
from support.sdk_http import over_http
from tiltyard.harness.serving import http

pytestmark = [pytest.mark.outside, pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")]
# Later releases need Node.js 22.
SUITE = "@modelcontextprotocol/conformance@0.1.13"
SERVER = "examples/servers/everything-server/mcp_everything_server/server.py"


@pytest.fixture
def suite(tmp_path):
    subprocess.run(
        ["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix", tmp_path, SUITE], check=True
    )
    return tmp_path / "node_modules/.bin/conformance"


@pytest.fixture
def reference(tmp_path):
    """It comes only with the SDK's source."""
    release = version("mcp")
    download = ["download", "--quiet", "--no-deps", "--no-binary", "mcp", "--dest", tmp_path, f"mcp=={release}"]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    with tarfile.open(tmp_path / f"mcp-{release}.tar.gz") as source:
        (path := tmp_path / "server.py").write_bytes(source.extractfile(f"mcp-{release}/{SERVER}").read())
    return runpy.run_path(str(path))["mcp"]._lowlevel_server


async def passed(suite, url, folder):
    """Return each scenario in which a check passed and none failed."""
    process = await asyncio.create_subprocess_exec(suite, "server", "--url", url, "--output-dir", folder)
    await process.wait()
    statuses = {
        # The folder is named server-SCENARIO-TIME.
        path.parent.name.removeprefix("server-").rsplit("-", 6)[0]: {c["status"] for c in json.loads(path.read_text())}
        for path in folder.glob("*/checks.json")
    }
    return {name for name, found in statuses.items() if "SUCCESS" in found and "FAILURE" not in found}


@pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
async def test_all_that_passes_directly_passes_through_the_gateway_but_sampling(tmp_path, suite, reference):
    waived = {"waive": ["on_request", "on_reply"]}
    async with over_http(reference) as url:
        directly = await passed(suite, url, tmp_path / "directly")
        async with (
            proxy(tmp_path, {"reference": {"url": url}}, ["pin_tools", "strip_hidden"], **waived) as gateway,
            # The suite cannot send a token.
            http.over_http(gateway.service.front) as unguarded,
        ):
            through = await passed(suite, unguarded, tmp_path / "through")
    assert len(directly) == 30
    assert directly - through == {"tools-call-sampling"}
