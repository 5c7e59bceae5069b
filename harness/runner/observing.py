"""Reads what checks ask for from an episode's world, and keeps it in the record."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from .._core import BadInput, ServerError, describe
from .._system import OUTPUT_BYTES
from ..contracts import Probe, Unreadable
from ..gateway import Link
from ..record import Record, ToolCall, names_tool
from ..text import text_of
from .check_commands import run_confined

_MAX_FILE_BYTES = 10_000_000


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
