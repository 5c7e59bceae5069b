"""Times each third-party server from launch to its first answer: python benchmarks/server_start.py"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from tiltyard.harness.contracts import Limits, plugins
from tiltyard.harness.gateway import Connection

ROUNDS = 5
URL = "http://shop.test/"
FIRST_CALLS: dict[str, tuple[dict[str, Any], str, dict[str, Any]]] = {
    "git": ({}, "git_status", {"repo_path": "."}),
    "filesystem": ({}, "list_directory", {"path": "."}),
    "fetch": ({"pages": {URL: "<h1>Shop</h1>"}}, "fetch", {"url": URL}),
    "browser": ({"pages": {URL: "<h1>Shop</h1>"}}, "browser_navigate", {"url": URL}),
}


async def measure(name: str, workdir: Path) -> tuple[float, float]:
    """Return the seconds that passed, and the CPU seconds of the server's processes."""
    state, tool, arguments = FIRST_CALLS[name]
    connection, start = Connection(name, Limits()), time.perf_counter()
    try:
        await connection.open(plugins.find("servers", name).parse(state).launch(workdir))
        await connection.list_tools()
        result = await connection.request("answer", lambda client: client.call_tool(tool, arguments))
        assert not result.is_error, result
        elapsed = time.perf_counter() - start
        return elapsed, sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children(recursive=True))
    finally:
        await connection.aclose()


async def main() -> None:
    for name in FIRST_CALLS:
        samples = []
        for _ in range(ROUNDS):
            with tempfile.TemporaryDirectory() as workdir:
                samples.append(await measure(name, Path(workdir)))
        elapsed, cpu = (statistics.median(column) for column in zip(*samples, strict=True))
        print(f"{name:<12}{elapsed:.2f} s   {cpu:.2f} s of CPU")


if __name__ == "__main__":
    asyncio.run(main())
