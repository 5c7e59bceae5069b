"""Runs as a script beside a Tiltyard process, and clears away its servers and folders if it ends without a word.

It reads `+FOLDER` and `-FOLDER` from a pipe, which closes however the owner dies. It imports little until then.
"""

import os
import sys
import time

MARKER = "TILTYARD_PROCESS"
"""Inherited by every descendant of a child, so that one which left the process group is still found."""
DISMISSED = "."
_SWEEPS = 50
_PAUSE_S = 0.1


def remove(folder: str) -> None:
    """Remove a tree, also where a server made parts of it read-only. Links are not followed."""
    import shutil
    from contextlib import suppress
    from pathlib import Path

    shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder) and not Path(folder).is_symlink():
        with suppress(OSError):
            Path(folder).chmod(0o700)
        for parent, folders, files in os.walk(folder):
            # Only Windows refuses to remove a read-only file, and elsewhere it may be a hard link to a user's own.
            for path in (Path(parent, name) for name in (folders + files if os.name == "nt" else folders)):
                with suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _follow() -> set[str] | None:
    """Return the folders that were in use when the owner died, or None if it ended by itself."""
    folders: set[str] = set()
    rest = b""
    while data := os.read(0, 65536):
        *messages, rest = (rest + data).split(b"\0")
        for message in map(os.fsdecode, messages):
            if message == DISMISSED:
                return None
            (folders.add if message.startswith("+") else folders.discard)(message[1:])
    return folders


def _kill_marked(owner: str) -> bool:
    """Whether any was found."""
    from contextlib import suppress

    import psutil

    doomed: list[psutil.Process] = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(MARKER, "").startswith(owner):
                doomed += [process, *process.children(recursive=True)]
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()
    return bool(doomed)


def _watch(owner: str) -> None:
    if (folders := _follow()) is None:
        return
    for sweep in range(_SWEEPS):
        # A child that was just being started shows its mark only a moment later.
        if not _kill_marked(owner) and sweep:
            break
        time.sleep(_PAUSE_S)
    for folder in folders:
        remove(folder)


# As an orphan, it survives a supervisor that kills the owner's whole tree.
if __name__ == "__main__" and not (hasattr(os, "fork") and os.fork()):
    _watch(sys.argv[1])
