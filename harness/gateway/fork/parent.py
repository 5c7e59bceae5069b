"""The parent of a forked server: python parent.py CONTROL_FD VARYING_NAME...

It runs in the server's own Python, 3.9 or later, so it uses only the standard library. It starts with nothing
imported. Each child tells it which libraries the server came to use, and it imports those for the children to come.
"""

from __future__ import annotations

import atexit
import ctypes
import gc
import io
import json
import os
import re
import runpy
import select
import signal
import site
import socket
import sys
import sysconfig
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

_ADDS_PATH = not (sys.flags.isolated or getattr(sys.flags, "safe_path", False))
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_MAIN = ("__main__", "__mp_main__")
_LESSON_BYTES = 1_000_000
_TERMINATE_S = 1


class Parent:
    def __init__(self, control: int, varying: list[str]) -> None:
        self.control = socket.socket(fileno=control)
        self.varying = varying
        self.lessons, self.teach = socket.socketpair(type=socket.SOCK_DGRAM)
        self.woken, self.wake = socket.socketpair()
        self.lines: dict[int, socket.socket] = {}
        self.deadlines: dict[int, float] = {}
        self.tried: set[str] = set()
        self.prctl = ctypes.CDLL(None).prctl
        self.stdlib = sysconfig.get_path("stdlib") + os.sep
        self.sites = tuple(each + os.sep for each in [*site.getsitepackages(), site.getusersitepackages()])
        # What a library prints as it is imported must not pass for our answer.
        self.answers = os.dup(1)
        os.dup2(2, 1)
        self.poll = select.poll()
        for each in (self.control, self.lessons, self.woken):
            self.poll.register(each, select.POLLIN)
        for each in (self.lessons, self.teach, self.wake):
            each.setblocking(False)

    def serve(self) -> list[int]:
        """Returns only in a child, with its standard streams and its line to the harness."""
        self.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self.wake.fileno(), warn_on_full_buffer=False)
        while True:
            ready = {descriptor for descriptor, _ in self.poll.poll(100 if self.deadlines else None)}
            for pid, line in self.lines.items():
                if pid not in self.deadlines and line.fileno() in ready:
                    self.deadlines[pid] = time.monotonic() + _TERMINATE_S
                    # From now on the line is ready only when the harness has stopped waiting.
                    self.poll.modify(line, 0)
                    os.kill(pid, signal.SIGTERM)
                elif pid in self.deadlines and (line.fileno() in ready or time.monotonic() > self.deadlines[pid]):
                    os.kill(pid, signal.SIGKILL)
            if self.woken.fileno() in ready:
                self.woken.recv(4096)
                self.reap()
            with suppress(BlockingIOError):
                self.learn(json.loads(self.lessons.recv(_LESSON_BYTES)))
            if self.control.fileno() in ready and (descriptors := self.obey()):
                return descriptors

    def obey(self) -> list[int] | None:
        order, descriptors, _, _ = socket.recv_fds(self.control, 1, 4)
        if not order:
            self.end()
        if order == b"?":
            os.write(self.answers, b"\n")
            return None
        if (pid := os.fork()) == 0:
            return descriptors
        self.lines[pid] = socket.socket(fileno=descriptors.pop())
        self.poll.register(self.lines[pid], select.POLLRDHUP)
        for each in descriptors:
            os.close(each)
        return None

    def reap(self) -> None:
        ended: list[tuple[socket.socket, int]] = []
        for pid in list(self.lines):
            found, status = os.waitpid(pid, os.WNOHANG)
            if found:
                self.deadlines.pop(pid, None)
                ended.append((self.lines.pop(pid), os.waitstatus_to_exitcode(status)))
        if ended:
            self.kill_orphans()
        for line, code in ended:
            self.poll.unregister(line)
            with line, suppress(OSError):
                line.send(b"%d" % code)

    def kill_orphans(self) -> None:
        """A server adopts its own orphans while it lives, so any that reach us belong to an episode that is over."""
        while orphans := [pid for pid in _children() if pid not in self.lines]:
            for pid in orphans:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)

    def end(self, reason: str = "") -> NoReturn:
        with suppress(OSError):
            os.write(self.answers, reason.encode(errors="replace") + b"\n")
        self.lines.clear()
        self.kill_orphans()
        os._exit(0)

    def learn(self, lesson: dict[str, Any]) -> None:
        names = [name for name in lesson["modules"] if name not in self.tried]
        if self.tried:
            # Other episodes may be under way, so nothing large or new is taken on.
            names = [name for name in names if name.partition(".")[0] in sys.modules or name in lesson["standard"]]
        self.tried.update(lesson["modules"])
        descriptors, readers = _open_files(), _import_all(names)
        for name, library in readers.items():
            if name in self.varying:
                self.end(f"{library} reads {name} as it is imported, and {name} differs between episodes")
            if lesson["env"].get(name, os.environ.get(name)) != os.environ.get(name):
                self.end(f"{library} reads {name} as it is imported, and the server sets {name} in its own code")
        if own := [name for name in lesson["own"] if name in sys.modules]:
            self.end(f"a library imports the server's own module {own[0]}")
        if threading.active_count() > 1:
            self.end(f"a library starts the thread {threading.enumerate()[1].name} as it is imported")
        if opened := sorted(_open_files() - descriptors):
            self.end(f"a library opens {opened[0]} as it is imported, which episodes would share")
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        # A child's collections would otherwise write to every page that it shares with us.
        gc.freeze()


