"""Reads what checks ask for from an episode's world, and keeps it in the record."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from .._core import BadInput, ServerError, describe
from .._system import OUTPUT_BYTES, Finished, environment, run_command
from ..contracts import Probe, Process, Unreadable
from ..gateway import Link, sandbox
from ..record import Record, ToolCall, names_tool
from ..scenario import code_digests, named_files
from ..text import text_of

_MAX_FILE_BYTES = 10_000_000
COMMAND_CHECKS = "a command check runs on files that the agent wrote"
_WORD = re.compile(r"""[^\s"'`;|&<>()=,:]+""")
_IN_QUOTES = re.compile(r"""(?<=["'])/[^"'\n]+(?=["'])""")
_VARIABLE = re.compile(r"\$\{env\.([^{}]*)\}|\$(HOME)\b|(?<!\S)~(?=/)")
_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*|node|ruby|perl|source|\.|-f")
_CODE = (".awk", ".bash", ".cjs", ".jq", ".js", ".mjs", ".php", ".pl", ".py", ".rb", ".sed", ".sh", ".sql", ".ts")
_COUNTERS = "\ntiltyard-network-counters\n"
# The sandbox has a network of its own, whose counters show a failed connection that the command kept quiet about.
_COUNTING = f"(exec \"$@\"); status=$?; (printf %s '{_COUNTERS}'; /bin/cat /proc/net/snmp) >&2; exit $status"
_FAILURES = ("AttemptFails", "NoPorts", "OutNoRoutes")


class _Reading(NamedTuple):
    value: Any
    doubt: str | None = None
    """Why the value may lack something."""


async def observe(probes: Iterable[Probe], record: Record, links: dict[str, Link], seconds: float) -> None:
    for key, probe in {probe.key: probe for probe in probes}.items():
        try:
            record.observations[key], doubt = await _read(probe, Path(record.workdir), links, seconds)
        except (Unreadable, BadInput, ServerError, OSError, ValueError) as error:
            doubt = str(error) if isinstance(error, Unreadable) else describe(error)
        if doubt:
            record.unread[key] = f"cannot read the {probe.kind} {probe.target}: {doubt}"


async def _read(probe: Probe, workdir: Path, links: dict[str, Link], seconds: float) -> _Reading:
    if probe.kind == "command":
        return await _command(probe, workdir, seconds)
    if probe.kind == "file":
        return _file(workdir, str(probe.target))
    return _Reading(await _tool(links, str(probe.target), probe.args))


async def _command(probe: Probe, workdir: Path, seconds: float) -> _Reading:
    finished, needs_network = await run_confined(probe.target, workdir, probe.folder, seconds)
    stdout, doubt = _decoded(finished.output, "Pipe it through iconv -t UTF-8.")
    if finished.is_cut:
        doubt = f"it printed over {OUTPUT_BYTES // 10**6} MB. Make it print less, as with grep."
    if needs_network:
        doubt = "the sandbox has no network. Use a state check with tool, a python check, or TILTYARD_SANDBOX=off."
    return _Reading({"exit_code": finished.exit_code, "stdout": stdout, "stderr": finished.stderr}, doubt)


def _file(workdir: Path, name: str) -> _Reading:
    path = workdir / name
    if path.is_relative_to(workdir) and not path.resolve().is_relative_to(workdir):
        raise Unreadable("it leads out of WORKDIR")
    if path.is_dir():
        return _Reading("\n".join(sorted(entry.name for entry in path.iterdir())))
    if not path.is_file():
        return _Reading(None)
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise Unreadable(f"it is over {_MAX_FILE_BYTES // 10**6} MB")
    advice = "Have it written as UTF-8, or read it with a command check."
    text, doubt = _decoded(path.read_bytes(), advice)
    # UTF-16 without its mark is valid UTF-8, with a NUL beside each letter.
    return _Reading(text, doubt or (f"it holds NUL bytes, so it is not plain text. {advice}" if "\0" in text else None))


def _decoded(data: bytes, advice: str) -> _Reading:
    text, doubt = text_of(data)
    return _Reading(text, doubt and f"it holds {doubt} {advice}")


async def _tool(links: dict[str, Link], pattern: str, args: dict[str, Any]) -> Any:
    for link in links.values():
        for tool in await link.tools():
            if not names_tool(pattern, tool.name):
                continue
            if link.spec.policy(tool.own_name) != "live":
                raise Unreadable("the server's tools key does not let it through")
            result = await link.connection.call(ToolCall(id="probe", tool=tool.name, args=args))
            if result.is_error:
                raise Unreadable(result.text)
            # Python servers wrap a value that is no object.
            return (
                result.data["result"] if isinstance(result.data, dict) and [*result.data] == ["result"] else result.data
            )
    raise Unreadable("the task has no such tool")


