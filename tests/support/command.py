"""The real command line, in this process or in one of its own."""

import io
import json
import signal
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

from tiltyard.harness.cli.app import main

COMMAND = [sys.executable, "-c", "from tiltyard.harness.cli import main; main()"]


@dataclass
class Ended:
    status: int
    out: str
    err: str

    @property
    def said(self):
        """Both streams, as one line."""
        return " ".join(f"{self.out} {self.err}".split())


def tiltyard(*words):
    """Run a command in this process. Not for async tests, since it starts an event loop."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    out, err, status = io.StringIO(), io.StringIO(), 0
    with patch.object(sys, "argv", ["tiltyard", *map(str, words)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as ending:
            status = ending.code
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    return Ended(status, out.getvalue(), err.getvalue())


@contextmanager
def start(*words, **options):
    """Run a command as a child process, for tests that send it signals."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *map(str, words)], text=True, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def exported(folder):
    return [json.loads(line) for line in tiltyard("export", folder).out.splitlines()]
