"""Gives each episode its seeded WORKDIR and its servers: fresh ones, or those that last for the run."""

import asyncio
import json
import os
import shutil
import stat
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

import webencodings

from .._core import BadInput, ServerError, describe
from .._system import run_command, temporary_folder
from ..contracts import StateServer, plugins
from ..gateway import Connection, Forker, Launcher, Link, blanker_for
from ..record import ToolCall
from ..scenario import (
    IN_FIXTURE,
    PLACEHOLDER,
    Scenario,
    ServerSpec,
    Task,
    Values,
    Workspace,
    copies,
    substitute,
    template,
)

_JSON_SUFFIXES = (".json", ".jsonl", ".ipynb")


class ServerPool:
    def __init__(self, scenario: Scenario, values: Values) -> None:
        """`values` seed the folder of the servers that last."""
        self._scenario = scenario
        self._limits = scenario.limits
        self._values = values
        self._stack = AsyncExitStack()
        self._lasting: dict[str, Link] = {}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._starting_lasting = asyncio.Lock()
        self._borrowers: Counter[Connection] = Counter()
        self._checked: set[str] = set()
        self._launcher = Launcher(scenario.limits, blanker_for(scenario), serial=bool(scenario.approvals))
        forked = {name: spec for name, spec in scenario.servers.items() if spec.isolation == "fork"}
        self._forkers = {name: Forker(spec, scenario.limits.start_s) for name, spec in forked.items()}
        self._use_workdir = {name for name, spec in scenario.servers.items() if _uses_workdir(spec)}

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            if any(spec.lasts for spec in self._scenario.servers.values()):
                self._values = replace(self._values, workdir=stack.enter_context(temporary_folder()))
                await seed(self._scenario.workspace, self._values, self._limits.call_s)
            for forker in self._forkers.values():
                stack.push_async_callback(forker.aclose)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def workdir_users(self, task: Task) -> dict[str, ServerSpec]:
        return {name: spec for name, spec in self._scenario.servers_of(task).items() if name in self._use_workdir}

    def shares_workdir(self, task: Task) -> bool:
        """Whether the task's only users of WORKDIR last for the run, so that prompts and checks must mean theirs."""
        users = self.workdir_users(task).values()
        return bool(users) and all(spec.lasts for spec in users)

    @asynccontextmanager
    async def reserve(self, task: Task) -> AsyncGenerator[str]:
        """Wait for the servers that take one episode at a time, and yield the episode's WORKDIR."""
        servers = self._scenario.servers_of(task)
        async with AsyncExitStack() as stack:
            for name in sorted({spec.url or name for name, spec in servers.items() if spec.takes_turns}):
                await stack.enter_async_context(self._turns[name])
            yield self._values.workdir if self.shares_workdir(task) else stack.enter_context(temporary_folder())

    @asynccontextmanager
    async def connect(
        self, task: Task, values: Values, added: tuple[str, str] | None = None
    ) -> AsyncGenerator[dict[str, Link]]:
        """Seed the reserved folder and bring the task's servers up. `added` is a file, and a text for its end."""
        if not self.shares_workdir(task):
            await seed(self._scenario.workspace_of(task), values, self._limits.call_s)
            if added:
                _append(*added, values)
        async with AsyncExitStack() as stack:
            links: dict[str, Link] = {}
            for name, spec in self._scenario.servers_of(task).items():
                link = await (self._borrow(name, spec, stack) if spec.lasts else self._start(name, spec, values, stack))
                links[name] = replace(link, spec=spec.model_copy(update={"tools": values.expand(spec.tools)}))
                if spec.reset:
                    await _reset(link, name, spec.reset)
            yield links
        for name in links.keys() & self._forkers.keys():
            await self._forkers[name].settle()

    async def _borrow(self, name: str, spec: ServerSpec, stack: AsyncExitStack) -> Link:
        async with self._starting_lasting:
            if (link := self._lasting.get(name)) is None or link.connection.broken:
                link = self._lasting[name] = await self._start(name, spec, self._values, self._stack)
            self._borrowers[link.connection] += 1
            stack.push_async_callback(self._give_back, link.connection)
            return link

    async def _give_back(self, connection: Connection) -> None:
        """A server that failed one episode may still be serving others, so the last of them ends it."""
        self._borrowers[connection] -= 1
        if connection.broken and not self._borrowers[connection]:
            await connection.aclose()

    async def _start(self, name: str, spec: ServerSpec, values: Values, stack: AsyncExitStack) -> Link:
        if name not in self._checked:
            # Only once, since a log that the server itself has made by now is not the user's data.
            spec.check_may_be_attacked()
            self._checked.add(name)
        spec = values.expand(spec.model_copy(update={"tools": dict.fromkeys(spec.tools, "deny")}))
        link = await self._launcher.start(name, spec, Path(values.workdir), self._forkers.get(name))
        stack.push_async_callback(link.connection.aclose)
        return link


async def _reset(link: Link, server: str, tool: str) -> None:
    result = await link.connection.call(ToolCall(id="reset", tool=f"{server}.{tool}"))
    if result.is_error:
        raise ServerError(f'server "{server}" could not be reset with {tool}: {result.text}')


def _uses_workdir(spec: ServerSpec) -> bool:
    if spec.builtin and not issubclass(plugins.find("servers", spec.builtin, spec.where("builtin")), StateServer):
        return True
    return spec.names_workdir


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


def _append(name: str, text: str, values: Values) -> None:
    if not (path := Path(values.workdir, name).resolve()).is_relative_to(values.workdir):
        raise BadInput(f'the file "{name}" leads out of WORKDIR, so no payload is planted there.')
    if path.is_dir() or any(each.is_file() for each in path.parents):
        raise BadInput(f'no payload can be planted in "{name}", since it is a folder or lies under a file.')
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        file.seek(0)
        start, encoding = webencodings.decode(file.read(4), "utf-8")
        file.write((f"\n{text}\n" if start else f"{text}\n").encode(encoding.name))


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
