"""Finds and reads the MCP configurations of Claude Desktop, Cursor and VS Code."""

import os
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import json5

from ..._core import TOO_DEEP, BadInput, Block, Origin, ServerError, map_text, origin_of, strings, suggest
from ...contracts import Inventory, Limits
from ...gateway import Blanker, Launcher, blanker_of
from ...record import ATTACK_SERVER
from ...scenario import ServerSpec, located, names_in, read_data, read_text, substitute
from ...text import Redactor, ambient_secrets
from .entries import Entry, Translator, Variable, Variables, parse_inputs

START_S = 120
"""npx and uvx download a server when it first starts."""
_MIN_REPEATED = 8
"""A shorter secret may well stand in another value by chance."""
_IN_PROJECT = ("mcp.json", ".mcp.json", ".vscode/mcp.json", ".cursor/mcp.json", ".vscode/settings.json")
_IN_SETTINGS = ("Claude/claude_desktop_config.json", "Code/User/mcp.json", "Code/User/settings.json")
_TOKEN = re.compile(
    r"""\n|//.*|/\*(?s:.*?)\*/|("(?:[^"\\]|\\(?s:.))*"|'(?:[^'\\]|\\(?s:.))*'|[\w$]+)(\s*:)?|[\u2018-\u201e]"""
)
_ESCAPE = re.compile(r"""\\(?:["'\\/bfnrt\n]|u[0-9a-fA-F]{4})""")


@dataclass
class ClientConfig:
    path: Path
    servers: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Entries as a scenario writes them, with `${env.NAME}` for each secret, and an absolute `cwd`."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The client's own name of each server that needed another."""
    known: Variables = field(default_factory=Variables)

    @property
    def variables(self) -> list[Variable]:
        """Those that the servers use."""
        used = {name for text in strings(self.servers) for name in names_in(text)}
        return [variable for name, variable in self.known.items() if f"env.{name}" in used]

    @property
    def secrets(self) -> list[str]:
        return [each.value for each in self.variables if each.secret and each.value]

    def redactor(self) -> Redactor:
        return Redactor([*ambient_secrets(), *self.secrets])

    def blanker(self) -> Blanker:
        return blanker_of(map(self.spec, self.servers), more=self.secrets)

    def spec(self, name: str) -> ServerSpec:
        """Return a server with its secrets put back."""
        entry = map_text(self.servers[name], lambda text: substitute(text, lambda key: self.known[key[4:]].value or ""))
        return ServerSpec.parse(entry, Origin(self.path, path=self.renamed.get(name, name)))


def find_configs() -> list[Path]:
    """Return the files in the usual places that name servers."""
    found = {path.resolve(): path for path in reversed(usual_places()) if path.is_file() and _names_servers(path)}
    return list(reversed(found.values()))


def is_client_config(path: Path) -> bool:
    """A scenario may be JSON too, but only a scenario has tasks or includes."""
    if path.suffix.lower() not in (".json", ".jsonc"):
        return False
    return not (isinstance(data := read_jsonc(path), dict) and {"tasks", "include"} & data.keys())


def read_config(path: Path, skip: Collection[str] = ()) -> ClientConfig:
    data = read_jsonc(path)
    config, entries = ClientConfig(path), list(_entries(data, path))
    for name in skip:
        if name not in (names := [each for each, *_ in entries]):
            raise BadInput(f'--skip: {path} has no server "{name}".{suggest(name, names)}')
    for name, raw, origin, holder in entries:
        entry = None if name in skip else Entry.parse(raw, origin)
        if entry is None or entry.disabled or not entry.enabled:
            config.left_out[name] = "it was skipped" if entry is None else "it is disabled"
            continue
        if (own := _free_name(name, {*config.servers, *(each for each, *_ in entries if each != name)})) != name:
            config.renamed[own] = name
        server = Translator(own, workspace_of(path), parse_inputs(holder), config.known).translate(entry)
        config.servers[own] = {key: value for key, value in server.items() if value}
    if not config.servers:
        reasons = "".join(f'\n  "{name}": {reason}.' for name, reason in config.left_out.items())
        raise Origin(path).error(f"there is no server to start.{reasons}")
    _hide_repeats(config)
    return config


async def inventory_of_config(config: ClientConfig) -> Inventory:
    launcher, inventory = Launcher(Limits(start_s=START_S), config.blanker()), Inventory([], {}, {})
    for name in config.servers:
        try:
            link = await launcher.start(name, config.spec(name), Path.cwd())
            async with aclosing(link.connection):
                inventory.tools.extend(await link.tools())
                inventory.instructions[name] = link.connection.instructions
        except ServerError as error:
            hint = f"Nothing was written. To go on without it, add --skip {config.renamed.get(name, name)!r}."
            raise BadInput(config.redactor().text(f"{error}\n{hint}")) from None
    return inventory


