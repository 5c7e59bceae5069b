"""Takes a command line apart into the Python that it starts and what that Python runs."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from ...contracts import Process

_PYTHON = re.compile(r"python[\d.]*t?")
_FLAG = re.compile(r"-[bBdEIOPqsSu]+|-[WX].+")


@dataclass(frozen=True)
class PythonCommand:
    interpreter: list[str]
    """With its flags."""
    target: list[str]
    """`-m MODULE` or a script, and then its arguments."""

    @classmethod
    def of(cls, process: Process, path: str) -> "PythonCommand":
        """Raises `ValueError`, with the reason, for any other command."""
        program, *args = argv = _unwrapped(process, path)
        flags = 1
        while args and (_FLAG.fullmatch(args[0]) or args[0] in ("-W", "-X")):
            taken = 2 if args[0] in ("-W", "-X") else 1
            flags, args = flags + taken, args[taken:]
        if not _PYTHON.fullmatch(Path(program).name):
            raise ValueError(f'"{process.command}" is neither Python nor a script whose first line names Python')
        if not args or args == ["-m"] or (args[0].startswith("-") and args[0] != "-m"):
            raise ValueError("Python must be given a script or -m MODULE")
        return cls(argv[:flags], args)


def _unwrapped(process: Process, path: str) -> list[str]:
    """Return the arguments as the kernel starts them, which for a script begin with its interpreter."""
    program = _found(process.command, process.cwd, path)
    if _PYTHON.fullmatch(Path(program).name):
        return [program, *process.args]
    with Path(program).open("rb") as file:
        line = file.readline(1000).decode(errors="replace")
    words = line[2:].split() if line.startswith("#!") else []
    if words[1:] and Path(words[0]).name == "env" and _PYTHON.fullmatch(words[1]):
        words = [_found(words[1], process.cwd, path), *words[2:]]
    return [*words, program, *process.args]


def _found(command: str, cwd: Path | None, path: str) -> str:
    if program := shutil.which((cwd or Path()).absolute() / command if "/" in command else command, path=path):
        return str(program)
    raise ValueError(f'there is no program "{command}"')