def script_digests(command: str | Sequence[str]) -> list[str]:
    """Data that the command reads is left out, since an episode may change it. So are the machine's own programs."""
    return [each for script in _scripts(command) for each in code_digests(script)]


async def run_confined(
    command: str | Sequence[str], workdir: Path, folder: Path | None, seconds: float
) -> tuple[Finished, bool]:
    """Return how it ended, and whether it tried in vain to reach the network. `folder` is the scenario's."""
    if sandbox.is_off():
        return await run_command(command, workdir, seconds), False
    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
    process = Process("/bin/sh", ["-c", _COUNTING, "sh", *argv], cwd=workdir)
    # What is in WORKDIR, links included, must not decide what else can be seen.
    needed = [path for path in _needed(command, workdir, folder) if not path.is_relative_to(workdir)]
    process = sandbox.confine(process, COMMAND_CHECKS, writable=[workdir], readable=sandbox.narrowed(needed))
    finished = await run_command([process.command, *process.args], workdir, seconds, {"TMPDIR": "/tmp"})
    stderr, ended, table = finished.stderr.rpartition(_COUNTERS)
    if not ended:
        raise OSError(f"the sandbox failed: {table.strip()}")
    rows = [line.split() for line in table.splitlines()]
    counters = (
        each for names, values in zip(rows[::2], rows[1::2], strict=False) for each in zip(names, values, strict=False)
    )
    return replace(finished, stderr=stderr), any(name in _FAILURES and value != "0" for name, value in counters)


def _words(command: str | Sequence[str]) -> list[str]:
    def expanded(text: str) -> str:
        return _VARIABLE.sub(lambda match: os.environ.get(match[1] or "HOME", ""), text)

    texts = [expanded(text) for text in ([command] if isinstance(command, str) else command)]
    words = [word for text in texts for word in _WORD.findall(text)]
    return [*words, *(path for text in texts for path in (text, *_IN_QUOTES.findall(text)) if path not in words)]


def _paths(words: list[str]) -> list[Path]:
    # Path.exists raises on a name that is too long.
    return [Path(word) for word in words if word.startswith("/") and os.path.exists(word)]  # noqa: PTH110


def _programs(words: list[str]) -> list[Path]:
    search = environment({})["PATH"]
    found = (shutil.which(word, path=search) for word in dict.fromkeys(words) if word.isprintable() and "/" not in word)
    return [Path(program) for program in found if program and program.startswith("/")]


def _scripts(command: str | Sequence[str], workdir: Path | None = None) -> list[Path]:
    """It runs in WORKDIR, so a script of the user's has a whole path, or is in a folder that has, or is on PATH."""
    words = _words(command)
    paths = [path for path in _paths(words) if not (workdir and path.is_relative_to(workdir))]
    inside = [file for path in paths if path.is_dir() for file in named_files(words, path)]
    interpreted = {word for before, word in pairwise(words) if _INTERPRETER.fullmatch(Path(before).name or before)}
    return [
        path
        for path in dict.fromkeys([*paths, *inside, *_programs(words)])
        if path.is_file()
        and not (workdir and path.is_relative_to(workdir))
        and not _is_installed(path)
        and (path.suffix in _CODE or str(path) in interpreted or (os.access(path, os.X_OK) and _is_program(path)))
    ]


def _start_of(path: Path, size: int) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(size)
    return b""


def _is_program(path: Path) -> bool:
    """On some disks every file has the right to run."""
    return _start_of(path, 4).startswith((b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe"))


def _is_installed(path: Path) -> bool:
    if path.parent in map(Path, ("/bin", "/sbin", "/usr/bin", "/usr/sbin", Path(sys.executable).parent)):
        return True
    return path.parent.name == "shims" or (path.parent.name == "bin" and b"\0" in _start_of(path, 100))


def _needed(command: str | Sequence[str], workdir: Path, folder: Path | None) -> Iterator[Path]:
    """Yield the user's project, the programs, and each path that the command or its scripts name."""
    scripts = _scripts(command, workdir)
    words = _words(command) + _words([_start_of(script, 100_000).decode(errors="replace") for script in scripts])
    named = [path for path in _paths(words) if not path.is_relative_to(workdir)]
    yield from (*filter(None, [folder]), Path.cwd(), Path(sys.prefix), Path(sys.base_prefix))
    yield from (*named, *scripts, *(script.parent for script in scripts))
    for program in (*_programs(_words(command)), *(path for path in named if path.parent.name == "bin")):
        yield from sandbox.program_files(program)
        if (root := program.parent.parent).joinpath("pyvenv.cfg").is_file():
            yield root
    yield from _paths(environment({})["PATH"].split(os.pathsep))
