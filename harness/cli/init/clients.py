"""Finds and reads the MCP configurations of clients such as Claude, Cursor, VS Code, Gemini CLI and Codex."""

import re
from collections.abc import Collection
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._core import BadInput, Origin, ServerError, map_text, strings, suggest
from ...contracts import Inventory, Limits
from ...gateway import Blanker, Launcher, blanker_of
from ...record import ATTACK_SERVER, NATIVE_SERVER
from ...scenario import ServerSpec, names_in, read_text, substitute
from ...text import Redactor, ambient_secrets
from .dialects import KEYS, servers_in, usual_places
from .entries import Entry, Translator, parse_inputs
from .reading import read_settings
from .variables import Variable, Variables

START_S = 120
"""npx and uvx download a server when it first starts."""
_MIN_REPEATED = 8
"""A shorter secret may well stand in another value by chance."""


@dataclass
class ClientConfig:
    path: Path
    servers: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Entries as a scenario writes them, with `${env.NAME}` for each secret, and an absolute `cwd`."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The client's own name of each server that needed another."""
    elsewhere: list[str] = field(default_factory=list)
    """Other projects for which the file has servers."""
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

    def lacks_issuer(self, name: str) -> bool:
        """Clients ask the server which issuer a registered OAuth client belongs to. A scenario names it."""
        auth = self.servers[name].get("auth", {})
        return "client_id" in auth and "issuer" not in auth

    def spec(self, name: str) -> ServerSpec:
        """Return a server with its secrets put back."""
        entry = map_text(self.servers[name], lambda text: substitute(text, lambda key: self.known[key[4:]].value or ""))
        if self.lacks_issuer(name):
            entry["auth"] = {key: each for key, each in entry["auth"].items() if key in ("scopes", "resource")}
        return ServerSpec.parse(entry, Origin(self.path, path=self.renamed.get(name, name)))


def find_configs() -> list[Path]:
    """Return the files in the usual places that name servers."""
    found = {path.resolve(): path for path in reversed(usual_places()) if path.is_file() and _names_servers(path)}
    return list(reversed(found.values()))


def is_client_config(path: Path) -> bool:
    """A scenario may be JSON too, but only a scenario has tasks or includes."""
    if path.suffix.lower() not in (".json", ".jsonc", ".toml"):
        return False
    return not (isinstance(data := read_settings(path), dict) and {"tasks", "include"} & data.keys())


def read_config(path: Path, skip: Collection[str] = ()) -> ClientConfig:
    listed, elsewhere = servers_in(read_settings(path), path)
    config, names = ClientConfig(path, elsewhere=elsewhere), [each.name for each in listed]
    for name in skip:
        if name not in names:
            raise BadInput(f'--skip: {path} has no server "{name}".{suggest(name, names)}')
    for each in listed:
        entry = None if each.name in skip else Entry.parse(each.entry, each.origin)
        if entry is None or entry.disabled or not entry.enabled or each.is_switched_off:
            config.left_out[each.name] = "it was skipped" if entry is None else "it is disabled"
            continue
        if (own := _free_name(each.name, {*config.servers, *(set(names) - {each.name})})) != each.name:
            config.renamed[own] = each.name
        translator = Translator(own, entry, each, parse_inputs(each.holder), config.known)
        config.servers[own] = {key: value for key, value in translator.translate().items() if value}
    if not config.servers:
        reasons = [f'"{name}": {reason}.' for name, reason in config.left_out.items()]
        reasons += [f"Run it in {project} to get that project's servers." for project in elsewhere]
        raise Origin(path).error("\n  ".join(["there is no server to start.", *reasons]))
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


def _names_servers(path: Path) -> bool:
    try:
        return bool(servers_in(read_settings(path), path)[0])
    except BadInput:
        # A broken file is still found, so that its user hears what is wrong with it.
        try:
            return any(each in read_text(path) for key in KEYS for each in (f'"{key}"', f"[{key}."))
        except BadInput:
            return False


def _free_name(name: str, taken: set[str]) -> str:
    """In a scenario a dot ends the server's name, and `*` is a glob."""
    name = re.sub(r"[^\w-]+", "-", name).strip("-") or "server"
    while name in taken or name in (ATTACK_SERVER, NATIVE_SERVER):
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
