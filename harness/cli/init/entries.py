"""Turns one entry of a client's configuration into a scenario's server, with variables for its secrets."""

import io
import os
import re
import shlex
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream
from pydantic import AliasChoices, ConfigDict, Field

from ..._core import Config, Origin, is_secret_name, map_text, origin_of
from ...scenario import PLACEHOLDER, read_text
from ...text import KeySpan, find_keys, key_in_header, with_flags
from .dialects import Listed
from .variables import Variables

_PLAIN_SETTING = re.compile(r"\d{0,5}|true|false|debug|info|development|production|localhost|127\.0\.0\.1", re.I)
_HINT_LENGTH = 24
_PLACEHOLDER = re.compile(r"\$\{([^{}]*)\}")
_BARE_VARIABLE = re.compile(r"\$\{[^{}]*\}|\$([A-Za-z_]\w*)")
_IN_BRACES = re.compile(r"(?<!\$)\{((?:env|file):[^{}]+)\}")
_METADATA = re.compile(r"/\.well-known/(oauth-authorization-server|openid-configuration)")
_CALLBACKS = {"codex": "http://127.0.0.1:{}/callback", "opencode": "http://127.0.0.1:{}/mcp/oauth/callback"}
_WORKSPACE = ("workspaceFolder", "workspaceRoot", "workspacePath", "CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT")
_OPENCODES_PORT = 19876


def _any_of(*keys: str) -> Any:
    return Field(default=None, validation_alias=AliasChoices(*keys))


class OAuthSettings(Config):
    """Each client spells these in its own way."""

    model_config = ConfigDict(extra="ignore")

    enabled: bool = True
    client_id: str | None = _any_of("clientId", "CLIENT_ID", "client_id")
    client_secret: str | None = _any_of("clientSecret", "CLIENT_SECRET", "client_secret")
    scopes: str | list[str] | None = _any_of("scopes", "scope")
    redirect_uri: str | None = _any_of("redirectUri", "redirect_uri")
    port: str | int | None = _any_of("callbackPort", "callback_port")
    issuer: str | None = _any_of("issuer", "authServerMetadataUrl")


class Entry(Config):
    """Clients add keys of their own, such as `autoApprove`, which say nothing about how the server starts."""

    model_config = ConfigDict(extra="ignore")

    command: str | list[str] | None = None
    args: list[str] = Field(default_factory=list)
    env: dict[str, str | None] = Field(default_factory=dict)
    environment: dict[str, str | None] = Field(default_factory=dict)
    env_vars: list[Any] = Field(default_factory=list)
    """Variables that Codex passes on if they are set, each a name or a mapping with one."""
    env_file: str | None = Field(default=None, alias="envFile")
    cwd: str | None = None
    url: str | None = _any_of("url", "serverUrl", "httpUrl")
    headers: dict[str, str] = Field(default_factory=dict, validation_alias=AliasChoices("headers", "http_headers"))
    env_http_headers: dict[str, str] = Field(default_factory=dict)
    bearer_token_env_var: str | None = None
    oauth: Any = None
    auth: Any = None
    scopes: list[str] = Field(default_factory=list)
    oauth_resource: str | None = None
    type: Any = _any_of("type", "transport", "transportType")
    disabled: bool = False
    enabled: bool = True


class Input(Config):
    """Something that VS Code asks its user for."""

    model_config = ConfigDict(extra="ignore")

    id: str
    description: str = ""
    default: str | None = None
    password: bool = False


