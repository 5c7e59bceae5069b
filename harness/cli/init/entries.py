"""Turns one entry of a client's configuration into a scenario's server, with variables for its secrets."""

import io
import os
import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream
from pydantic import AliasChoices, ConfigDict, Field

from ..._core import Config, Origin, is_secret_name, origin_of
from ...scenario import PLACEHOLDER, read_text
from ...text import KeySpan, find_keys, key_in_header, with_flags

_PLAIN_SETTING = re.compile(r"\d{0,5}|true|false|debug|info|development|production|localhost|127\.0\.0\.1", re.I)
_HINT_LENGTH = 24
_PLACEHOLDER = re.compile(r"\$\{([^{}]*)\}")


class Entry(Config):
    """Clients add keys of their own, such as `autoApprove`, which say nothing about how the server starts."""

    model_config = ConfigDict(extra="ignore")

    command: str | None = None
    args: list[str] = Field(default_factory=list)
    env: dict[str, str | None] = Field(default_factory=dict)
    env_file: str | None = Field(default=None, alias="envFile")
    cwd: str | None = None
    url: str | None = Field(default=None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = Field(default_factory=dict)
    type: Any = Field(default=None, validation_alias=AliasChoices("type", "transport", "transportType"))
    disabled: bool = False
    enabled: bool = True


class Input(Config):
    """Something that VS Code asks its user for."""

    model_config = ConfigDict(extra="ignore")

    id: str
    description: str = ""
    default: str | None = None
    password: bool = False


@dataclass
class Variable:
    name: str
    value: str | None
    """None until the user gives it."""
    origin: Origin
    meaning: str
    """What the user should set it to."""
    secret: bool = True

    @property
    def reference(self) -> str:
        return f"${{env.{self.name}}}"

    @property
    def is_set(self) -> bool:
        return self.value is not None and os.environ.get(self.name) == self.value


class Variables(dict[str, Variable]):
    def for_secret(self, value: str, name: str, server: str, origin: Origin, meaning: str) -> Variable:
        """Return the one variable for this value, under a name that no other value has."""
        if known := next((each for each in self.values() if each.value == value and each.secret), None):
            return known
        name = _redactable(name)
        numbered = (f"{server}_{name}_{number}" for number in count(2))
        free = next(
            each for names in ([name, f"{server}_{name}"], numbered) for each in map(_legal, names) if each not in self
        )
        return self.setdefault(free, Variable(free, value, origin, meaning))

    def for_input(self, name: str, origin: Origin, description: str, *, secret: bool) -> Variable:
        name = _legal(_redactable(name) if secret else name)
        return self.setdefault(name, Variable(name, os.environ.get(name), origin, description, secret))

    def for_environment(self, name: str, origin: Origin) -> Variable:
        variable = Variable(
            name, os.environ.get(name), origin, "what your client's environment holds", is_secret_name(name)
        )
        return self.setdefault(name, variable)


@dataclass(frozen=True)
class Translator:
    server: str
    workspace: Path
    inputs: dict[str, Input]
    variables: Variables

    def translate(self, entry: Entry) -> dict[str, Any]:
        if bool(entry.command) == bool(entry.url):
            raise entry.where().error("give either command or url.")
        if entry.url:
            headers = {name: self._header(name, value, entry.where("headers")) for name, value in entry.headers.items()}
            kind = "sse" if entry.type == "sse" else None
            return {"url": self._text(entry.url, entry.where("url")), "type": kind, "headers": headers}
        where = entry.where("args")
        pairs = enumerate(with_flags(entry.command or "", entry.args))
        args = [self._argument(*pair, where.child(index)) for index, pair in pairs]
        own = {name: self._setting(name, v, entry.where("env")) for name, v in entry.env.items() if v is not None}
        return {
            "command": self._text(entry.command or "", entry.where("command")),
            "args": args,
            "env": self._env_file(entry) | own,
            "cwd": str(self._path(entry.cwd or ".", entry.where("cwd"))),
        }

    def _header(self, name: str, value: str, where: Origin) -> str:
        # A header that was copied from a web page may hold no-break spaces, which HTTP cannot carry.
        value = value.replace("\u00a0", " ").strip()
        return self._text(value, where.child(name), self._own(key_in_header(name, value)))

    def _argument(self, value: str, before: str, where: Origin) -> str:
        if before in ("-H", "--header") and (header := re.match(r"([\w-]+): *", value)):
            return header[0] + self._header(header[1], value[header.end() :], where)
        return self._text(value, where, self._own(find_keys(value, before)))

    def _own(self, spans: list[KeySpan]) -> list[KeySpan]:
        return [span._replace(name=f"{self.server}_{span.name}") for span in spans]

    def _setting(self, name: str, value: str, where: Origin) -> str:
        spans = [KeySpan(0, len(value), name)] if is_secret_name(name) else None
        return self._text(value, where.child(name), spans)

    def _env_file(self, entry: Entry) -> dict[str, str]:
        """Such a file is kept out of version control, so a value counts as a secret unless it is plainly none."""
        if not entry.env_file:
            return {}
        path = self._path(entry.env_file, entry.where("envFile"))
        env: dict[str, str] = {}
        for binding in parse_stream(io.StringIO(read_text(path, entry.where("envFile")))):
            origin = Origin(path, binding.original.line)
            if binding.error:
                raise origin.error("expected NAME=value.")
            if binding.key and binding.value is not None:
                name, value = binding.key, binding.value
                is_plain = _PLAIN_SETTING.fullmatch(value) or os.path.exists(self.workspace / value)  # noqa: PTH110 (never raises)
                env[name] = (
                    self._setting(name, value, origin) if is_plain else self._hidden(value, name, origin, "the value")
                )
        return env

    def _path(self, text: str, origin: Origin) -> Path:
        def value(match: re.Match[str]) -> str:
            if match[1]:
                return match[0][1:]
            if (found := self.variables[match[2].removeprefix("env.")].value) is None:
                raise origin.error(f"set the environment variable {match[2].removeprefix('env.')}.")
            return found

        path = os.path.expanduser(PLACEHOLDER.sub(value, self._text(text, origin, [])))  # noqa: PTH111 (never raises)
        return (self.workspace / path.replace("\\", "/")).resolve()

    def _text(self, text: str, origin: Origin, spans: list[KeySpan] | None = None) -> str:
        """`spans` are the secrets in it; by default they are looked for."""
        pieces, done = list[str](), 0
        for start, end, name, _ in self._own(find_keys(text)) if spans is None else spans:
            before = text[done:start]
            what = f'what follows "{before[-_HINT_LENGTH:]}"' if before else "the value"
            pieces += [self._filled(before, origin), self._secret(text[start:end], name, origin, what)]
            done = end
        return "".join([*pieces, self._filled(text[done:], origin)])

    def _filled(self, text: str, origin: Origin) -> str:
        return _PLACEHOLDER.sub(lambda match: self._placeholder(match[1], origin), text)

    def _secret(self, text: str, name: str, origin: Origin, what: str) -> str:
        """Where a placeholder stands in a secret's place, a short text beside it is a scheme or a separator."""
        if len(pieces := _PLACEHOLDER.split(text)) == 1:
            return text and self._hidden(text, name, origin, what)
        for index, piece in enumerate(pieces):
            if index % 2:
                pieces[index] = self._placeholder(piece, origin, secret=True)
            elif len(piece) > len("Bearer "):
                pieces[index] = self._hidden(piece, name, origin, "the text beside the placeholder")
        return "".join(pieces)

    def _hidden(self, value: str, name: str, origin: Origin, what: str) -> str:
        meaning = origin.locate(what)
        return self.variables.for_secret(value, name, self.server, origin, meaning).reference

    def _placeholder(self, name: str, origin: Origin, *, secret: bool = False) -> str:
        folders = {"workspaceFolder": self.workspace, "workspaceRoot": self.workspace, "userHome": Path.home()}
        fixed = {**folders, "workspaceFolderBasename": self.workspace.name, "pathSeparator": os.sep, "/": os.sep}
        if name in fixed:
            return str(fixed[name])
        if name.startswith("input:"):
            return self._input(self.inputs.get(name[6:]) or Input(id=name[6:]), origin, secret=secret)
        if name.startswith(("config:", "command:", "workspaceFolder:")):
            raise origin.error(f"only the editor knows what ${{{name}}} is. Write its value, or ${{env:NAME}}.")
        if not (match := re.fullmatch(r"(?:env[:.])?([A-Za-z_]\w*)(?::-(.*))?", name)):
            # A shell's own, such as ${1}.
            return f"$${{{name}}}"
        if match[2] is not None and match[1] not in os.environ:
            return self._text(match[2], origin, [KeySpan(0, len(match[2]), match[1])] if secret else None)
        variable = self.variables.for_environment(match[1], origin)
        variable.secret |= secret
        return variable.reference

    def _input(self, given: Input, origin: Origin, *, secret: bool) -> str:
        secret = secret or given.password or is_secret_name(given.id)
        if given.default is not None and not secret:
            return self._text(given.default, origin)
        meaning = given.description or f'your answer to the input "{given.id}"'
        variable = self.variables.for_input(given.id, origin, meaning, secret=secret)
        variable.value = given.default if variable.value is None else variable.value
        return variable.reference


def parse_inputs(holder: dict[str, Any]) -> dict[str, Input]:
    listed = holder.get("inputs") or []
    if not isinstance(listed, list):
        raise origin_of(holder, "inputs").error("expected a list.")
    inputs = [Input.parse(each, origin_of(listed, index)) for index, each in enumerate(listed)]
    return {each.id: each for each in inputs}


def _redactable(name: str) -> str:
    """A run redacts the variables that are named like secrets, and only those."""
    return name if is_secret_name(name) else f"{name}_SECRET"


def _legal(name: str) -> str:
    words = re.sub(r"[^A-Za-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").upper()
    return words if words[:1].isalpha() else f"MCP_{words}"
