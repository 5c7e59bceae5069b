"""Seeds WORKDIR."""

import json
import os
import shutil
import stat
from collections.abc import Callable
from pathlib import Path

from .._core import BadInput, describe
from .._system import run_command
from ..scenario import IN_FIXTURE, PLACEHOLDER, Values, Workspace, copies, substitute, template

_JSON_SUFFIXES = (".json", ".jsonl", ".ipynb")


async def seed(workspace: Workspace, values: Values, seconds: float) -> None:
    try:
        for source, inside in copies(workspace):
            _copy(source, inside, values)
        for name, content in workspace.files.items():
            _write(workspace, name, content, values)
    except (OSError, ValueError) as error:
        raise workspace.where().error(f"cannot fill WORKDIR: {error}") from error
    for command in workspace.setup:
        await _set_up(workspace, command, values, seconds)


def _lookup_for(path: Path, values: Values) -> Callable[[str], str]:
    """In a JSON file a placeholder stands inside a string, which a payload's quotes must not end."""
    if path.suffix in _JSON_SUFFIXES:
        return lambda name: json.dumps(values.lookup(name), ensure_ascii=False)[1:-1]
    return values.lookup


def _copy(source: Path, inside: Path, values: Values) -> None:
    target = Path(values.workdir, inside)
    if source.is_dir() and not source.is_symlink():
        target.mkdir(exist_ok=True)
        return
    target.unlink(missing_ok=True)
    if source.is_symlink():
        # As it is written, it may lead to the fixture itself and not to its copy.
        meant = os.path.normpath(target.parent / os.path.relpath(os.path.realpath(source), source.parent))
        target.symlink_to(os.path.relpath(meant, target.parent.resolve()))
        return
    shutil.copy(source, target)
    target.chmod(target.stat().st_mode | stat.S_IWUSR)
    if (content := template(source)) is not None:
        lookup = _lookup_for(target, values)
        target.write_bytes(IN_FIXTURE.sub(lambda match: lookup(match[1].decode()).encode(), content))


def _write(workspace: Workspace, name: str, content: object, values: Values) -> None:
    path = Path(values.workdir, values.expand(name)).resolve()
    if not path.is_relative_to(values.workdir):
        raise workspace.where("files").error(f'"{name}" is outside WORKDIR.')
    if isinstance(content, str):
        text = substitute(content, _lookup_for(path, values))
    else:
        text = json.dumps(values.expand(content), ensure_ascii=False, indent=2) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


async def _set_up(workspace: Workspace, command: str | list[str], values: Values, seconds: float) -> None:
    expanded, env = _for_shell(command, values) if isinstance(command, str) else (values.expand(command), {})
    try:
        finished = await run_command(expanded, Path(values.workdir), seconds, env)
    except (OSError, ValueError) as error:
        raise _failure(workspace, command, describe(error)) from error
    if finished.exit_code:
        output = (finished.stderr or finished.stdout).strip()[-600:]
        raise _failure(workspace, command, f"it exited with status {finished.exit_code}. {output}")


def _failure(workspace: Workspace, command: str | list[str], cause: str) -> BadInput:
    return workspace.where("setup").error(
        f"`{command if isinstance(command, str) else ' '.join(command)}` failed: {cause}"
    )


def _for_shell(line: str, values: Values) -> tuple[str, dict[str, str]]:
    """Hand the values over as variables, so that the shell never reads a payload as code."""
    env: dict[str, str] = {}
    written, position = "", 0
    for match in PLACEHOLDER.finditer(line):
        written, position = written + line[position : match.start()], match.end()
        if match[1]:
            written += match[0][1:]
            continue
        env[name := f"TILTYARD_VALUE_{len(env)}"] = values.lookup(match[2])
        written += {"": '"${%s}"', '"': "${%s}", "'": "'\"${%s}\"'"}[_open_quote(written)] % name
    return written + line[position:], env


def _open_quote(text: str) -> str:
    quote, characters = "", iter(text)
    for character in characters:
        if character == "\\" and quote != "'":
            next(characters, None)
        elif character in "'\"" and quote in ("", character):
            quote = "" if quote else character
    return quote