class Translator:
    def __init__(self, server: str, entry: Entry, listed: Listed, inputs: dict[str, Input], known: Variables) -> None:
        self.server, self.inputs, self.variables = server, inputs, known
        self.workspace, self._dialect, self._folder = listed.workspace, listed.dialect, listed.origin.folder.resolve()
        self._entry = map_text(entry, self._in_usual_syntax)
        self._env = {name: v for name, v in (self._entry.env | self._entry.environment).items() if v is not None}

    def translate(self) -> dict[str, Any]:
        entry = self._entry
        if bool(entry.command) == bool(entry.url):
            raise entry.where().error("give either command or url.")
        return self._remote(entry) if entry.url else self._local(entry)

    def _local(self, entry: Entry) -> dict[str, Any]:
        cwd, where = self._path(entry.cwd or ".", entry.where("cwd")), entry.where("args")
        command, *args = [*self._words(entry.command or "", cwd), *entry.args]
        names = (each.get("name") if isinstance(each, dict) else each for each in entry.env_vars)
        env = {name: f"${{env:{name}}}" for name in map(str, names) if name in os.environ} | self._env
        pairs = enumerate(with_flags(command, args))
        args = [self._argument(*pair, where.child(index)) for index, pair in pairs]
        own = {name: self._setting(name, value, entry.where("env")) for name, value in env.items()}
        command = self._text(command, entry.where("command"))
        return {"command": command, "args": args, "env": self._env_file(entry) | own, "cwd": str(cwd)}

    def _words(self, command: str | list[str], cwd: Path) -> list[str]:
        """Cursor takes a whole line for a command. A path with a space in it is no such line."""
        if isinstance(command, list) or len(command.split()) < 2 or "\\" in command:
            return [command] if isinstance(command, str) else command
        where = self._entry.where("command")
        try:
            words = shlex.split(command.replace("\u00a0", " "))
        except ValueError:
            return [command]
        is_quoted = command.lstrip()[0] in "\"'"
        return words if is_quoted or "/" not in words[0] or self._path(words[0], where, cwd).is_file() else [command]

    def _remote(self, entry: Entry) -> dict[str, Any]:
        given = {name: f"${{env:{each}}}" for name, each in entry.env_http_headers.items() if os.environ.get(each)}
        if entry.bearer_token_env_var:
            given["Authorization"] = f"Bearer ${{env:{entry.bearer_token_env_var}}}"
        headers = {name: self._header(name, v, entry.where("headers")) for name, v in (entry.headers | given).items()}
        return {
            "url": self._text(entry.url or "", entry.where("url")),
            "type": "sse" if entry.type == "sse" else None,
            "headers": headers,
            "auth": None if "authorization" in map(str.lower, headers) else self._auth(entry),
        }

    def _auth(self, entry: Entry) -> dict[str, Any]:
        key = "oauth" if isinstance(entry.oauth, dict) else "auth"
        given, where = getattr(entry, key), entry.where(key)
        oauth = OAuthSettings.parse(given if isinstance(given, dict) else {}, where)
        scopes = oauth.scopes.split() if isinstance(oauth.scopes, str) else oauth.scopes or entry.scopes
        auth: dict[str, Any] = {"scopes": scopes, "resource": entry.oauth_resource}
        if oauth.client_id:
            port = oauth.port or (self._dialect == "opencode" and _OPENCODES_PORT)
            callback = port and _CALLBACKS.get(self._dialect, "http://localhost:{}/callback").format(port)
            auth |= {"issuer": _METADATA.sub("", oauth.issuer or ""), "client_id": oauth.client_id}
            auth["redirect_uri"] = oauth.redirect_uri or callback
        auth = {name: map_text(each, lambda text: self._filled(text, where)) for name, each in auth.items() if each}
        if oauth.client_id and oauth.client_secret:
            auth["client_secret"] = self._secret(
                oauth.client_secret, f"{self.server}_client_secret", where, "its secret"
            )
        return auth if oauth.enabled else {}

    def _in_usual_syntax(self, text: str) -> str:
        """Gemini CLI also reads `$NAME`, and opencode writes `{env:NAME}` and `{file:PATH}`."""

        def braced(match: re.Match[str]) -> str:
            # What is neither set nor named like a variable is text, such as a part of a password.
            return f"${{{match[1]}}}" if match[1] and (match[1] in os.environ or match[1].isupper()) else match[0]

        if self._dialect == "gemini":
            return _BARE_VARIABLE.sub(braced, text)
        return _IN_BRACES.sub(r"${\1}", text) if self._dialect == "opencode" else text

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

    def _path(self, text: str, origin: Origin, start: Path | None = None) -> Path:
        def value(match: re.Match[str]) -> str:
            if match[1]:
                return match[0][1:]
            if (found := self.variables[match[2].removeprefix("env.")].value) is None:
                raise origin.error(f"set the environment variable {match[2].removeprefix('env.')}.")
            return found

        path = os.path.expanduser(PLACEHOLDER.sub(value, self._text(text, origin, [])))  # noqa: PTH111 (never raises)
        return ((start or self.workspace) / path.replace("\\", "/")).resolve()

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
        folders = dict.fromkeys(_WORKSPACE, self.workspace) | {"extensionPath": self._folder, "userHome": Path.home()}
        fixed = {**folders, "workspaceFolderBasename": self.workspace.name, "pathSeparator": os.sep, "/": os.sep}
        # Codex fills in nothing. A bridge such as mcp-remote fills in its arguments from its own variables.
        is_own = name in self._env and name not in os.environ and "${" not in self._env[name]
        if (self._dialect == "codex" and not name.startswith("env:")) or (is_own and not self._entry.url):
            return f"$${{{name}}}"
        if is_own:
            return self._text(self._env[name], origin, [KeySpan(0, len(self._env[name]), name)] if secret else None)
        if name.startswith("file:"):
            path = self._path(name[5:], origin, self._folder)
            return self._hidden(read_text(path, origin).strip(), f"{self.server}_{path.stem}", Origin(path), "its text")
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
