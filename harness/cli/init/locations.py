"""Where MCP clients keep their configurations."""

import os
import sys
from pathlib import Path

_IN_PROJECT = ("mcp.json", ".mcp.json", ".vscode/mcp.json", ".cursor/mcp.json", ".vscode/settings.json")
_IN_SETTINGS = ("Claude/claude_desktop_config.json", "Code/User/mcp.json", "Code/User/settings.json")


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
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA") or Path.home() / "AppData/Roaming")
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
