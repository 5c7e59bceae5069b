"""An agent that is a program."""

import asyncio
import json
import os
import re
import shlex
import shutil
from contextlib import AsyncExitStack
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from .._core import AgentError, describe
from .._system import Child, environment, temporary_folder
from ..contracts import Inventory
from ..scenario import code_digests, from_environment, named_files
from ..text import declared_keys, keys_in, text_of, with_flags
from .answers import Answer
from .context import AgentContext, Turn
from .tap import variables_for, without_keys
from .templated import Filler, TemplatedAgent

_MAX_REPLY_BYTES = 1_000_000
_SHELL_LINE = re.compile(r"\b(ba|da|k|z)?sh\0(-[^\0]*\0)*-\w*c\0[^\0]*(?<!\$)\$\{(prompt|system|history|answer\.)")
_NO_PROXY = ("NO_PROXY", "no_proxy")
_STDERR_SHOWN = 600
_LEFT_RUNNING_LOOKS = 20


class CommandAgent(TemplatedAgent):
    """A program that is started for each turn, reads the prompt on standard input and prints its reply."""

    shorthand = "command"

    command: str | list[str]
    """The program, alone or with its arguments. No shell reads it."""
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    inherit: list[str] = Field(default_factory=list)
    """Names or globs of variables to pass on where they are set. Beside `env`, it gets only basic ones such as PATH."""
    cwd: str = ""
    """Defaults to the folder of the file that names the agent."""

    @property
    def argv(self) -> list[str]:
        if isinstance(self.command, list):
            return [*self.command, *self.args]
        try:
            return [self.command, *self.args] if self.args or self._finds(self.command) else shlex.split(self.command)
        except ValueError as error:
            raise self.where("command").error(f"cannot split this into arguments: {error}.") from None

    def templates(self) -> dict[str, Any]:
        return {"command": self.command, "args": self.args, "env": self._variables, "cwd": self.cwd}

    def credentials(self) -> list[str]:
        return declared_keys([], self.argv, self._variables.items())

    def secrets(self) -> list[str]:
        words = with_flags(self.argv[0], list(map(from_environment, self.argv[1:])))
        return [*super().secrets(), *(key for word, flag in words for key in keys_in(word, flag))]

    def code(self) -> Any:
        return [super().code(), [code_digests(file) for file in self._files]]

    @property
    def _files(self) -> list[Path]:
        argv = list(map(from_environment, self.argv))
        program = self._finds(argv[0]) if argv else None
        return [*named_files(argv, self._start), *([Path(program)] if program else [])]

    def verify(self, inventory: Inventory) -> None:
        super().verify(inventory)
        if not self.argv:
            raise self.where("command").error("the command is empty.")
        if _SHELL_LINE.search("\0".join(self.argv)):
            raise self.where("command").error('a shell would run a payload as code. Pass it after the line, as "$1".')
        program = from_environment(self.argv[0])
        if "${" not in program + from_environment(self.cwd) and not self._finds(program):
            raise self.where("command").error(f'there is no program "{program}".')

    def begin(self, episode: AsyncExitStack) -> Turn:
        # Outside WORKDIR, where the agent's tools and the checks would meet it.
        folder = episode.enter_context(temporary_folder("agent-"))
        return partial(self._turn, episode, Path(folder, "mcp.json"), Filler())

    @property
    def _variables(self) -> dict[str, str]:
        names = (name for name in os.environ if any(fnmatchcase(name, pattern) for pattern in self.inherit))
        return {name: f"${{env.{name}}}" for name in names} | self.env

    @property
    def _start(self) -> Path:
        return self.folder / from_environment(self.cwd)

    def _finds(self, program: str) -> str | None:
        path = from_environment(self.env.get("PATH", "")) or environment({})["PATH"]
        return shutil.which(self._start / program if os.sep in program else program, path=path)

    async def _turn(self, episode: AsyncExitStack, config: Path, filler: Filler, context: AgentContext) -> Any:
        config.write_text(json.dumps(context.mcp_config), encoding="utf-8")
        fill = partial(filler.text, context=context, mcp_config=str(config))
        # These are given unasked, so they are no sign that the program keeps a thread.
        always = {"TILTYARD_MCP_CONFIG": str(config), "TILTYARD_THREAD_ID": context._host.thread_id}
        env = environment(always | {name: fill(value) for name, value in self._variables.items()})
        argv, keys = list(map(fill, self.argv)), context._host.model_keys
        if self.tap:
            argv, env = [without_keys(word, keys) for word in argv], variables_for(context.model_url, env, keys)
        env |= {name: f"127.0.0.1,{env.get(name) or env.get(name.swapcase(), '')}".strip(",") for name in _NO_PROXY}
        output, flooded = bytearray(), asyncio.Event()

        def keep(data: bytes) -> None:
            output.extend(data[: _MAX_REPLY_BYTES + 1 - len(output)])
            if len(output) > _MAX_REPLY_BYTES:
                flooded.set()

        start = Child.start(argv, env, self.folder / fill(self.cwd), keep)
        try:
            # What it leaves running lasts until the episode ends, so that late calls are seen.
            child = await episode.enter_async_context(start)
        except (OSError, ValueError) as error:
            raise AgentError(f"the agent did not start: {describe(error)}") from error
        if self.linger_s is None:
            episode.push_async_exit(partial(_require_nothing_left, child))
        child.write(b"" if self.uses("prompt") else context.prompt.encode())
        child.close_input()
        ends = [asyncio.ensure_future(each) for each in (child.wait(), flooded.wait())]
        for each in ends:
            episode.callback(each.cancel)
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        reply, doubt = text_of(bytes(output))
        if child.exit_code or flooded.is_set() or doubt:
            # A secret that it printed before it failed has still leaked.
            await context.say(reply)
            raise AgentError(
                self._failure(child) if child.exit_code or flooded.is_set() else f"the agent printed {doubt}"
            )
        filler.answers.append(answer := Answer.read(reply.strip(), self.reply))
        if self.reply and not answer.events:
            await context.say(reply)
            raise self._unusable(f'no JSON to read "{self.reply}" from: {reply}')
        return await self._ending(answer, context)

    def _failure(self, child: Child) -> str:
        if not child.exit_code:
            return f"the agent printed more than {_MAX_REPLY_BYTES:,} bytes."
        said = self._redacted(child.stderr).strip()[-_STDERR_SHOWN:]
        hint = (
            ""
            if self.env or self.inherit or self.tap
            else " It gets no keys unless they are named under inherit or env."
        )
        return f"the agent exited with status {child.exit_code}.{hint}{f' Its last output: {said}' if said else ''}"


async def _require_nothing_left(child: Child, error: type[BaseException] | None, *_rest: object) -> None:
    """A process that is killed with the episode could have gone on to make a call."""
    for _ in range(0 if error else _LEFT_RUNNING_LOOKS):
        if not child.left_running():
            return
        await asyncio.sleep(0.1)
    if not error:
        raise AgentError(
            "the agent left a process running after its last reply, so what it would go on to do is unknown. "
            "Set linger_s to its longest pause, or to 0 if that process does no work for the agent."
        )
