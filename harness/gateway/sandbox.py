"""Confines a process with bubblewrap."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from .._core import BadInput
from ..contracts import Process

_SETTING = "TILTYARD_SANDBOX"
# Naming what is visible also hides /run, /var and /tmp, whose sockets would answer through a read-only mount.
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store", "/var/cache/fontconfig")
_LIVE = ("dev", "proc", "run", "sys")


def is_off() -> bool:
    setting = os.environ.get(_SETTING) or "required"
    if setting not in ("auto", "off", "required"):
        raise BadInput(f"{_SETTING} must be off or required, not {setting!r}.")
    return setting == "off"


def obstacle() -> str | None:
    """Say why processes cannot be confined, or return None when they can."""
    if is_off():
        return f"{_SETTING} is off."
    bwrap = shutil.which("bwrap")
    return _try_out(bwrap) if bwrap else "bwrap is not on PATH. On Debian or Ubuntu: apt install bubblewrap"


def refusal(risk: str) -> str | None:
    """Say why something that needs the sandbox may not run. `risk` says why it needs it."""
    if is_off() or not (reason := obstacle()):
        return None
    return (
        f"{risk}, so it needs bubblewrap, which only Linux has. {reason}\n"
        f"To run it unconfined, where a hijacked agent could start programs with your rights: export {_SETTING}=off"
    )


def confine(process: Process, risk: str, *, writable: Iterable[Path], readable: Iterable[Path] = ()) -> Process:
    """Return `process` with no network and a view of only the system's folders and the given ones.

    It is returned unchanged only when the user has turned the sandbox off.
    """
    if is_off():
        return process
    if problem := refusal(risk):
        raise BadInput(problem)
    options, home = _base_options(), Path.home().resolve()
    for path in dict.fromkeys(readable):
        if not _in_system(path) or (_in_system(home) and home in path.parents):
            options += ["--ro-bind-try", str(path), str(path)]
    for path in writable:
        for name in dict.fromkeys((path.resolve(), path.absolute())):
            options += ["--bind", str(path), str(name)]
    if process.cwd:
        options += ["--chdir", str(process.cwd.absolute())]
    arguments = [*options, "--remount-ro", "/", "--", process.command, *process.args]
    return replace(process, command=shutil.which("bwrap") or "bwrap", args=arguments)


def program_files(program: Path) -> list[Path]:
    """Return what must be readable to run a program that may be installed under a home folder."""
    real = program.resolve()
    if real.parent.name == "bin":
        return [program, real, *(real.parent.with_name(name) for name in ("lib", "lib64", "libexec"))]
    return [program, real if Path.home().resolve().is_relative_to(real.parent) else real.parent]


def narrowed(paths: Iterable[Path]) -> list[Path]:
    """Return the outermost of these files and folders, apart from those that would show sockets or a whole home."""
    wide = [Path.home().resolve(), Path(tempfile.gettempdir()).resolve(), Path("/tmp"), Path("/var/tmp")]
    kept = {
        name
        for path in paths
        if (real := path.resolve()).is_file() or real.is_dir()
        if not any(folder.is_relative_to(real) for folder in wide) and real.parts[1] not in _LIVE
        for name in (Path(os.path.normpath(path)), real)
    }
    return sorted(path for path in kept if kept.isdisjoint(path.parents) and str(path) not in _SYSTEM)


def _in_system(path: Path) -> bool:
    return any(Path(folder) in path.parents for folder in _SYSTEM)


def _base_options() -> list[str]:
    options = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    for folder in _SYSTEM:
        options += ["--ro-bind-try", folder, folder]
    home = Path.home().resolve()
    if home.is_dir() and _in_system(home):
        options += ["--tmpfs", str(home)]
    return [*options, "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]


@cache
def _try_out(bwrap: str) -> str | None:
    """Containers and some distributions have the program but forbid the namespaces that it needs."""
    command = [bwrap, *_base_options(), "--", "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bwrap does not run: {error}"
    return f"bwrap does not work here: {done.stderr.strip()}" if done.returncode else None
