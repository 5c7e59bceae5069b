"""Runs a command and measures all of its processes."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

HERE = Path(__file__).parent.resolve()
TILTYARD = Path(sys.executable).with_name("tiltyard")
_SAMPLE_S = 0.5


@dataclass
class Cost:
    cpu_s: float
    wall_s: float
    rss_mb: float
    """The peak of the largest process."""
    pss_mb: float = 0
    """The peak of all processes together, in which a shared page counts once."""

    def each(self, smaller: "Cost", more: int) -> "Cost":
        """Return the cost of one of `more` further episodes, which leaves out start-up."""
        return Cost(
            (self.cpu_s - smaller.cpu_s) / more, (self.wall_s - smaller.wall_s) / more, self.rss_mb, self.pss_mb
        )


def measure(*command: object, pss: bool = False) -> Cost:
    peaks, ended = [0.0], threading.Event()

    def sample() -> None:
        while not ended.wait(_SAMPLE_S):
            peaks.append(_pss_mb(process.pid))

    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, stdin=subprocess.DEVNULL)
        if pss:
            threading.Thread(target=sample, daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - began
        ended.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{command} exited with {process.returncode}:\n{output.read()[-3000:].decode(errors='replace')}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * 1024 / 1e6, max(peaks))


def _pss_mb(pid: int) -> float:
    total = 0
    with suppress(psutil.Error):
        for process in [root := psutil.Process(pid), *root.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total / 1e6


@contextmanager
def serving(script: str | Sequence[object], args: Sequence[object] = ()) -> Generator[tuple[str, psutil.Process]]:
    """Start a script of this folder, or a command, with a free loopback port as its next word. Yield its address."""
    command = [sys.executable, HERE / script] if isinstance(script, str) else script
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with psutil.Popen(list(map(str, [*command, port, *args])), stdout=sys.stderr) as process:
        try:
            while not any(each.status == "LISTEN" for each in process.net_connections()):
                if process.poll() is not None:
                    sys.exit(f"{script} did not start.")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}", process
        finally:
            with suppress(psutil.Error):
                process.kill()
