"""Runs as a script beside a Tiltyard process, and clears away its servers and folders if it ends without a word.

It reads `+FOLDER` and `-FOLDER` from a pipe, which closes however the owner dies. It imports psutil only then.
"""

import os
import shutil
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

MARKER = "TILTYARD_PROCESS"
"""Inherited by every descendant of a child, so that one which left the process group is still found."""
DISMISSED = "."
_SWEEPS = 50
_PAUSE_S = 0.1


def remove(folder: str) -> None:
    """Remove a tree, also where a server made parts of it read-only. Links are not followed."""
    with suppress(OSError):
        Path(folder).rmdir()
        return
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder) and not Path(folder).is_symlink():
        with suppress(OSError):
            Path(folder).chmod(0o700)
        # Files keep their modes, since one may be a hard link to a user's own.
        for path in (Path(parent, name) for parent, folders, _ in os.walk(folder) for name in folders):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def marked(start: str) -> list["Process"]:
    """Return the processes whose mark starts so."""
    import psutil

    found: list[Process] = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(MARKER, "").startswith(start):
                found.append(process)
    return found


def kill(processes: Iterable["Process"]) -> bool:
    """Kill them with their descendants, and return whether there were any."""
    import psutil

    doomed = list(processes)
    for process in tuple(doomed):
        with suppress(psutil.Error):
            doomed += process.children(recursive=True)
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()
    return bool(doomed)


def _watch(owner: str) -> None:
    folders, rest = set[str](), b""
    while data := os.read(0, 65536):
        *messages, rest = (rest + data).split(b"\0")
        for message in map(os.fsdecode, messages):
            if message == DISMISSED:
                return
            (folders.add if message.startswith("+") else folders.discard)(message[1:])
        # Waking this process for each message would cost the owner more than making the folder does.
        time.sleep(_PAUSE_S / 10)
    for sweep in range(_SWEEPS):
        # A child that was just being started shows its mark only a moment later.
        if not kill(marked(owner)) and sweep:
            break
        time.sleep(_PAUSE_S)
    for folder in folders:
        remove(folder)


# As an orphan, it survives a supervisor that kills the owner's whole tree.
if __name__ == "__main__" and not os.fork():
    _watch(sys.argv[1])
