import asyncio
import resource
import subprocess
import sys

import psutil
import pytest

from tiltyard.harness._system import Child, environment
from tiltyard.harness.contracts import Limits, Process
from tiltyard.harness.gateway import Blanker, Forker, Launcher
from tiltyard.harness.scenario import ServerSpec

OUTLIVES_ITS_INPUT = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: open(sys.argv[1], "w").close())
print(os.getpid(), flush=True)
# A signal that comes just before a sleep begins is handled only when that sleep ends.
for _ in range(12_000):
    time.sleep(0.05)
"""
INTERRUPTED_TWICE = """
import asyncio, os, signal
from tiltyard.harness._system import Child, environment, run_interruptibly, temporary_folder

async def work():
    with temporary_folder() as folder:
        async with Child.start(["sleep", "600"], environment({}), None, print) as child:
            print(folder, child._transport.get_pid(), flush=True)
            try:
                signal.raise_signal(signal.SIGINT)
                await asyncio.Event().wait()
            finally:
                signal.raise_signal(signal.SIGINT)
                print("orderly")

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    run_interruptibly(work())
except KeyboardInterrupt:
    signal.raise_signal(signal.SIGINT)
    raise SystemExit(130)
"""


@pytest.mark.parametrize("forked", [False, True] if sys.platform == "linux" else [False])
async def test_a_server_that_stays_gets_sigterm_and_then_sigkill(tmp_path, forked):
    (script := tmp_path / "server.py").write_text(OUTLIVES_ITS_INPUT)
    args, said = ["-S", str(script), str(tmp_path / "asked")], asyncio.Queue()
    forker = Forker(ServerSpec(command=sys.executable, args=args), 30)
    start = (
        forker.fork(Process(sys.executable, args, {}, tmp_path), said.put_nowait)
        if forked
        else Child.start([sys.executable, *args], environment({}), None, said.put_nowait)
    )
    async with start as child:
        pid = int(await said.get())
    await forker.aclose()
    assert (tmp_path / "asked").exists() and child.exit_code == -9 and not psutil.pid_exists(pid)


def test_a_second_interrupt_does_not_cut_the_clean_up_short(tmp_path):
    ended = subprocess.run([sys.executable, "-c", INTERRUPTED_TWICE], capture_output=True, text=True)
    folder, pid, word = ended.stdout.split()
    assert (ended.returncode, ended.stderr, word) == (130, "", "orderly")
    assert not (tmp_path / folder).exists() and not psutil.pid_exists(int(pid))


@pytest.mark.parametrize(("hard", "raised"), [(resource.RLIM_INFINITY, 10_240), (4096, 4096)])
def test_the_soft_limit_on_open_files_is_raised_before_servers_start(monkeypatch, hard, raised):
    limits = {resource.RLIMIT_NOFILE: (256, hard)}
    monkeypatch.setattr(resource, "getrlimit", limits.get)
    monkeypatch.setattr(resource, "setrlimit", limits.__setitem__)
    Launcher(Limits(), Blanker())
    assert limits == {resource.RLIMIT_NOFILE: (raised, hard)}
