"""Where each MCP client keeps its servers, and in which folder and with which variables it starts them."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..._core import Block, Origin, origin_of, suggest

Dialect = Literal["codex", "gemini", "opencode", "usual"]
KEYS = ("mcpServers", "servers", "mcp.servers", "mcp_servers", "context_servers", "amp.mcpServers")
_IN_PROJECT = (
    "mcp.json",
    ".mcp.json",
    ".vscode/mcp.json",
    ".cursor/mcp.json",
    ".vscode/settings.json",
    ".gemini/settings.json",
    ".roo/mcp.json",
    ".codex/config.toml",
    "opencode.json",
    "opencode.jsonc",
)
_AT_HOME = (
    ".cursor/mcp.json",
    ".claude.json",
    ".gemini/settings.json",
    ".codex/config.toml",
    ".config/opencode/opencode.json",
    ".config/opencode/opencode.jsonc",
)
_IN_SETTINGS = ("Claude/claude_desktop_config.json", "Code/User/mcp.json", "Code/User/settings.json")
_CLIENTS_FOLDER = re.compile(
    r"/\.(amazonq|claude|claude-plugin|codex|cursor|gemini|junie/mcp|kilocode|kiro/settings|opencode|qwen|roo|vscode|zed)$"
)
_STARTS = ("command", "url", "serverUrl", "httpUrl")
_ONLY_IN_GEMINI = {"httpUrl", "trust", "includeTools", "excludeTools"}


@dataclass(frozen=True)
class Listed:
    """One server, as its client's file has it."""

    name: str
    entry: Any
    origin: Origin
    holder: Block
    """The mapping that holds its `inputs`."""
    workspace: Path
    dialect: Dialect
    is_switched_off: bool = False
    """By a list outside its entry."""


def usual_places() -> list[Path]:
    """The current folder's files come before the user's own."""
    return [*map(Path, _IN_PROJECT), *_of_the_user()]


def servers_in(data: Any, path: Path) -> tuple[list[Listed], list[str]]:
    """Return the servers that the client would start here, and the other projects for which the file has some."""
    data = data if isinstance(data, Block) else Block(Origin(path))
    projects = {key: each for key, each in _mapping(data, "projects").items() if _mapping(each, "mcpServers")}
    groups, workspace = list(_groups(data)), _workspace_of(path)
    if not (groups or projects):
        nearest = suggest("mcpServers", data)
        found = nearest.replace("Did you mean", "Is it misspelt as") if "Did you" in nearest else ""
        raise Origin(path).error(f'expected servers under "mcpServers", "servers", "mcp" or "mcp_servers".{found}')
    # Claude Code keeps a project's own servers under its folder, and they win over the user's.
    around = [each for each in _mapping(data, "projects") if Path.cwd().is_relative_to(os.path.realpath(each))]
    here = max(around, key=len, default=None)
    if here not in projects and len(projects) == 1 and not any(group for _, group, _ in groups):
        (here,) = projects
    project = _mapping(_mapping(data, "projects"), here)
    if here and os.path.isdir(here):  # noqa: PTH112 (never raises)
        workspace = Path(here).resolve()
    switched_off = [*_list(project, "disabledMcpServers"), *_list(_mapping(data, "mcp"), "excluded")]
    own = _mapping(project, "mcpServers")
    servers = [
        Listed(name, entry, origin_of(group, name), holder, workspace, _dialect(path, key, group), name in switched_off)
        for key, group, holder in [*groups, ("mcpServers", own, project)]
        for name, entry in group.items()
        if group is own or name not in own
    ]
    return servers, [each for each in projects if each != here]


def _groups(data: Block) -> Iterator[tuple[str, Block, Block]]:
    """Yield each mapping of names to servers, with its key and the mapping that holds it."""
    for holder in (data, _mapping(data, "mcp")):
        named = [key for key in KEYS if key in holder and not _is_entry(holder[key])]
        for key in named:
            if not isinstance(holder[key], Block):
                raise origin_of(holder, key).error("expected each server's name, with its command or url under it.")
            yield key, holder[key], holder
        # A plugin's file has its servers at the top, and opencode has them right under `mcp`.
        bare = Block(holder.origin)
        for key in (key for key in holder if not key.startswith(("$", "_"))):
            bare.put(key, holder[key], origin_of(holder, key))
        if not named and any(map(_is_entry, bare.values())) and all(isinstance(each, Block) for each in bare.values()):
            yield "", bare, holder


def _is_entry(value: Any) -> bool:
    return isinstance(value, Block) and any(isinstance(value.get(each), str | list) for each in _STARTS)


def _dialect(path: Path, key: str, group: Block) -> Dialect:
    entries = [each for each in group.values() if isinstance(each, Block)]
    is_geminis = path.name == "gemini-extension.json" or path.absolute().parent.name in (".gemini", ".qwen")
    if key == "mcp_servers" and path.suffix.lower() == ".toml":
        return "codex"
    if any(each.get("type") in ("local", "remote") and "tools" not in each for each in entries):
        return "opencode"
    return "gemini" if is_geminis or any(_ONLY_IN_GEMINI & each.keys() for each in entries) else "usual"


def _mapping(holder: Any, key: str | None) -> Block:
    found = holder.get(key) if isinstance(holder, Block) and key is not None else None
    return found if isinstance(found, Block) else Block(Origin())


def _list(holder: Block, key: str) -> list[Any]:
    return found if isinstance(found := holder.get(key), list) else []


def _workspace_of(config: Path) -> Path:
    """Return the folder in which a client would start this file's servers."""
    if config.resolve() in [each.resolve() for each in _of_the_user()]:
        return Path.cwd()
    return Path(_CLIENTS_FOLDER.sub("/", config.absolute().parent.resolve().as_posix()))


def _of_the_user() -> list[Path]:
    if sys.platform == "darwin":
        settings = Path.home() / "Library/Application Support"
    else:
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return [*(Path.home() / name for name in _AT_HOME), *(settings / name for name in _IN_SETTINGS)]
