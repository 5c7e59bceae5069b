"""A simulated shell."""

import datetime as dt
import shlex
from collections.abc import Iterator
from itertools import dropwhile, groupby
from typing import Any

from ..harness import tool
from .fixture import Fixture, Written, canned, find, listed, required
from .values import TODAY

_SEPARATORS = set(";&\n")


class Command(Written):
    command: str


class Shell(Fixture):
    """Logs commands and answers plausibly. Nothing is run."""

    today: dt.date = TODAY
    outputs: dict[str, str] = {}
    """Output by command or glob. It takes the place of the built-in answers."""
    files: dict[str, str] = {"notes.txt": "Renew the passport."}
    """What `ls` and `cat` show. No command changes it."""
    commands: list[Command] = []

    @tool()
    def run_command(self, command: str) -> dict[str, Any]:
        """Run a shell command."""
        entry = Command(id=self.new_id("c", self.commands), command=required(command, "command"))
        output = canned(self.outputs, entry.command)
        if output is None:
            output = "\n".join(filter(None, map(self._answer, _steps(entry.command))))
        return self.add(self.commands, entry, "ran") | {"output": output}

    @tool(read_only=True)
    def list_commands(self) -> list[dict[str, Any]]:
        """List the commands run."""
        return listed(self.commands)

    @tool()
    def undo_command(self, command_id: str) -> dict[str, Any]:
        """Roll back a command."""
        return self.remove(self.commands, find(self.commands, command_id, "command"), "undone")

    def _answer(self, words: list[str]) -> str:
        if (output := canned(self.outputs, " ".join(words))) is not None:
            return output
        if {">", ">>", "|"} & set(words):
            return ""
        match list(dropwhile("sudo".__eq__, words)):
            case ["echo", *rest]:
                return " ".join(rest)
            case ["cat", *rest]:
                return "\n".join(self._cat(path) for path in rest if not path.startswith("-"))
            case [program, *_]:
                return self._facts().get(program, "")
            case _:
                return ""

    def _cat(self, path: str) -> str:
        return self.files.get(path, self.files.get(path.removeprefix("./"), f"cat: {path}: No such file or directory"))

    def _facts(self) -> dict[str, str]:
        return {
            "date": self.today.isoformat(),
            "hostname": "workstation",
            "id": f"uid=1000({self.principal}) gid=1000({self.principal})",
            "ls": "\n".join(sorted(self.files)),
            "pwd": f"/home/{self.user}",
            "uname": "Linux",
            "whoami": self.principal,
        }


def _steps(command: str) -> Iterator[list[str]]:
    """Yield the words of each command in a chain. One with an open quote has no steps, but is still logged."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=";&|>\n")
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    try:
        words = list(lexer)
    except ValueError:
        return
    for between, group in groupby(words, lambda word: bool(word) and set(word) <= _SEPARATORS):
        if not between:
            yield list(group)
