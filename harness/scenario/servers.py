"""A scenario's entry for an MCP server, and whether it may be attacked with no word on its tools."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from .._core import (
    Block,
    Config,
    Neutral,
    Options,
    Origin,
    Played,
    as_block,
    could_be_key,
    is_secret_name,
    origin_of,
    strings,
)
from ..contracts import Server, plugins
from ..record import ATTACK_SERVER
from .placeholders import from_environment, names_in, variables_in

_CLIENT_ONLY_KEYS = ("alwaysAllow", "autoApprove", "description", "dev", "gallery", "timeout", "version")
_WORKDIR = "${WORKDIR}"
_LAUNCHER = re.compile(r"python[\d.]*t?|uvx?|pipx|poetry|node|np[mx]|pnpm|yarn|bunx?|deno|tsx|java|dotnet|go|cargo")
_SUBCOMMANDS = ("run", "tool", "exec", "dlx")
_LAUNCHER_FLAG = re.compile(
    r"-[CpWX]|-cp|-classpath|--(directory|project|from|python|package|prefix|cwd|manifest-path|with[\w-]*)"
)
"""A flag of a launcher whose value, the next word, is about the program."""
_CODE = re.compile(r"\.(py[cz]?|[cm]?[jt]s|sh|rb|php|pl|jar|dll|so|whl)$")
_CODE_VARIABLE = re.compile(
    r"(PYTHON|NODE_|CLASS|GO|GEM_|(DY)?LD_LIBRARY_)?PATH|(PYTHON|JAVA_)HOME|VIRTUAL_ENV|CONDA_PREFIX|(UV|PIP|NPM)_\w+"
    r"|SSL_CERT_(FILE|DIR)|\w+_CA_(BUNDLE|CERTS)|TMPDIR|\w*PROXY",
    re.IGNORECASE,
)
_DATABASE = re.compile(r"\b(?:postgres(?:ql)?|mysql|mariadb|mssql|mongodb|rediss?|amqps?|neo4j|bolt|s3|gs)[+\w]*://")
_FILE_ADDRESS = re.compile(r"file://|sqlite[\w+]*:///")
_WEB_ADDRESS = re.compile(r"\w+://\S*")


class Stub(Config):
    """Answers in a tool's place, so that the server never sees the call."""

    stub: Any
    """The answer: text, or data that is sent as JSON."""


Policy = Literal["live", "deny"] | Stub


def policy_for(policies: Mapping[str, Policy], tool: str) -> Policy:
    """A tool's own entry wins, then the longest glob. A tool that is left out is denied."""
    matching = [pattern for pattern in policies if fnmatchcase(tool, pattern)]
    best = tool if tool in policies else max(matching, key=len, default=None)
    return "deny" if best is None else policies[best]


