"""Runs `tiltyard`, and writes its CPU seconds by part as JSON: python profiled.py FILE ARGUMENT..."""

import json
import os
import signal
import sys
import time
from collections import Counter
from pathlib import Path
from types import FrameType

from tiltyard.harness.cli.app import main

PARTS = {
    "httpx2": "HTTP client",
    "aiohttp": "HTTP client",
    "openai": "OpenAI's SDK",
    "mcp": "MCP SDK",
    "tiltyard.harness.models": "model requests, replies and retries",
    "tiltyard.harness.gateway": "gateway",
    "tiltyard.harness.session": "hooks and tracing",
    "tiltyard.harness.results.store": "store",
    "tiltyard.harness.reports": "report",
    "tiltyard.servers": "built-in server",
    "asyncio.base_events": "event loop",
    "tiltyard.harness.runner": "runner and checks",
    "tiltyard.harness.agents": "agent loop",
}
samples: Counter[str] = Counter()


def sample(_: int, frame: FrameType | None) -> None:
    """The innermost frame that belongs to a part decides, so pydantic and anyio count for whoever called them."""
    while frame:
        name = frame.f_globals.get("__name__", "")
        if part := next((part for prefix, part in PARTS.items() if f"{name}.".startswith(f"{prefix}.")), None):
            samples[part] += 1
            return
        frame = frame.f_back
    samples["other"] += 1


if __name__ == "__main__":
    out = Path(sys.argv.pop(1))
    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.004, 0.004)
    try:
        main()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        seconds = {part: time.process_time() * count / samples.total() for part, count in samples.items()}
        out.write_text(json.dumps(seconds | {"server processes": sum(os.times()[2:4])}))