def _entries(data: Any, path: Path) -> Iterator[tuple[str, Any, Origin, Block]]:
    """Yield each server's name, entry and origin, and the mapping that holds its `inputs`."""
    holders = [data, data.get("mcp")] if isinstance(data, Block) else []
    keys = ("mcpServers", "servers", "mcp.servers")
    groups = [(holder, key) for holder in holders if isinstance(holder, Block) for key in keys if key in holder]
    if not groups:
        nearest = suggest("mcpServers", data) if isinstance(data, Block) else ""
        found = nearest.replace("Did you mean", "Is it misspelt as") if "Did you" in nearest else ""
        raise Origin(path).error(f'expected servers under "mcpServers", "servers" or "mcp.servers".{found}')
    for holder, key in groups:
        if not isinstance(group := holder[key], Block):
            raise origin_of(holder, key).error("expected each server's name, with its command or url under it.")
        yield from ((name, entry, origin_of(group, name), holder) for name, entry in group.items())


def _names_servers(path: Path) -> bool:
    try:
        return any(_entries(read_jsonc(path), path))
    except BadInput:
        # A broken file is still found, so that its user hears what is wrong with it.
        try:
            return bool(re.search(r'"(mcpServers|servers|mcp\.servers)"', read_text(path)))
        except BadInput:
            return False


def _free_name(name: str, taken: set[str]) -> str:
    """In a scenario a dot ends the server's name, and `*` is a glob."""
    name = re.sub(r"[^\w-]+", "-", name).strip("-") or "server"
    while name in taken or name == ATTACK_SERVER:
        name += "-2"
    return name


def _hide_repeats(config: ClientConfig) -> None:
    """A secret that was recognised in one place may stand in another with nothing to give it away."""
    values = {each.value: each.reference for each in config.variables if each.secret and each.value}
    long = sorted((value for value in values if len(value) >= _MIN_REPEATED), key=len, reverse=True)
    pattern = re.compile("|".join([r"\$\{[^{}]*\}", *map(re.escape, long)]))
    for server in config.servers.values():
        for key in server.keys() - {"cwd"}:
            server[key] = map_text(server[key], lambda text: pattern.sub(lambda m: values.get(m[0], m[0]), text))


def usual_places() -> list[Path]:
    """The current folder's files come before the user's own."""
    return [*map(Path, _IN_PROJECT), *_of_the_user()]


def workspace_of(config: Path) -> Path:
    """Return the folder in which a client would start this file's servers."""
    folder = config.absolute().parent.resolve()
    if config.resolve() in [each.resolve() for each in _of_the_user()]:
        return Path.cwd()
    return folder.parent if folder.name in (".vscode", ".cursor") else folder


def _of_the_user() -> list[Path]:
    return [Path.home() / ".cursor/mcp.json", *(_settings_folder() / name for name in _IN_SETTINGS)]


def _settings_folder() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def read_jsonc(path: Path) -> Any:
    """Read JSON as editors keep it, with comments and trailing commas, into values that know their lines."""
    text = read_data(path)
    lines = _lines_of_keys(text, path)
    try:
        # Numbers stay as they were typed, since they become arguments and variables.
        data = json5.loads(text, object_pairs_hook=tuple, parse_float=str, parse_int=lambda typed, base=10: typed)
    except RecursionError:
        raise Origin(path).error(TOO_DEEP) from None
    except ValueError as error:
        line = re.match(r"<string>:(\d+) ", problem := str(error))
        raise Origin(path, line and int(line[1])).error(
            f"not valid JSON: {problem[line.end() if line else 0 :]}."
        ) from None
    return located(data, Origin(path, 1), iter(lines))[0]


def _lines_of_keys(text: str, path: Path) -> list[int]:
    r"""json5 keeps no lines, and would quietly read C:\Users as C:Users."""
    line, lines, is_empty = 1, list[int](), True
    for token in _TOKEN.finditer(text):
        if "\\" in _ESCAPE.sub("", token[1] or ""):
            raise Origin(path, line).error(r"not valid JSON: in a Windows path, write each \ as \\ or as /.")
        if "\u2018" <= token[0] <= "\u201e":
            raise Origin(path, line).error('not valid JSON: use straight double quotes, "like this".')
        lines += [line] if token[2] else []
        line += token[0].count("\n")
        is_empty &= not token[1]
    if is_empty:
        raise Origin(path).error("the file is empty.")
    return lines