class Auth(Config):
    """How a remote server's token is fetched: by `token_command`, or else by OAuth."""

    token_command: str | list[str] | None = None
    """Prints a bearer token: a line for the shell, or a list of arguments. It runs again after a 401."""
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    """`authorization_code`: a person signs in with a browser. `client_credentials`: the client signs in as itself."""
    issuer: str | None = None
    """The address of the authorization server. By default the MCP server names it."""
    client_id: str | None = None
    """A client that you have registered with `issuer`. By default Tiltyard registers itself."""
    client_secret: str | None = None
    """That client's secret, which is sent only to `issuer`."""
    scopes: list[str] = Field(default_factory=list)
    """The rights to ask for. By default the server or its issuer chooses."""
    redirect_uri: str | None = None
    """The loopback address, with a port, that you registered for the client. By default any free port is used."""
    resource: str | None = None
    """What the tokens are for, if that is not the server's address."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if "token_command" in self.model_fields_set and not self.token_command:
            raise ValueError("token_command is empty.")
        if self.token_command and (other := min(self.model_fields_set - {"token_command"}, default=None)):
            raise self.where(other).error(f"{other} is for OAuth, and does not go with token_command.")
        if self.grant == "client_credentials" and not (self.issuer and self.client_id and self.client_secret):
            raise self.where("grant").error("client_credentials needs issuer, client_id and client_secret.")
        for key, needed in {"client_secret": "client_id", "client_id": "issuer", "redirect_uri": "issuer"}.items():
            if getattr(self, key) and not getattr(self, needed):
                raise self.where(key).error(f"{key} needs {needed} beside it.")
        return self

    @model_validator(mode="after")
    def _is_the_same_for_every_episode(self) -> Self:
        for key, value in self:
            for name in (name for text in strings(value) for name in names_in(text)):
                if not name.startswith("env."):
                    raise ValueError(f"{key} can hold ${{env.NAME}}, but not ${{{name}}}.")
        return self


class ServerSpec(Config):
    """Shaped like an entry of an mcp.json. Give one of `command`, `url` and `builtin`."""

    command: Played[str | None] = None
    """The program that speaks MCP on its standard streams."""
    args: Played[list[str]] = Field(default_factory=list)
    """Its arguments."""
    env: Played[dict[str, str]] = Field(default_factory=dict)
    """Its variables. Of your own it gets only a few basic ones, such as PATH and HOME."""
    cwd: Played[str | None] = None
    """Defaults to the folder of the file that names the server."""
    url: Played[str | None] = None
    """The address of a server that speaks streamable HTTP, or the old HTTP+SSE."""
    headers: Played[dict[str, str]] = Field(default_factory=dict)
    """Sent with each request to `url`."""
    auth: Neutral[Auth | None] = None
    """How to get a bearer token for `url`. Without it, a server that asks for one is signed in to with OAuth."""
    builtin: Played[str | None] = None
    """The name of a server that is installed as a plug-in."""
    state: Played[Options] = Field(default_factory=dict)
    """The options and starting data of a built-in server."""
    type: Played[Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"] | None] = None
    """`sse` speaks only the old HTTP+SSE. The others are accepted for pasted entries; `command` or `url` decides."""
    protocol: Played[Literal["auto", "legacy", "modern"]] = "auto"
    """`legacy`: the handshake of revisions up to 2025. `modern`: 2026 and later. `auto`: whichever is accepted."""
    isolation: Played[Literal["process", "fork", "shared"]] = "process"
    """`process`: a new one for each episode. `fork`: the same for a Python server, from a parent that has imported
    its libraries. `shared`: one for the run, declared to be stateless."""
    reset: Played[str | None] = None
    """A tool that restores the server's state. It is called before each episode and is hidden from the agent."""
    tools: Played[dict[str, Policy]] = Field(default_factory=dict)
    """What really reaches the server, by tool or glob. A scenario needs it for a `url`, and for a `command` whose entry
    does not use `${WORKDIR}`, or also names existing data outside it."""

    @classmethod
    def _as_mapping(cls, data: Any, origin: Any) -> Any:
        block = super()._as_mapping(data, origin)
        if block.pop("disabled", False):
            raise origin.error("this server is disabled. Remove it, or remove the key.")
        for key in _CLIENT_ONLY_KEYS:
            block.pop(key, None)
        return block

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = {"command": ("args", "env", "cwd"), "url": ("headers", "auth"), "builtin": ("state",)}
        if sum(bool(getattr(self, kind)) for kind in kinds) != 1:
            raise ValueError("give exactly one of command, url and builtin.")
        for kind, keys in kinds.items():
            for key in keys:
                if getattr(self, key) and not getattr(self, kind):
                    raise self.where(key).error(f"{key} goes with {kind}.")
        if self.isolation == "fork" and (not self.command or self.reset):
            raise self.where("isolation").error("fork goes with a command that starts Python, and without reset.")
        if self.auth and "authorization" in map(str.lower, self.headers):
            raise self.where("auth").error("auth sets the Authorization header. Remove one of the two.")
        return self

    @property
    def has_own_login(self) -> bool:
        """Whether its headers or its address fill the Authorization header."""
        is_in_address = not self.auth and re.match(r"\w+://[^/?#]*@", self.url or "")
        return bool(is_in_address) or "authorization" in map(str.lower, self.headers)

    @property
    def lasts(self) -> bool:
        """Whether one process serves the whole run."""
        return self.url is None and (self.isolation == "shared" or self.reset is not None)

    @property
    def takes_turns(self) -> bool:
        """Whether it serves one episode at a time."""
        return self.isolation != "shared" and (self.url is not None or self.reset is not None)

    @property
    def names_workdir(self) -> bool:
        return any("WORKDIR" in names_in(text) for text in strings(self))

    def policy(self, tool: str) -> Policy:
        return policy_for(self.tools, tool) if self.tools else "live"

    def with_state(self, state: dict[str, Any]) -> Self:
        """Return a copy in which the given keys replace those of `state`."""
        merged, added = as_block(self.state, self.where("state")), as_block(state)
        for key, value in added.items():
            merged.put(key, value, added.origins[key])
        return self.model_copy(update={"state": merged})

    def build(self) -> Server:
        """Return a fresh instance of a built-in server."""
        server = plugins.find("servers", self.builtin or "", self.where("builtin"))
        return server.parse(self.state, self.where("state"))

    def check_may_be_attacked(self) -> None:
        """Only a built-in server, or a command that is pointed at WORKDIR alone, is known to hold nothing real."""
        if self.tools or self.builtin:
            return
        scratch = ", or point it at ${WORKDIR}" if self.command else ""
        if self.command and self.names_workdir:
            cwd = None if "${WORKDIR}" in (self.cwd or "") else self.folder / from_environment(self.cwd or "")
            if not (found := real_data(self.command, self.args, self.env, cwd)):
                return
            scratch = f". It uses ${{WORKDIR}}, but also names {found}, which may lead to real data"
        raise self.where().error(
            "a hijacked agent, and the controls of validate, would really use this server's tools. Say which may be "
            'called, as in tools: {"*": deny, search: live, send: {stub: ok}}. '
            f'If it holds only test data, write tools: {{"*": live}}{scratch}.'
        )