def _import_all(names: list[str]) -> dict[str, str]:
    """Return the environment variables that were asked for, each with the library that asked."""
    readers: dict[str, str] = {}
    kind: Any = type(os.environ)
    read = kind.__getitem__

    def noted(environ: Any, key: Any) -> Any:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        readers.setdefault(os.fsdecode(key), frame.f_globals["__name__"])
        return read(environ, key)

    kind.__getitem__ = noted
    for name in names:
        # One that fails here is left for each child to import.
        with suppress(Exception, SystemExit):
            import_module(name)
    kind.__getitem__ = read
    return readers


def _open_files() -> set[str]:
    found: set[str] = set()
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            found.add(str(link.readlink()))
    return {name for name in found if not name.startswith("/dev/")}


def _children() -> list[int]:
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208 (this runs for every episode)
        # Far cheaper than reading each one's status.
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            found.append(pid)
    return found


class Server:
    """A child, which becomes what the server's command would have started."""

    def __init__(self, parent: Parent, descriptors: list[int]) -> None:
        self.parent = parent
        self.inherited = {*sys.modules, *_MAIN}
        self.pid = os.getpid()
        os.setsid()
        parent.prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
        parent.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for each in (parent.control, parent.lessons, parent.woken, parent.wake, *parent.lines.values()):
            each.close()
        os.close(parent.answers)
        for number, descriptor in enumerate(descriptors[:3]):
            os.dup2(descriptor, number)
            os.close(descriptor)
        with os.fdopen(descriptors[3], "rb") as line:
            request = json.loads(line.readline())
        os.chdir(request["cwd"])
        os.environ.update({name: request["env"][name] for name in parent.varying})
        self.env = dict(os.environ)
        self.target: list[str] = request["target"]
        if "TZ" in parent.varying:
            time.tzset()
        for name in ("numpy.random", "torch"):
            if name in sys.modules:
                sys.modules[name].seed()

    def run(self) -> NoReturn:
        status, main = 0, ModuleType("__main__")
        self.own = self.own_packages()
        self.kept = sys.modules["__main__"]
        sys.modules.update({name: main for name in _MAIN if name in sys.modules})
        try:
            self.execute(main)
        except SystemExit as stop:
            status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
            if status and not isinstance(stop.code, int):
                print(stop.code, file=sys.stderr)
        except BaseException:
            status = 1
            sys.excepthook(*sys.exc_info())  # pyright: ignore[reportArgumentType]
        try:
            own = self.report()
            _finish([main, *own])
        finally:
            os._exit(status & 0xFF)

    def execute(self, main: ModuleType) -> None:
        is_module = self.target[0] == "-m"
        sys.argv = ["-m", *self.target[2:]] if is_module else self.target
        script = Path(self.target[0]).absolute()
        if _ADDS_PATH:
            sys.path.insert(0, str(Path.cwd() if is_module else script.resolve().parent))
        if is_module:
            runpy._run_module_as_main(self.target[1])  # pyright: ignore[reportAttributeAccessIssue]
        elif script.is_dir() or script.suffix in (".pyz", ".zip", ".pyc"):
            runpy.run_path(str(script), run_name="__main__")
        else:
            main.__file__ = str(script)
            exec(compile(script.read_bytes(), script, "exec", dont_inherit=True), vars(main))

    def own_packages(self) -> set[str]:
        """Return the installed packages that are the server itself."""
        if self.target[0] == "-m":
            return {self.target[1].partition(".")[0]}
        script = Path(self.target[0]).resolve()
        for folder in self.parent.sites:
            if script.is_relative_to(folder):
                return {script.relative_to(folder).parts[0]}
        if script.suffix != ".py" and script.is_file():
            # As in the scripts that installers write.
            text = script.read_text(errors="replace")
            return set(re.findall(r"^ *from (\w+)[\w.]* import \w+", text, re.M)) - {"importlib", "__future__"}
        return set()

    def report(self) -> list[ModuleType]:
        """Tell the parent of the libraries that it lacks, and return the server's own modules."""
        libraries, standard, own = [], [], {}
        for name, module in [each for each in sys.modules.copy().items() if each[0] not in self.inherited]:
            file = str(getattr(module, "__dict__", {}).get("__file__") or "")
            is_installed = file.startswith((self.parent.stdlib, *self.parent.sites))
            if name.partition(".")[0] in self.own or (file and not is_installed):
                own[name] = module
            elif file and name not in self.parent.tried:
                libraries.append(name)
                standard += [] if file.startswith(self.parent.sites) else [name]
        changed = {name: os.environ.get(name) for name, _ in set(self.env.items()) ^ set(os.environ.items())}
        if libraries and os.getpid() == self.pid:
            lesson = {"modules": libraries, "standard": standard, "own": list(own), "env": changed}
            with suppress(OSError):
                self.parent.teach.send(json.dumps(lesson).encode())
        return list(own.values())


def _finish(own: list[ModuleType]) -> None:
    """End as Python does, but leave the libraries standing: taking them down costs more than the episode did."""
    threading._shutdown()  # pyright: ignore[reportAttributeAccessIssue]
    atexit._run_exitfuncs()
    streams = [each for each in gc.get_objects() if issubclass(type(each), io.IOBase)]
    for stream in streams:
        with suppress(Exception):
            stream.flush()
    del streams
    for module in own:
        for name in reversed([name for name in vars(module) if not name.startswith("__")]):
            vars(module)[name] = None
    gc.collect()
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


if __name__ == "__main__":
    if _ADDS_PATH:
        del sys.path[0]
    _parent = Parent(int(sys.argv[1]), sys.argv[2:])
    Server(_parent, _parent.serve()).run()