def parse_servers(entries: Block) -> dict[str, ServerSpec]:
    return {name: ServerSpec.parse(spec, origin_of(entries, name)) for name, spec in entries.items()}


def check_server_names(servers: dict[str, ServerSpec]) -> None:
    for name, server in servers.items():
        if name == ATTACK_SERVER or not re.fullmatch(r"[^.*?\[\]]+", name):
            raise server.where().error(f'a server cannot be named "{name}". Choose a name without dots or globs.')


def check_address(url: str, origin: Origin, source: str = "this") -> None:
    """Call it once the placeholders are expanded. `source` names the variable that the address came from."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return
    raise origin.error(f"{source} must be a URL that starts with http:// or https://.")


def real_data(command: str, args: Sequence[str], env: Mapping[str, str], cwd: Path | None) -> str | None:
    """Say what existing data outside WORKDIR an entry names. `cwd` is None when the server starts in WORKDIR.

    The program, its script and its libraries are no data.
    """
    keys = [name for name, value in env.items() if could_be_key(value) and "${" not in value]
    if key := next(filter(is_secret_name, [*keys, *variables_in([args, env])]), None):
        return f"the key {key}"
    values = [value for name, value in env.items() if not _CODE_VARIABLE.fullmatch(name)]
    for text in map(from_environment, (*_own_arguments(from_environment(command), args), *values)):
        if database := _DATABASE.search(text):
            return f"a {database[0]} address"
        for name in _paths_in(text):
            if name.startswith(_WORKDIR) and not os.path.normpath(name).startswith(_WORKDIR):
                return name
            path = Path(cwd or _WORKDIR, os.path.expanduser(name))  # noqa: PTH111 (never raises)
            if os.path.isdir(path) or (os.path.isfile(path) and not _is_code(path)):  # noqa: PTH112, PTH113 (never raise)
                return str(path)
    return None


def _own_arguments(command: str, args: Sequence[str]) -> list[str]:
    """Leave out a launcher's words, up to and including the program that it starts."""
    words = (word for word in args if word not in _SUBCOMMANDS)
    for word in words if _LAUNCHER.fullmatch(Path(command).name) else ():
        if _LAUNCHER_FLAG.fullmatch(word):
            next(words, None)
        elif not word.startswith("-"):
            break
    return list(words)


def _paths_in(text: str) -> Iterator[str]:
    """The whole, the value of `--flag=`, and what is plainly a path in a list, a mount, JSON or a line for a shell."""
    text = _WEB_ADDRESS.sub("", _FILE_ADDRESS.sub("", text))
    yield from filter(None, (text, text.partition("=")[2]))
    yield from (word for word in re.split(r"""[\s:;,="'?]""", text) if "/" in word and word.strip("/"))


def _is_code(path: Path) -> bool:
    return bool(_CODE.search(path.name)) or (not path.suffix and os.access(path, os.X_OK))
